"""The examples in the public functions' docstrings, which are also those of docs/python.md."""

import doctest
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ceara

NAMES = [name for name in ceara.__all__ if name[0].islower() or name in ("Genotypes", "Random", "Residual")]


@pytest.mark.parametrize("name", NAMES)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ceara.execution.local.usable_cores", lambda: 1)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    scope = {"ceara": ceara, "np": np, "pd": pd, "Path": Path}
    for example in doctest.DocTestFinder().find(getattr(ceara, name), name, globs=scope):
        runner.run(example)
    assert runner.tries and not runner.failures
