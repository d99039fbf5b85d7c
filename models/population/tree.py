"""Neighbour-joining trees (Saitou and Nei 1987), built as PHYLIP's ``neighbor`` builds them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit


@dataclass(frozen=True)
class Tree:
    """Leaves come first, every node comes before its parent, and the last is the root (parent -1)."""

    parents: np.ndarray
    lengths: np.ndarray

    def children(self) -> list[list[int]]:
        below: list[list[int]] = [[] for _ in self.parents]
        for node, parent in enumerate(self.parents[:-1].tolist()):
            below[parent].append(node)
        return below

    def newick(self, names: Sequence[str]) -> str:
        """The tree as text. Names are quoted where the format would misread them."""
        texts: dict[int, str] = {}
        for node, below in enumerate(self.children()):
            if below:
                texts[node] = (
                    f"({','.join(f'{texts.pop(child)}:{self.lengths[child]:.8g}' for child in below)})"
                )
            elif re.fullmatch(r"[A-Za-z0-9.-]+", names[node]):
                texts[node] = names[node]
            else:
                texts[node] = "'" + names[node].replace("'", "''") + "'"
        return texts[len(self.parents) - 1] + ";"

    def layout(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's distance from the root (negative branches as 0), and its place among the leaves."""
        children = self.children()
        depth, place = np.zeros(len(children)), np.zeros(len(children))
        waiting, leaves = [len(children) - 1], 0
        while waiting:
            node = waiting.pop()
            depth[children[node]] = depth[node] + np.maximum(self.lengths[children[node]], 0)
            waiting.extend(children[node])
            if not children[node]:
                place[node], leaves = leaves, leaves + 1
        for node, below in enumerate(children):
            if below:
                place[node] = place[below].mean()
        return depth, place


def comparable_leaves(distances: np.ndarray) -> np.ndarray:
    """The rows to keep so that no distance is NaN, found by dropping those with the most NaNs first."""
    unknown = np.isnan(distances)
    gaps, kept = unknown.sum(axis=1), np.ones(len(distances), bool)
    while (gaps * kept).any():
        worst = (gaps * kept).argmax()
        kept[worst] = False
        gaps -= unknown[worst]
    return np.flatnonzero(kept)


def neighbour_joining(distances: np.ndarray) -> Tree:
    """Join three or more leaves, from a complete symmetric matrix, into a tree with a three-way root.

    With r nodes left and row sums R, the pair of least (r - 2) d_ij - R_i - R_j is joined. Negative branch
    lengths are kept.

    >>> neighbour_joining(np.array([[0, 3, 4], [3, 0, 5], [4, 5, 0]])).newick(["a", "b", "c d"])
    "(a:1,b:2,'c d':3);"
    """
    if len(distances) < 3 or not np.isfinite(distances).all():
        raise ValueError(f"A tree needs finite distances among 3 or more leaves, not shape {distances.shape}")
    return Tree(*_join(np.array(distances, float, order="C")))


@njit(cache=True, nogil=True)
def _join(d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    leaves = len(d)
    parents, lengths = np.full(2 * leaves - 2, -1), np.zeros(2 * leaves - 2)
    nodes, sums = np.arange(leaves), np.zeros(leaves)
    for i in range(leaves):
        for j in range(leaves):
            sums[i] += d[i, j]
    for left in range(leaves, 3, -1):
        least, x, y = np.inf, 0, 1
        for j in range(1, left):
            row, bar = d[j], least + sums[j]
            better = False
            for i in range(j):  # Free of branches, so that it vectorises; few rows need a second look.
                better |= (left - 2) * row[i] - sums[i] < bar
            for i in range(j if better else 0):
                if (left - 2) * row[i] - sums[i] - sums[j] < least:
                    least, x, y = (left - 2) * row[i] - sums[i] - sums[j], i, j
        node, apart = 2 * leaves - left, d[x, y]
        parents[nodes[x]] = parents[nodes[y]] = node
        lengths[nodes[x]] = apart / 2 + (sums[x] - sums[y]) / (2 * (left - 2))
        lengths[nodes[y]] = apart - lengths[nodes[x]]
        total = 0.0
        for k in range(left):
            if k != x and k != y:
                joined = (d[x, k] + d[y, k] - apart) / 2
                sums[k] += joined - d[x, k] - d[y, k]
                d[x, k] = d[k, x] = joined
                total += joined
        nodes[x], sums[x] = node, total
        last = left - 1  # The last row fills the gap, so that live rows stay together.
        nodes[y], sums[y] = nodes[last], sums[last]
        for k in range(last):
            d[y, k] = d[k, y] = 0.0 if k == y else d[last, k]
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        parents[nodes[i]] = len(parents) - 1
        lengths[nodes[i]] = (d[i, j] + d[i, k] - d[j, k]) / 2
    return parents, lengths
