"""The REML likelihood with dense kernels, in the space of effects.

With U the columns of every term and covariate, and U'U = R'R of rank r, the records rotate into r
values whose covariance is sum_k s_k R_k K_k R_k' + s_e I, and n - r values that hold residual alone.
No kernel is ever inverted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import blas, get_blas_funcs, get_lapack_funcs, lapack, solve_triangular

from ceara.models.reml.optimise import Evaluation
from ceara.models.reml.records import FitError, Records, Term

# A matrix of this order takes 2 GB, and a fit holds half of one for each term.
MAX_EFFECTS = 16_000
# From this order the traces, which only steer the climb, come from an inverse in single precision.
_SINGLE_FROM = 400
_MOST_TRACE_ERROR = 5e-4  # In degrees of freedom.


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


def submatrix(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows and the same columns. Two takes are quicker than ``np.ix_``."""
    return matrix.take(rows, axis=0).take(rows, axis=1)


def lower_triangle(matrix: np.ndarray) -> np.ndarray:
    """A symmetric matrix as LAPACK packs it: the lower triangle, column by column, in double precision."""
    return lapack.dtrttp(matrix.T, uplo="L")[0]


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
        if columns.size != len(columns):
            return lapack.dpotrs(self.factor, columns, lower=True)[0]
        # LAPACK's routine would first copy the factor.
        half = blas.dtrsv(self.factor, columns.ravel(), lower=True)
        return blas.dtrsv(self.factor, half, lower=True, trans=True).reshape(columns.shape)

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        return self._solve(columns) - self.fixed_part @ (self.fixed_part.T @ columns)

    def quadratics(self, columns: np.ndarray) -> np.ndarray:
        """c'Pc for each column c."""
        half, along = (
            solve_triangular(self.factor, columns, lower=True, check_finite=False),
            self.fixed_part.T @ columns,
        )
        return np.einsum("ij,ij->j", half, half) - np.einsum("ij,ij->j", along, along)

    def traces(self, triangles: Sequence[np.ndarray], precision: type) -> np.ndarray:
        """tr(PM) for each of these ``lower_triangle``, and then tr(P). In double precision it spends the factor."""
        unit, factor = 1.0, self.factor
        if precision is np.float32:  # Whose range is too small for every unit of measurement.
            unit = float(np.median(factor.diagonal()))
            factor = np.multiply(factor, 1 / unit, out=np.empty_like(factor, precision))
        invert, pack = get_lapack_funcs(("potri", "trttp"), [factor])
        half = invert(factor, lower=True, overwrite_c=True)[0]
        if self.fixed_part.size:
            subtract = get_blas_funcs("syrk", [half])
            half = subtract(-1, unit * self.fixed_part, beta=1, c=half, lower=True, overwrite_c=True)
        # One triangle counts twice, so its diagonal is halved.
        np.fill_diagonal(half, half.diagonal() / 2)
        packed = pack(half, uplo="L")[0].astype(float, copy=False)
        return 2 / unit**2 * np.array([*(packed @ own for own in triangles), half.trace(dtype=float)])


@dataclass(frozen=True)
class DenseLikelihood:
    """`response` ~ N(`fixed` b, sum_k s_k M_k + s_e I), beside `spare` pure residuals.

    `triangles` has each M_k's ``lower_triangle``.
    """

    response: np.ndarray
    fixed: np.ndarray
    triangles: Sequence[np.ndarray]
    constant: float
    spare: int = 0
    spare_squares: float = 0.0

    def projection(self, variances: np.ndarray) -> Projection:
        order = len(self.response)
        packed = np.zeros(order * (order + 1) // 2)
        for variance, triangle in zip(variances, self.triangles, strict=False):
            packed = blas.daxpy(triangle, packed, a=variance)
        covariance = lapack.dtpttr(order, packed, uplo="L")[0].T
        covariance.flat[:: order + 1] += variances[-1]
        return Projection(covariance, self.fixed)

    def _traces(self, project: Projection, variances: np.ndarray) -> np.ndarray:
        """tr(PV) is the degrees of freedom, which shows when single precision is too rough.

        So is it for a term that the fixed effects absorb, whose trace must be seen to be zero.
        """
        order, effects = self.fixed.shape
        if order >= _SINGLE_FROM:
            traces = project.traces(self.triangles, np.float32)
            is_close = abs(variances @ traces - (order - effects)) < _MOST_TRACE_ERROR
            if is_close and variances.max() * traces.min() > 100 * _MOST_TRACE_ERROR:
                return traces
        return project.traces(self.triangles, np.float64)

    def evaluate(self, variances: np.ndarray) -> Evaluation:
        residual = variances[-1]
        project = self.projection(variances)
        projected = project(self.response)
        products = [blas.dspmv(len(projected), 1, own, projected, lower=True) for own in self.triangles]
        working = np.column_stack([*products, projected])
        slopes = project(working)
        traces = self._traces(project, variances)
        quadratics = projected @ working
        information = 0.5 * working.T @ slopes
        traces[-1] += self.spare / residual
        quadratics[-1] += self.spare_squares / residual**2
        information[-1, -1] += 0.5 * self.spare_squares / residual**3
        deviance = project.log_determinants + self.response @ projected
        deviance += self.spare * np.log(residual) + self.spare_squares / residual
        return Evaluation(self.constant - 0.5 * deviance, quadratics, traces, information, projected, slopes)


class Rotation:
    """The rotated records, for every model whose terms have the levels of these.

    The largest term is pivoted first: its part of R is diagonal, so it is free.
    """

    def __init__(self, records: Records, terms: Sequence[Term]) -> None:
        intercept = Term("intercept", np.zeros(len(records), dtype=np.int64))
        lead = max(terms, key=lambda term: len(term.observed), default=intercept)
        others = {
            term.levels.tobytes(): term for term in terms if not np.array_equal(term.levels, lead.levels)
        }
        check_order(sum(len(term.observed) for term in [lead, *others.values()]))
        first = lead.incidence(records.root_weights)
        parts = [term.incidence(records.root_weights) for term in others.values()]
        rest = sparse.hstack([*parts, sparse.csr_matrix(records.fixed)], format="csr")
        self._roots = roots = np.sqrt(first.T @ records.root_weights)
        cross = (first.T @ rest).toarray() / roots[:, None]
        head = first.T @ records.response / roots
        lower, tail = _factor_remainder(
            (rest.T @ rest).toarray(), cross, rest.T @ records.response - head @ cross
        )
        response = np.concatenate([head, tail])
        *loadings, fixed = np.split(
            np.vstack([cross, lower]), np.cumsum([p.shape[1] for p in parts], dtype=int), 1
        )
        self._loadings = dict(zip(others, loadings, strict=True))
        total = float(records.response @ records.response)
        spare = len(records) - len(response)
        spare_squares = total - float(response @ response) if spare else 0.0
        if spare and spare_squares < 1e-11 * total:
            raise FitError("no residual variation: repeated records agree exactly")
        self._without_terms = DenseLikelihood(
            response, fixed, [], records.loglik_constant, spare, spare_squares
        )
        self._triangles: dict[str, np.ndarray] = {}

    def likelihood(self, terms: Sequence[Term]) -> DenseLikelihood:
        """A term that the model before had too, by its name, is not rotated again."""
        kept = {term.name: self._triangles[term.name] for term in terms if term.name in self._triangles}
        self._triangles, order = kept, len(self._without_terms.response)
        for term in (term for term in terms if term.name not in kept):
            loading = self._loadings.get(term.levels.tobytes())
            kept[term.name] = lower_triangle(_rotated_kernel(term, loading, self._roots, order))
        return replace(self._without_terms, triangles=[kept[term.name] for term in terms])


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
        kernel = submatrix(kernel, term.observed)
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
