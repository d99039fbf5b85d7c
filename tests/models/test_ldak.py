import numpy as np
import pytest
from scipy.optimize import nnls

from ceara.models import ldak


def linked_markers(count, seed=0):
    rng = np.random.default_rng(seed)
    haplotypes = [rng.integers(2, size=(2, 150))]
    for _ in range(count - 1):
        haplotypes.append(haplotypes[-1] ^ (rng.random((2, 150)) < rng.choice([0, 0.02, 0.1, 0.5])))
    dosages = np.sum(haplotypes, axis=1).astype(float)
    dosages[5], dosages[9, :20] = 2, np.nan
    return np.cumsum(rng.integers(1, 2000, count)), dosages


def weights_of(pos, dosages, pieces, window=12_000):
    rows = np.array_split(np.arange(len(pos)), pieces)
    weights = np.zeros(len(pos))
    for index, found in ldak.ldak_weights((ldak.Markers.of(r, pos[r], dosages[r]) for r in rows), window):
        weights[index] = found
    return weights


def test_weights_solve_the_least_squares_problem_on_the_thinned_markers():
    pos, dosages = linked_markers(200)
    filled = np.where(np.isnan(dosages), np.nanmean(dosages, axis=1)[:, None], dosages)
    with np.errstate(all="ignore"):
        tagging = np.corrcoef(filled) ** 2 * (abs(pos[:, None] - pos) <= 12_000)
    kept = []
    for marker in range(200):
        if marker != 5 and not (tagging[marker, kept] > 0.98).any():
            kept.append(marker)
    expected = np.zeros(200)
    expected[kept] = nnls(tagging[np.ix_(kept, kept)], np.ones(len(kept)))[0]
    assert len(kept) < 170 and (expected[kept] == 0).any()
    np.testing.assert_allclose(weights_of(pos, dosages, 1), expected, atol=1e-6)


@pytest.mark.parametrize("pieces", [2, 7, 400])
def test_sections_do_not_depend_on_how_markers_arrive_and_stay_near_one_solve(monkeypatch, pieces):
    pos, dosages = linked_markers(400, seed=1)
    whole = weights_of(pos, dosages, 1)
    monkeypatch.setattr(ldak, "SECTION", 60)
    sectioned = weights_of(pos, dosages, pieces)
    np.testing.assert_allclose(sectioned, weights_of(pos, dosages, 1), atol=1e-9)
    np.testing.assert_allclose(sectioned, whole, atol=0.05)


def test_a_window_of_many_tiles_gives_the_whole_solution():
    pos, dosages = linked_markers(500, seed=2)
    weights = weights_of(pos, dosages, 3, window=150_000)
    markers = ldak.Markers.of(np.arange(500), pos, dosages)
    tagging = (markers.unit @ markers.unit.T) ** 2 * (abs(markers.pos[:, None] - markers.pos) <= 150_000)
    kept = []
    for marker in range(len(tagging)):
        kept += [marker] * (not (tagging[marker, kept] > 0.98).any())
    expected = nnls(tagging[np.ix_(kept, kept)], np.ones(len(kept)))[0]
    np.testing.assert_allclose(weights[markers.index[kept]], expected, atol=1e-6)
