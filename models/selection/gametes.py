"""The variance of a parent's gametes, from its haplotypes, the map and the marker effects."""

from __future__ import annotations

import numpy as np

_CELLS = 2_000_000  # Elements of one temporary array.
_PAIRED_MARKERS = 5_000  # Without phase the work is quadratic, so denser chromosomes are sampled.


def recombination_fraction(centimorgans: np.ndarray | float) -> np.ndarray:
    """Haldane's function: r = (1 - exp(-2d)) / 2 for d Morgans."""
    return -np.expm1(-np.abs(centimorgans) / 50) / 2


def phased_covariance(signs: np.ndarray, effects: np.ndarray, centimorgans: np.ndarray) -> np.ndarray:
    """Covariance between traits among each parent's gametes, for one chromosome (parents x traits x traits).

    V = 1/4 sum_ij s_i s_j exp(-2 d_ij) a_i a_j', with d in Morgans and no interference. ``signs`` (markers x
    parents) is the first haplotype's ALT count minus the second's; ``effects`` (markers x traits) are for
    one ALT copy; ``centimorgans`` never decrease. The decay factorises along the chromosome, so one
    running sum replaces the markers x markers matrix.
    """
    markers, traits = effects.shape
    result = np.zeros((signs.shape[1], traits, traits))
    if not markers:
        return result
    growth = np.exp((centimorgans - (centimorgans[0] + centimorgans[-1]) / 2) / 50)
    rising, falling = effects.T * growth, effects.T / growth
    step = max(1, _CELLS // effects.size)
    for first in range(0, signs.shape[1], step):
        some = np.ascontiguousarray(signs[:, first : first + step].T)[:, None, :]
        terms = some * rising
        # Half of each marker's own term, since adding the transpose doubles it.
        running = np.cumsum(terms, axis=2) - terms / 2
        half = (some * falling) @ running.transpose(0, 2, 1)
        result[first : first + step] = (half + half.transpose(0, 2, 1)) / 4
    return result


def expected_coupling(calls: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    """E[s_i s_j] for a clone heterozygous at both markers: +1 if the ALT alleles are surely in coupling.

    It is (p11 p00 - p10 p01) / (p11 p00 + p10 p01). The haplotype frequencies come from the composite
    disequilibrium D = cov(g_i, g_j) / 2 of ``calls`` (markers x clones), where a missing call (-1) takes
    the marker's mean.
    """
    (left, p), (right, q) = _centred(calls[rows]), _centred(calls[columns])
    p = p[:, None]
    both = left @ right.T / np.float32(2 * calls.shape[1]) + p * q
    both = np.clip(both, np.maximum(0, p + q - 1), np.minimum(p, q))
    coupling, repulsion = both * (1 - p - q + both), (p - both) * (q - both)
    return (coupling - repulsion) / np.maximum(coupling + repulsion, np.float32(1e-12))


def _centred(calls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    called = calls >= 0
    mean = (np.where(called, calls, 0).sum(axis=1) / np.maximum(called.sum(axis=1), 1)).astype(np.float32)
    return np.where(called, calls - mean[:, None], np.float32(0)), mean / 2


def unphased_covariance(
    heterozygous: np.ndarray, effects: np.ndarray, centimorgans: np.ndarray, population: np.ndarray
) -> np.ndarray:
    """``phased_covariance`` averaged over unknown phase: s_i s_j gives way to ``expected_coupling``.

    ``heterozygous`` is markers x parents, and ``population`` the calls of many clones at the same markers.
    Beyond 5,000 markers, the terms between two markers are scaled up from an even sample of them.
    """
    markers, traits = effects.shape
    parents = heterozygous.shape[1]
    own = heterozygous.T @ (effects[:, :, None] * effects[:, None, :]).reshape(markers, traits * traits)
    stride = max(1, -(-markers // _PAIRED_MARKERS))
    terms = (heterozygous[::stride, :, None] * effects[::stride, None, :]).astype(np.float32)
    population, place = population[::stride], centimorgans[::stride].astype(np.float32)
    half = np.zeros((parents, traits, traits))
    step = max(1, min(500, _CELLS // max(len(place), 1)))
    for first in range(0, len(place), step):
        rows, later = slice(first, first + step), slice(first, None)
        weights = expected_coupling(population, rows, later)
        weights *= np.exp(-np.abs(place[later] - place[rows, None]) / 50)
        linked = np.triu(weights, 1) @ terms[later].reshape(-1, parents * traits)
        half += terms[rows].transpose(1, 2, 0) @ linked.reshape(-1, parents, traits).transpose(1, 0, 2)
    return (own.reshape(half.shape) + stride**2 * (half + half.transpose(0, 2, 1))) / 4


def gamete_covariance(
    calls: np.ndarray, phase: np.ndarray, parents: np.ndarray, effects: np.ndarray, centimorgans: np.ndarray
) -> np.ndarray:
    """Gamete covariances on one chromosome, using whatever phase each parent has (parents x traits x traits).

    ``calls`` is markers x all clones, and ``parents`` its columns; ``phase`` (markers x parents) is the
    allele on the first haplotype, -1 where unknown. A pair of markers that are both phased counts exactly;
    any other pair counts by its expected coupling. A missing call adds no variance.
    """
    heterozygous = calls[:, parents] == 1
    known = heterozygous & (phase >= 0)
    result = phased_covariance(np.where(known, 2 * phase - 1, 0).astype(np.int8), effects, centimorgans)
    unsure = np.flatnonzero((heterozygous & ~known).any(axis=0))
    if len(unsure):
        partly = unsure[known[:, unsure].any(axis=0)]
        masks = np.hstack([heterozygous[:, unsure], known[:, partly]])
        expected = unphased_covariance(masks, effects, centimorgans, calls)
        result[unsure] += expected[: len(unsure)]
        result[partly] -= expected[len(unsure) :]
        # Pairwise expectations need not add up to a valid covariance.
        values, vectors = np.linalg.eigh(result[unsure])
        result[unsure] = (vectors * np.maximum(values, 0)[:, None, :]) @ vectors.transpose(0, 2, 1)
    return result
