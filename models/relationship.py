"""A relationship matrix held as its sparse inverse, which is what the mixed-model equations need."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from ceara.genome.errors import InputError, some_of

_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class SparseInverse:
    """The inverse of a relationship matrix, such as a pedigree's A or the single-step H.

    ``matrix`` is symmetric, with both triangles stored, and has a row and a column for each of ``names``.
    ``log_determinant`` is that of the relationship itself, not of its inverse.
    """

    names: list[str]
    matrix: sparse.csc_array
    log_determinant: float

    def __post_init__(self) -> None:
        if self.matrix.shape != (len(self.names),) * 2:
            raise InputError(
                f"There are {len(self.names):,} names for a matrix of shape {self.matrix.shape}."
            )
        if not self._index.is_unique:
            repeated = self._index[self._index.duplicated()].unique()
            raise InputError(f"The relationship names some clones twice: {some_of(map(repr, repeated))}.")

    def __repr__(self) -> str:
        return f"SparseInverse({len(self.names):,} clones, {self.matrix.nnz:,} non-zero cells)"

    def to_frame(self) -> pd.DataFrame:
        """The inverse as a dense table, labelled by name."""
        return pd.DataFrame(self.matrix.toarray(), index=self.names, columns=self.names)

    def positions(self, clones: Iterable[str]) -> np.ndarray:
        """The row of each of ``clones``. A clone that has none is an error."""
        return positions_in(self._index, clones)

    def times(self, values: np.ndarray) -> np.ndarray:
        """The relationship times ``values``, a vector or a matrix with a row for each name."""
        product: np.ndarray = self._factor.solve(np.asarray(values, dtype=float))
        return product

    def relationship(self, clones: Iterable[str] | None = None) -> pd.DataFrame:
        """The relationship among ``clones``, or among all. Only their columns are ever computed."""
        names = self.names if clones is None else list(clones)
        rows = self.positions(names)
        block = np.empty((len(rows), len(rows)))
        step = max(1, _CELLS_AT_ONCE // max(1, len(self.names)))
        for first in range(0, len(rows), step):
            some = rows[first : first + step]
            units = np.zeros((len(self.names), len(some)), order="F")
            units[some, np.arange(len(some))] = 1
            block[:, first : first + step] = self.times(units)[rows]
        return pd.DataFrame((block + block.T) / 2, index=names, columns=names)

    def __getstate__(self) -> dict[str, object]:
        # SciPy's factor cannot be pickled, and tasks are.
        return {key: value for key, value in vars(self).items() if key != "_factor"}

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.names, dtype=object)

    @cached_property
    def _factor(self) -> SuperLU:
        return splu(self.matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def positions_in(names: pd.Index, clones: Iterable[str]) -> np.ndarray:
    """The row of each of ``clones`` among a relationship's ``names``. A clone that has none is an error."""
    wanted = pd.Index(list(clones), dtype=object)
    rows: np.ndarray = names.get_indexer(wanted)
    if (rows < 0).any():
        absent = wanted[rows < 0].unique()
        raise InputError(f"The relationship lacks {len(absent):,} clone(s): {some_of(map(repr, absent))}.")
    return rows
