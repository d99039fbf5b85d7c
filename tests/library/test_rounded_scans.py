"""Long P3D scans of 1,000 clones rotate in integers, within a task's allowance."""

import numpy as np
import pandas as pd
import pytest

import ceara
from ceara.transforms.association import scan as scan_module
from tests.association_support import polygenic, structured_genotypes


@pytest.fixture(scope="module")
def data(local):
    random = np.random.default_rng(5)
    calls = structured_genotypes(random, 1010, 8200)
    frame = pd.DataFrame(calls.T, columns=[f"S1_{1000 * (n + 1)}" for n in range(len(calls))])
    frame = frame.rename(index="c{}".format)
    values = pd.DataFrame({name: polygenic(random, calls) + calls[7] for name in "abc"}, frame.index)
    values.iloc[0, 2] = np.nan  # So it has a rotation of its own.
    genotypes = ceara.Genotypes.from_frame(frame)
    genotypes.lake.executor = local
    return genotypes, values


def test_they_give_the_tests_of_single_precision(data, monkeypatch):
    made, rotation = [], scan_module.RoundedRotation
    monkeypatch.setattr(scan_module, "IS_FASTER", True)
    monkeypatch.setattr(scan_module, "RoundedRotation", lambda *own: made.append(own[1]) or rotation(*own))
    kinship, heights = ceara.kinship(data[0]), []
    for allowance, triangular in ((0, set()), (3e6, {False}), (1e9, {False, True})):
        monkeypatch.setattr(scan_module, "_ROUNDED_BYTES", allowance)
        heights.append(ceara.scan(*data, kinship=kinship, loci=False).to_frame()["minus_log10_p"])
        assert set(made) == triangular
    assert heights[0].max() > 8
    for found in heights[1:]:
        np.testing.assert_allclose(found, heights[0], rtol=2e-5, atol=1e-5)
