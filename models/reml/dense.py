"""The REML likelihood with dense kernels, in the space of effects.

With U the columns of every term and covariate, and U'U = R'R of rank r, the records rotate into r
values whose covariance is sum_k s_k R_k K_k R_k' + s_e I, and n - r values that hold residual alone.
No kernel is ever inverted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack, solve_triangular

from ceara.models.reml.optimise import Evaluation
from ceara.models.reml.records import FitError, Records, Term

# A matrix of this order takes 2 GB, and a fit holds one for each term.
MAX_EFFECTS = 16_000


def check_order(effects: int) -> None:
    """Refuse a model whose matrices would not fit in memory."""
    if effects > MAX_EFFECTS:
        raise FitError(f"{effects:,} effects in one dense matrix, over the limit of {MAX_EFFECTS:,}")


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower factor, in Fortran order and in the place of the symmetric `matrix`."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("not positive definite")
    return factor


def log_determinant(factor: np.ndarray) -> float:
    """Of the matrix whose Cholesky factor is given."""
    return 2 * float(np.log(np.diag(factor)).sum())


def cross_product(left: sparse.csr_matrix, right: sparse.csr_matrix) -> np.ndarray:
    """left' right, as a dense matrix. Rows that are nearly full, such as the checks', go through BLAS."""
    heavy = np.diff(right.indptr) > max(50, right.shape[1] // 12)
    product = left[heavy].toarray().T @ right[heavy].toarray()
    light = (left[~heavy].T @ right[~heavy]).tocoo()
    product[light.row, light.col] += light.data
    return product


class Projection:
    """Multiplication by P = V^-1 - V^-1 X (X'V^-1 X)^-1 X'V^-1. `covariance` is overwritten."""

    def __init__(self, covariance: np.ndarray, fixed: np.ndarray) -> None:
        self.factor = cholesky(covariance)
        solved = self._solve(fixed)
        inner = np.linalg.cholesky(fixed.T @ solved)
        self.fixed_part = np.linalg.solve(inner, solved.T).T
        self.log_determinants = log_determinant(self.factor) + log_determinant(inner)

    def _solve(self, columns: np.ndarray) -> np.ndarray:
        return lapack.dpotrs(self.factor, columns, lower=True)[0]

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        return self._solve(columns) - self.fixed_part @ (self.fixed_part.T @ columns)


@dataclass(frozen=True)
class DenseLikelihood:
    """`response` ~ N(`fixed` b, sum_k s_k matrices[k] + s_e I), beside `spare` pure residuals."""

    response: np.ndarray
    fixed: np.ndarray
    matrices: Sequence[np.ndarray]
    constant: float
    spare: int = 0
    spare_squares: float = 0.0

    def projection(self, variances: np.ndarray) -> Projection:
        order = len(self.response)
        flat = np.zeros(order * order)
        for variance, matrix in zip(variances, self.matrices, strict=False):
            flat = blas.daxpy(matrix.ravel(), flat, a=variance)
        flat[:: order + 1] += variances[-1]
        return Projection(flat.reshape(order, order), self.fixed)

    def evaluate(self, variances: np.ndarray) -> Evaluation:
        residual = variances[-1]
        project = self.projection(variances)
        projected = project(self.response)
        both = np.vstack([projected, project.fixed_part.T])
        products = [both @ matrix for matrix in self.matrices] + [both]
        working = np.column_stack([product[0] for product in products])
        slopes = project(working)
        # One triangle of the inverse, with zeros in the other: halve the diagonal and count twice.
        half = lapack.dpotri(project.factor, lower=True, overwrite_c=True)[0].T
        inverse_trace = np.trace(half)
        np.fill_diagonal(half, np.diag(half) / 2)
        traces = np.array([2 * np.vdot(half, matrix) for matrix in self.matrices] + [inverse_trace])
        traces -= [np.vdot(product[1:], both[1:]) for product in products]
        quadratics = projected @ working
        information = 0.5 * working.T @ slopes
        traces[-1] += self.spare / residual
        quadratics[-1] += self.spare_squares / residual**2
        information[-1, -1] += 0.5 * self.spare_squares / residual**3
        deviance = project.log_determinants + self.response @ projected
        deviance += self.spare * np.log(residual) + self.spare_squares / residual
        return Evaluation(self.constant - 0.5 * deviance, quadratics, traces, information, projected, slopes)


def rotate(records: Records, terms: Sequence[Term]) -> DenseLikelihood:
    """Rotate the records. The largest term is pivoted first: its part of R is diagonal, so it is free."""
    intercept = Term("intercept", np.zeros(len(records), dtype=np.int64))
    lead = max(terms, key=lambda term: len(term.observed), default=intercept)
    others = [term for term in terms if not np.array_equal(term.levels, lead.levels)]
    check_order(sum(len(term.observed) for term in [lead, *others]))
    first = lead.incidence(records.root_weights)
    parts = [term.incidence(records.root_weights) for term in others]
    rest = sparse.hstack([*parts, sparse.csr_matrix(records.fixed)], format="csr")
    roots = np.sqrt(first.T @ records.root_weights)
    cross = (first.T @ rest).toarray() / roots[:, None]
    head = first.T @ records.response / roots
    lower, tail = _factor_remainder(
        (rest.T @ rest).toarray(), cross, rest.T @ records.response - head @ cross
    )
    response = np.concatenate([head, tail])
    *loadings, fixed = np.split(
        np.vstack([cross, lower]), np.cumsum([p.shape[1] for p in parts], dtype=int), 1
    )
    loading_of = {term.name: loading for term, loading in zip(others, loadings, strict=True)}
    matrices = [_rotated_kernel(term, loading_of.get(term.name), roots, len(response)) for term in terms]
    total = float(records.response @ records.response)
    spare = len(records) - len(response)
    spare_squares = total - float(response @ response) if spare else 0.0
    if spare and spare_squares < 1e-11 * total:
        raise FitError("no residual variation: repeated records agree exactly")
    return DenseLikelihood(response, fixed, matrices, records.loglik_constant, spare, spare_squares)


def _factor_remainder(gram: np.ndarray, cross: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of R below the lead term's, and the response rotated by them."""
    tolerance = 1e-10
    sizes = np.sqrt(np.diag(gram))
    remainder = (gram - cross.T @ cross) / np.outer(sizes, sizes)
    if np.diag(remainder).max() <= tolerance:
        return np.empty((0, len(sizes))), np.empty(0)
    factor, pivots, rank, _ = lapack.dpstrf(remainder, tol=tolerance)
    pivots = pivots - 1
    upper = np.triu(factor[:rank])
    rotated = solve_triangular(upper[:, :rank], (sums / sizes)[pivots[:rank]], trans="T")
    return upper[:, np.argsort(pivots)] * sizes, rotated


def _rotated_kernel(term: Term, loading: np.ndarray | None, roots: np.ndarray, order: int) -> np.ndarray:
    """R_k K_k R_k'. No `loading` means the lead term's levels, where R_k is diag(roots)."""
    kernel = term.kernel
    if kernel is not None and len(kernel) != len(term.observed):
        kernel = kernel[np.ix_(term.observed, term.observed)]
    if loading is not None:
        return loading @ (loading.T if kernel is None else kernel @ loading.T)
    matrix = np.zeros((order, order))
    corner = matrix[: len(roots), : len(roots)]
    if kernel is None:
        np.fill_diagonal(corner, roots**2)
    else:
        np.multiply(kernel, roots, out=corner)
        corner *= roots[:, None]
    return matrix
