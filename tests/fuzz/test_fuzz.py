"""A seeded taste of the fuzzer. Bounds checks need every kernel compiled again, so that is a slow test."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.__main__ import PARSERS
from tests.fuzz.targets import attempt, use_small_buffers


@pytest.mark.parametrize("parser", PARSERS)
def test_damaged_files_are_read_or_refused(tmp_path, monkeypatch, parser):
    use_small_buffers(monkeypatch.setattr)
    outcomes = {attempt(parser, random.Random(f"{parser} {number}"), tmp_path) for number in range(150)}
    assert outcomes == {True, False}


@pytest.mark.slow
def test_no_read_is_out_of_bounds():
    command = [sys.executable, "-m", "tests.fuzz", "all", "300", "--runs", "3000"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" 0 faults") == len(PARSERS)
