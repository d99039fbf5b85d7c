"""Checks of the matrices that a user gives: relationships between levels, and known covariances."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import eigh, lapack

from ceara.analyses.mixed_models.observations import resembling, text_of
from ceara.execution.machine import require_memory
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes
from ceara.models.relationship import SparseInverse
from ceara.models.reml.equations import relationship_diagonal

# Rounding a singular matrix to three decimals can push eigenvalues this far below zero, over the mean diagonal.
ROUNDING = 0.05


@dataclass(frozen=True)
class Relationship:
    """A checked relationship between `labels`."""

    labels: pd.Index
    kernel: np.ndarray | SparseInverse
    diagonal: np.ndarray

    def places(self, labels: pd.Index, term: str) -> np.ndarray:
        """The row of each of `labels`. One that has none is an error."""
        places = text_of(self.labels).get_indexer(text_of(labels))
        if len(absent := labels[places < 0]):
            raise InputError(
                f"The relationship of {term} lacks {len(absent):,} of its {len(labels):,} levels: "
                f"{some_of(map(repr, absent.tolist()))}.{resembling(absent.tolist()[0], self.labels)} "
                "Add them to it, or drop their rows."
            )
        return places

    def repeated(self, within: pd.Index) -> Relationship:
        """An independent copy for each of `within`."""
        labels = pd.Index([f"{own}:{copy}" for copy in text_of(within) for own in text_of(self.labels)])
        diagonal = np.tile(self.diagonal, len(within))
        if isinstance(self.kernel, SparseInverse):
            matrix = sparse.csc_array(sparse.block_diag([self.kernel.matrix] * len(within)))
            inverse = SparseInverse(list(labels), matrix, len(within) * self.kernel.log_determinant)
            return Relationship(labels, inverse, diagonal)
        require_memory(24.0 * len(labels) ** 2, "This interaction's relationship", "fit it with fewer levels")
        return Relationship(labels, np.kron(np.eye(len(within)), self.kernel), diagonal)


def symmetric_matrix(frame: pd.DataFrame, what: str) -> np.ndarray:
    """The values of a labelled square table, with its columns in the order of its rows."""
    rows, columns = text_of(frame.index), text_of(frame.columns)
    if len(rows) != len(columns):
        raise InputError(
            f"{what} has {len(rows):,} rows and {len(columns):,} columns. It must be square, with the names as "
            "its index and its columns."
        )
    if not rows.is_unique:
        raise InputError(
            f"{what} has some names twice: {some_of(map(repr, rows[rows.duplicated()].unique()))}."
        )
    if len(absent := rows.difference(columns)):
        raise InputError(f"{what} has rows without a column of the same name: {some_of(map(repr, absent))}.")
    try:
        matrix = frame.to_numpy(dtype=float, na_value=np.nan).take(columns.get_indexer(rows), axis=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers: {error}.") from None
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"{what} has no finite value between {rows[row]!r} and {rows[column]!r}.")
    gaps = np.abs(matrix - matrix.T)
    if gaps.max() > 1e-6 * np.abs(matrix.diagonal()).max():
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        raise InputError(
            f"{what} is not symmetric: it has {matrix[row, column]:g} between {rows[row]!r} and {rows[column]!r}, "
            f"and {matrix[column, row]:g} the other way round."
        )
    return (matrix + matrix.T) / 2


def _semidefinite(matrix: np.ndarray, what: str, notes: Notes) -> np.ndarray:
    size, shifted = np.abs(matrix.diagonal()).mean(), matrix.copy()
    shifted.flat[:: len(matrix) + 1] += 1e-9 * size
    if not lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)[1]:
        return matrix
    values, vectors = eigh(matrix, subset_by_value=(-np.inf, 0))
    if (least := values.min(initial=0)) < -ROUNDING * size:
        raise InputError(
            f"{what} is not positive semi-definite: it has an eigenvalue of {least:.3g}, beside a mean diagonal of "
            f"{size:.3g}. Check that it is a covariance, and not a distance."
        )
    if least < -1e-4 * size:
        notes.note(
            f"{what} had negative eigenvalues, down to {least:.2g}, which were set to zero", len(values)
        )
    return matrix - (vectors * values) @ vectors.T


def read_relationship(given: object, term: str, notes: Notes) -> Relationship:
    """A DataFrame, a sparse inverse, or results whose `to_frame` gives a kinship."""
    what = f"The relationship of {term}"
    if isinstance(given, SparseInverse):
        if abs(given.matrix - given.matrix.T).max() > 1e-6 * abs(given.matrix).max():
            raise InputError(f"{what} is not symmetric. Store both triangles of its inverse.")
        try:
            return Relationship(pd.Index(given.names), given, relationship_diagonal(given))
        except np.linalg.LinAlgError:
            raise InputError(f"{what} is not positive definite, as an inverse must be.") from None
    frame = given.to_frame() if hasattr(given, "to_frame") else given
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError(
            f"{what} must be labelled: give pd.DataFrame(matrix, index=names, columns=names), the results of "
            f"ceara.kinship, or a sparse inverse, not this {type(given).__name__}."
        )
    require_memory(32.0 * len(frame) ** 2, what, "keep only the clones that you need")
    matrix = _semidefinite(symmetric_matrix(frame, what), what, notes)
    return Relationship(frame.index, matrix, matrix.diagonal().copy())


def known_covariance(given: float | pd.DataFrame, groups: pd.Index, term: str) -> np.ndarray:
    """The matrix between `groups` that a term's `variance` stands for."""
    what = f"The variance of {term}"
    if isinstance(given, pd.DataFrame):
        places = text_of(given.index).get_indexer(text_of(groups))
        if (places < 0).any():
            raise InputError(f"{what} has no row for {some_of(groups[places < 0])}.")
        matrix = symmetric_matrix(given, what)[np.ix_(places, places)]
    else:
        matrix = float(given) * np.eye(len(groups))
    if not (np.isfinite(matrix).all() and np.linalg.eigvalsh(matrix)[0] >= -1e-9 * np.abs(matrix).max()):
        raise InputError(
            f"{what} must be a number of zero or more, or a matrix without negative eigenvalues."
        )
    return matrix
