"""The sums and maxima of r2, against the whole matrix of correlations."""

import numpy as np
import pytest

from ceara.models.marker_ld import MarkerSet, unit_rows


def dosages(random, count, clones):
    """Rare and common alleles on either side, with uncertain and missing calls, and a row that does not vary."""
    values = random.binomial(2, random.beta(0.3, 0.3, (count, 1)), (count, clones)).astype(np.float32)
    segment = random.binomial(2, 0.3, clones)
    for row in random.choice(count, count // 3, replace=False):  # Either allele of a common segment.
        values[row] = np.where(random.random(clones) < 0.01, 1, abs(random.choice([0, 2]) - segment))
    unsure = random.random(values.shape) < random.choice([0, 0.1, 0.9], (count, 1), p=[0.5, 0.4, 0.1])
    values[unsure] = np.clip(values + random.normal(0, 0.2, values.shape), 0, 2)[unsure]
    values[random.random(values.shape) < 0.02] = np.nan
    values[0] = 1
    return values


def unit(values):
    centred = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True, dtype=float))
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-4)


@pytest.mark.parametrize(("markers", "snps", "clones"), [(1300, 130, 2100), (40, 64, 1024), (25, 3, 30)])
def test_sparse_and_dense_markers_give_the_whole_matrix(markers, snps, clones):
    random = np.random.default_rng(clones)
    diagnostic, others = dosages(random, markers, clones), dosages(random, snps, clones)
    others[1] = diagnostic[-1]
    expected = (unit(others) @ unit(diagnostic).T) ** 2
    held = MarkerSet.of(np.array_split(diagnostic, 3), clones, 0)
    assert len(held.dense) and len(held.values) and len(held.patterns)
    unit_rows(others, 0)
    total, largest = held.squared_correlations(others)
    np.testing.assert_allclose(total, expected.sum(axis=1), rtol=2e-5, atol=1e-9)
    np.testing.assert_allclose(largest, expected.max(axis=1), rtol=2e-5, atol=1e-9)


def test_no_markers():
    rows = np.array([[0, 1, 2]], np.float32)
    assert np.array_equal(MarkerSet.of([], 3, 0).squared_correlations(rows), [[0], [0]])
