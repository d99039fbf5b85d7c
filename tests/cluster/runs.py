"""Runs in processes of their own, which a test can hold, pause or kill at a chosen moment.

They fork from a server that has the modules and kernels loaded. The server itself never uses delta-rs, S3 or gRPC,
whose threads a fork would lose.
"""

import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import uuid
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import wraps

from numba.core.dispatcher import Dispatcher

from ceara import CearaError
from ceara.store import lease
from ceara.store.catalog_claims import CatalogClaims
from ceara.store.catalog_lake import CatalogLake
from ceara.store.delta_files import DeltaFolder
from ceara.store.file_claims import FileClaims
from ceara.store.file_lake import FileLake
from ceara.store.lease_holder import Holder
from ceara.store.ledger import Ledger
from ceara.store.parquet_files import ParquetFileWriter

PATIENCE = 900  # Seconds. Only a run that hangs needs them.
_CLAIMS, _LAKES = (FileClaims, CatalogClaims), (FileLake, CatalogLake)
STEPS = {
    "claim": (_CLAIMS, "create"),
    "take over": (_LAKES, "_take_over"),
    "sweep claims": (_CLAIMS, "delete_before"),
    "start": ((Ledger,), "start_run"),
    "stage genotypes": (_LAKES, "stage_genotypes"),
    "write file": ((ParquetFileWriter,), "write"),
    "commit genotypes": (_LAKES, "commit_genotypes"),
    "write table": (_LAKES, "write"),
    "commit files": ((DeltaFolder,), "commit"),
    "look at lease": ((lease.Lease,), "hold"),
    "record stage": ((Ledger,), "record_stage"),
    "publish": ((Ledger,), "complete_run"),
    "forget runs": ((Ledger,), "forget_all_but"),
    "delete files": (_LAKES, "clean"),
    "release": ((lease.Lease,), "end"),
}


@dataclass(frozen=True)
class Moment:
    """The beginning or the end of a step, when a run takes it for the ``count``-th time."""

    step: str
    count: int = 1
    side: str = "before"


@dataclass(frozen=True)
class Plan:
    """At ``moment`` the run tells the test, and waits for its word; if it ``drifts``, only at its next step.

    With a ``term`` it seems to be on a host of its own, and its lease lasts for so many seconds.
    """

    moment: Moment | None = None
    drifts: bool = False
    term: float | None = None


class Run:
    """The test's side of a forked run."""

    def __init__(self, pid, line, plan):
        self.pid, self._line, self._plan = pid, line, plan

    def _next(self):
        assert self._line.poll(PATIENCE), "The run hangs."
        return self._line.recv()

    def reach(self):
        """Wait for the planned moment."""
        message = self._next()
        assert isinstance(message, Moment), f"The run ended before its moment: {message}"
        return self

    def go_on(self):
        self._line.send(None)

    def pause(self):
        os.kill(self.pid, signal.SIGSTOP)
        self._let_renewal_land()

    def resume(self):
        os.kill(self.pid, signal.SIGCONT)
        self.go_on()

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        with suppress(EOFError, ConnectionResetError):
            raise AssertionError(f"The run ended before it was killed: {self._next()}")
        while os.path.exists(f"/proc/{self.pid}"):
            time.sleep(0.001)
        self._let_renewal_land()

    def _let_renewal_land(self):
        """From another host, a renewal that was on its way would be taken for a sign of life."""
        if self._plan.term is not None:
            time.sleep(1)

    def outcome(self):
        """What the job returned, or the CearaError that it raised. ``steps`` then counts what it did."""
        value, fault, self.steps = self._next()
        assert fault is None, fault
        return value

    def result(self):
        value = self.outcome()
        assert not isinstance(value, CearaError), value
        return value


@contextmanager
def run_server():
    """Gives ``start(job, *arguments, plan=...)``, which returns a ``Run``. Leftover runs are killed afterwards."""
    started = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as server:

        def start(job, *arguments, plan=Plan()):
            ours, theirs = multiprocessing.Pipe()
            with theirs:
                pid = server.submit(_fork, theirs, dict(os.environ), plan, job, arguments).result()
            started.append(Run(pid, ours, plan))
            return started[-1]

        def warm(job, *arguments):
            """Have the server load all that this job loads."""
            server.submit(_load, *start(_loaded_by, job, arguments).result()).result()

        start.warm = warm
        try:
            yield start
        finally:
            server.submit(_kill_children).result()


def _kill_children():
    import psutil

    for child in psutil.Process().children():
        with suppress(psutil.Error):
            child.kill()


def _loaded_by(job, arguments):
    job(*arguments)
    ours = [(name, module) for name, module in sys.modules.items() if name.startswith("ceara.")]
    kernels = [
        (name, attribute, value.signatures)
        for name, module in ours
        for attribute, value in vars(module).items()
        if isinstance(value, Dispatcher)
    ]
    return list(sys.modules), kernels


def _load(modules, kernels):
    for name in modules:
        with suppress(ImportError):  # Some are made by others, and have no file.
            importlib.import_module(name)
    for module, attribute, signatures in kernels:
        for signature in signatures:
            getattr(sys.modules[module], attribute).compile(signature)


def _fork(line, variables, plan, job, arguments):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So a run that ends leaves no zombie.
    if pid := os.fork():
        line.close()
        return pid
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.environ.clear()
        os.environ.update(variables)
        value, fault, steps = None, None, _follow(plan, line)
        try:
            value = job(*arguments)
        except CearaError as error:
            value = error
        except BaseException:
            fault = traceback.format_exc()
        line.send((value, fault, steps))
    finally:
        os._exit(0)


def _follow(plan, line):
    """Count this process's steps, and stop at the plan's moment."""
    counts, is_held, lock = Counter(), False, threading.Lock()

    def at(step, side):
        nonlocal is_held
        with lock:
            counts[step, side] += 1
            if Moment(step, counts[step, side], side) == plan.moment:
                line.send(plan.moment)
                is_held = True
                if plan.drifts and (step, side) != ("release", "after"):
                    return
            if is_held:
                line.recv()
                is_held = False

    def watched(step, method):
        @wraps(method)
        def wrapper(*arguments, **options):
            at(step, "before")
            value = method(*arguments, **options)
            at(step, "after")
            return value

        return wrapper

    for step, (classes, name) in STEPS.items():
        for owner in classes:
            setattr(owner, name, watched(step, getattr(owner, name)))
    if plan.term is not None:
        here, host = Holder.this_process, uuid.uuid4().hex[:8]
        Holder.this_process = staticmethod(lambda: replace(here(), host=host, boot=host))
        lease.TERM = plan.term
        FileClaims.renewal = CatalogClaims.renewal = min(plan.term / 4, 0.5)
    return counts
