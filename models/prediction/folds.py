"""Folds for cross-validation that keep duplicates, and families if asked, together."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def join_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The finest grouping that splits no group of either. Labels count from 0; -1 in `second` is no group."""
    rows = np.flatnonzero(second >= 0)
    offset = first.max() + 1
    size = offset + second.max() + 1
    links = sparse.csr_matrix((np.ones(len(rows)), (first[rows], offset + second[rows])), shape=(size, size))
    return connected_components(links, directed=False)[1][first]


def random_folds(groups: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Each clone's fold, from 0. Groups are dealt in random order to the fold that is smallest so far.

    Groups of over a quarter of a fold go first, so that the others can even the folds out.
    """
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = generator.permutation(len(sizes))
    order = order[np.argsort(sizes[order] <= len(groups) / (4 * count), kind="stable")]
    filled, fold_of = np.zeros(count, dtype=np.int64), np.empty(len(sizes), dtype=np.int64)
    for group in order:
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    return fold_of[group_of]


def keep_together(folds: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Move each group into the fold that holds most of it (the first, in a tie). -1 is no fold."""
    moved = folds.copy()
    for group in np.flatnonzero(np.bincount(groups) > 1):
        members = groups == group
        assigned = folds[members & (folds >= 0)]
        if len(assigned):
            moved[members] = np.bincount(assigned).argmax()
    return moved
