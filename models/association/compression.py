"""The compressed mixed model of Zhang et al. (2010), as TASSEL 5 fits it."""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from ceara.models.association.null import best_ratio


def group_counts(clones: int) -> list[int]:
    """TASSEL's candidates: every clone alone, then the distinct floor(n * 0.98^t) above 3, for t from 2."""
    steps = np.arange(2, 3 + int(np.log(max(clones, 3) / 3) / -np.log(0.98)))
    return [clones, *sorted({int(count) for count in clones * 0.98**steps if count >= 4}, reverse=True)]


def cluster(kinship: np.ndarray) -> np.ndarray:
    """The UPGMA tree of the clones, on a constant minus their kinship."""
    return hierarchy.average(squareform(kinship.max() - kinship, checks=False))


def groups_of(tree: np.ndarray, count: int) -> np.ndarray:
    """Each clone's group, numbered from 0, once the tree's first merges have left ``count`` groups."""
    clones = len(tree) + 1
    root = np.arange(2 * clones - 1)
    for step in reversed(range(clones - count)):
        root[tree[step, :2].astype(int)] = root[clones + step]
    return np.unique(root[:clones], return_inverse=True)[1]


def compress(kinship: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Clones x clones: the mean kinship of the two clones' groups, over all pairs, self-pairs included."""
    mean = _membership(groups, 1.0)
    return (mean @ (mean @ kinship).T)[np.ix_(groups, groups)]


def compressed_logliks(
    kinship: np.ndarray, groups: np.ndarray, design: np.ndarray, traits: np.ndarray
) -> np.ndarray:
    """The null REML log-likelihood of each row of ``traits``, up to a constant that no grouping changes.

    Only a groups x groups matrix is decomposed: differences within groups have the eigenvalue zero, and a
    QR factor holds all that the likelihood needs of them.
    """
    basis = _membership(groups, 0.5)
    values, vectors = linalg.eigh(basis @ (basis @ kinship).T, driver="evd")
    fixed = np.linalg.qr(design)[0]
    data = np.column_stack([fixed, traits.T - fixed @ (fixed.T @ traits.T)])
    between = basis @ data
    within = np.linalg.qr(data - basis.T @ between, mode="r")
    rotated = np.vstack([vectors.T @ between, within]).T
    values = np.concatenate(
        [np.maximum(values, 0) / max(np.diag(kinship).mean(), 1e-10), np.zeros(len(within))]
    )
    count, rank = design.shape
    return np.array([best_ratio(values, trait, rotated[:rank], count - rank)[1] for trait in rotated[rank:]])


def _membership(groups: np.ndarray, power: float) -> sparse.csr_matrix:
    weights = np.bincount(groups)[groups] ** -power
    return sparse.csr_matrix((weights, (groups, np.arange(len(groups)))))
