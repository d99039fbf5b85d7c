"""The additive relationships of a diploid pedigree, A, without forming A whole.

A = T D T'. T carries each clone's genes to its descendants, and its inverse is I less a half for each known
parent. D holds the variances of Mendelian sampling: 1, less (1 + F) / 4 for each known parent, whose inbreeding is F.
A self has one parent twice. An unknown parent is unrelated to every other clone, and not inbred.

| what                    | method                                              |
|-------------------------|-----------------------------------------------------|
| inbreeding              | Meuwissen and Luo (1992), once for each family      |
| A for some clones       | Colleau (2002): two passes over their ancestors     |
| the sparse inverse of A | Henderson (1976), with inbreeding from Quaas (1976) |
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd
from numba import njit
from scipy import sparse

from ceara.genome.errors import InputError, some_of
from ceara.models.relationship import SparseInverse, positions_in

UNKNOWN = -1
_END, _NOT_WAITING = -1, -2
_FAMILIES_AT_ONCE = 64  # They share most ancestors in a deep pedigree, and so one walk through them.
_COLUMNS_AT_ONCE = 64
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Pedigree:
    """Clones in order of ``generations``: 0 without known parents, else one more than the later parent's.

    ``parents`` is clones x 2: the rows of the female and the male, or ``UNKNOWN``.
    """

    names: list[str]
    parents: np.ndarray
    generations: np.ndarray

    @classmethod
    def of(cls, rows: Iterable[Sequence[str | None]], others: Iterable[str] = ()) -> Pedigree:
        """Order rows of clone, female and male. A parent that is not text, such as None, is unknown.

        Parents without a row are founders, and so are any of ``others`` that have none.
        """
        recorded: dict[str, tuple[str | None, ...]] = {}
        for clone, *cells in rows:
            pair = tuple(cell if isinstance(cell, str) else None for cell in cells)
            if recorded.setdefault(str(clone), pair) != pair:
                raise InputError(f"The pedigree has {clone!r} twice, with other parents. Keep one row.")
        known = {clone: [parent for parent in pair if parent is not None] for clone, pair in recorded.items()}
        depth = dict.fromkeys([*known, *(parent for pair in known.values() for parent in pair), *others], 0)
        try:
            for clone in TopologicalSorter(known).static_order():
                if known.get(clone):
                    depth[clone] = 1 + max(depth[parent] for parent in known[clone])
        except CycleError as error:
            loop = error.args[1]
            raise InputError(
                f"The pedigree makes {loop[0]!r} its own ancestor ({' > '.join(loop[:12])}). "
                "Correct one of the parents."
            ) from None
        names = sorted(depth, key=depth.__getitem__)
        row_of: dict[str | None, int] = {None: UNKNOWN} | {name: row for row, name in enumerate(names)}
        parents = [row_of[parent] for name in names for parent in recorded.get(name, (None, None))]
        generations = np.array([depth[name] for name in names], np.int64)
        return cls(names, np.array(parents, np.int64).reshape(-1, 2), generations)

    def positions(self, clones: Iterable[str]) -> np.ndarray:
        """The row of each of ``clones``. A clone that has none is an error."""
        return positions_in(pd.Index(self.names, dtype=object), clones)

    def with_ancestors(self, clones: Iterable[str]) -> Pedigree:
        """The pedigree of ``clones`` and their ancestors. No other clone bears on their relationships."""
        wanted = np.zeros(len(self.names), bool)
        wanted[self.positions(clones)] = True
        _mark_ancestors(self.parents, wanted)
        rows = np.flatnonzero(wanted)
        parents = np.where(self.parents[rows] == UNKNOWN, UNKNOWN, np.searchsorted(rows, self.parents[rows]))
        return Pedigree([self.names[row] for row in rows], parents, self.generations[rows])

    @property
    def inbreeding(self) -> np.ndarray:
        """Each clone's F, which is half its parents' relationship. The diagonal of A is 1 + F."""
        return self._inbreeding_and_sampling[0]

    @property
    def sampling_variances(self) -> np.ndarray:
        """The diagonal of D: the share of the additive variance that a clone's parents do not explain."""
        return self._inbreeding_and_sampling[1]

    def times(self, values: np.ndarray) -> np.ndarray:
        """A times ``values``, a vector or a matrix with a row for each clone, in linear time."""
        if len(values) != len(self.names):
            raise ValueError(f"There are {len(values):,} rows of values for {len(self.names):,} clones.")
        product = np.array(values, dtype=float, order="C")
        _multiply(self.parents, self.sampling_variances, product.reshape(len(product), -1))
        return product

    def relationship(self, clones: Sequence[str], columns: Sequence[str] | None = None) -> np.ndarray:
        """A among ``clones``, or between them and ``columns``."""
        columns = clones if columns is None else columns
        kept = self.with_ancestors([*clones, *columns])
        rows, wanted = kept.positions(clones), kept.positions(columns)
        block = np.empty((len(rows), len(wanted)))
        for first in range(0, len(wanted), _COLUMNS_AT_ONCE):
            some = wanted[first : first + _COLUMNS_AT_ONCE]
            units = np.zeros((len(kept.names), len(some)))
            units[some, np.arange(len(some))] = 1
            block[:, first : first + len(some)] = kept.times(units)[rows]
        return block

    def inverse(self) -> SparseInverse:
        """The inverse of A, which has at most seven non-zero cells for each clone."""
        variances, size = self.sampling_variances, len(self.names)
        if len(fixed := np.flatnonzero(variances < 1e-10)):
            raise InputError(
                f"The parents of {some_of(repr(self.names[row]) for row in fixed)} are fully inbred, so A has no "
                "inverse. Give a line one row once it is inbred, or use the relationship itself."
            )
        children, sides = np.nonzero(self.parents != UNKNOWN)
        halves = (np.full(len(children), 0.5), (children, self.parents[children, sides]))
        step = sparse.eye_array(size, format="csr") - sparse.csr_array(halves, shape=(size, size))
        matrix = sparse.csc_array(step.T @ sparse.diags_array(1 / variances) @ step)
        matrix.sort_indices()
        return SparseInverse(self.names, matrix, float(np.log(variances).sum()))

    @cached_property
    def _inbreeding_and_sampling(self) -> tuple[np.ndarray, np.ndarray]:
        size = len(self.names)
        # The last cell is the unknown parent's: with F = -1, it explains none of the variance.
        inbreeding, variances = np.append(np.zeros(size), -1.0), np.ones(size)
        shares = np.zeros((size, _FAMILIES_AT_ONCE))
        links = np.full(size, _NOT_WAITING)
        starts = np.flatnonzero(np.diff(self.generations, prepend=-1, append=-1))
        for first, last in zip(starts[:-1], starts[1:], strict=True):
            pairs = np.sort(self.parents[first:last], axis=1)
            variances[first:last] = 1 - (1 + inbreeding[pairs]).sum(axis=1) / 4
            both = np.flatnonzero(pairs[:, 0] != UNKNOWN)
            _, eldest, family = np.unique(pairs[both] @ [size, 1], return_index=True, return_inverse=True)
            diagonal = _diagonal(
                first + both[eldest], self.parents, self.generations, variances, shares, links
            )
            inbreeding[first + both] = np.where(diagonal > 1 + _ROUNDING, diagonal - 1, 0)[family]
        return inbreeding[:-1], variances


@njit(cache=True, nogil=True)
def _mark_ancestors(parents: np.ndarray, marked: np.ndarray) -> None:
    for clone in range(len(parents) - 1, -1, -1):
        for side in range(2):
            if marked[clone] and parents[clone, side] != UNKNOWN:
                marked[parents[clone, side]] = True


@njit(cache=True, nogil=True)
def _diagonal(
    clones: np.ndarray,
    parents: np.ndarray,
    generations: np.ndarray,
    variances: np.ndarray,
    shares: np.ndarray,
    links: np.ndarray,
) -> np.ndarray:
    """A's diagonal for clones of one generation: the sum of share^2 x D over a clone and its ancestors.

    An ancestor's share is complete once all later generations have passed theirs on, so the ancestors wait in
    a linked list for each generation. ``shares`` and ``links`` are working space, and are left as they came.
    """
    diagonal = np.empty(len(clones))
    heads = np.full(generations[clones[0]] + 1 if len(clones) else 0, _END)
    for first in range(0, len(clones), _FAMILIES_AT_ONCE):
        some = clones[first : first + _FAMILIES_AT_ONCE]
        sums, passed = np.zeros(_FAMILIES_AT_ONCE), np.zeros(_FAMILIES_AT_ONCE)
        for column, clone in enumerate(some):
            shares[clone, column] = 1
            links[clone], heads[-1] = heads[-1], clone
        for generation in range(len(heads) - 1, -1, -1):
            while heads[generation] != _END:
                clone = heads[generation]
                heads[generation], links[clone] = links[clone], _NOT_WAITING
                row, variance = shares[clone], variances[clone]
                for column in range(len(some)):
                    sums[column] += row[column] * row[column] * variance
                    passed[column], row[column] = row[column] / 2, 0
                for side in range(2):
                    parent = parents[clone, side]
                    if parent == UNKNOWN:
                        continue
                    if links[parent] == _NOT_WAITING:
                        links[parent], heads[generations[parent]] = heads[generations[parent]], parent
                    row = shares[parent]
                    for column in range(len(some)):
                        row[column] += passed[column]
        for column in range(len(some)):
            diagonal[first + column] = sums[column]
    return diagonal


@njit(cache=True, nogil=True)
def _multiply(parents: np.ndarray, variances: np.ndarray, values: np.ndarray) -> None:
    """Overwrite ``values`` with T D T' times them: up to the ancestors, then down to the descendants."""
    for clone in range(len(parents) - 1, -1, -1):
        for parent in parents[clone]:
            for column in range(values.shape[1] if parent != UNKNOWN else 0):
                values[parent, column] += values[clone, column] / 2
    for clone in range(len(parents)):
        for column in range(values.shape[1]):
            values[clone, column] *= variances[clone]
        for parent in parents[clone]:
            for column in range(values.shape[1] if parent != UNKNOWN else 0):
                values[clone, column] += values[parent, column] / 2
