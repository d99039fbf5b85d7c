"""Servers that the tests start themselves, on loopback alone."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pyspark
import pytest

from ceara import Study
from ceara.demo import write_demo

SPARK_HOME = Path(pyspark.__file__).parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def spark_environment(**more):
    """Without the variables by which this process's own session would be taken for a supplied one."""
    own = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK_", "SPARK_"))}
    python = {"PYSPARK_PYTHON": sys.executable, "PYSPARK_DRIVER_PYTHON": sys.executable}
    return {**own, **python, "SPARK_HOME": str(SPARK_HOME), "SPARK_LOCAL_IP": "127.0.0.1", **more}


@pytest.fixture
def serve(tmp_path):
    """``serve(command, port)`` starts a server and waits for its port. All are killed afterwards."""
    started = []

    def start(command, port, **variables):
        log = tmp_path / f"server{len(started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)), cwd=tmp_path, env=spark_environment(**variables),
                stdout=output, stderr=output, start_new_session=True,
            )  # fmt: skip
        started.append(process)
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
                return process
            time.sleep(0.3)
        pytest.fail(f"{command[:2]} did not start:\n{log.read_text()[-3000:]}")

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="session")
def local_demo(tmp_path_factory, spark):
    """The tiny demo study, run whole in local mode: what every other mode must reproduce."""
    study = Study.open(write_demo(tmp_path_factory.mktemp("demo"), "tiny"), spark=spark)
    study.run()
    return study
