"""The REML likelihood from sparse mixed-model equations, for terms whose levels are independent.

The equations are [[A, B], [B', D]]. A holds the terms that lie within one grouping (clone, and clone
by environment), so it is block diagonal and is absorbed exactly. Only S = D - B'A^-1 B is dense.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ceara.models.reml.dense import check_order, cholesky, cross_product, log_determinant
from ceara.models.reml.optimise import Evaluation
from ceara.models.reml.records import Records, Term

# The equations divide by each variance ratio, so zero is approached this closely.
SMALLEST_RATIO = 1e-9


class _BlockDiagonal:
    """A sparse symmetric matrix of many small blocks, stacked by size for NumPy's batched LAPACK."""

    def __init__(self, matrix: sparse.csr_matrix, block_of: np.ndarray) -> None:
        size_of = np.bincount(block_of)[block_of]
        order = np.lexsort((block_of, size_of))
        self.members = [order[size_of[order] == size].reshape(-1, size) for size in np.unique(size_of)]
        rows = [np.repeat(members, members.shape[1], axis=1).ravel() for members in self.members]
        columns = [np.tile(members, members.shape[1]).ravel() for members in self.members]
        self.stacks = [
            np.asarray(matrix[row, column]).reshape(*members.shape, -1)
            for members, row, column in zip(self.members, rows, columns, strict=True)
        ]
        self.places = np.concatenate(rows), np.concatenate(columns)

    def invert(self, diagonal: np.ndarray) -> tuple[sparse.csr_matrix, float]:
        """The inverse and log-determinant after `diagonal` is added."""
        entries, log_det = [], 0.0
        for members, stack in zip(self.members, self.stacks, strict=True):
            shifted = stack + diagonal[members][:, :, None] * np.eye(members.shape[1])
            entries.append(np.linalg.inv(shifted).ravel())
            log_det += np.linalg.slogdet(shifted)[1].sum()
        return sparse.csr_matrix((np.concatenate(entries), self.places)), log_det


def _choose_absorbed(terms: Sequence[Term]) -> tuple[list[Term], np.ndarray]:
    """The terms within the grouping that leaves least work, and the block of each of their levels."""
    total = sum(len(term.observed) for term in terms)
    choices = []
    for grouping in terms:
        inside = [term for term in terms if term.lies_within(grouping)]
        blocks = []
        for term in inside:
            levels, first = np.unique(term.levels, return_index=True)
            blocks.append(grouping.levels[first[levels >= 0]])
        block_of = np.concatenate(blocks)
        work = float(total - len(block_of)) ** 3 + 100 * (np.bincount(block_of).astype(float) ** 3).sum()
        choices.append((work, inside, block_of))
    return min(choices, key=lambda choice: choice[0])[1:]


@dataclass(frozen=True)
class _Factorised:
    absorbed_inverse: sparse.csr_matrix
    transfer: sparse.csr_matrix  # A^-1 B
    factor: np.ndarray  # of S
    log_det: float

    def solve(self, sums: np.ndarray) -> np.ndarray:
        head, tail = np.split(sums, [self.transfer.shape[0]])
        kept = lapack.dpotrs(self.factor, tail - self.transfer.T @ head, lower=True)[0]
        return np.concatenate([self.absorbed_inverse @ head - self.transfer @ kept, kept])

    def inverse_diagonal(self, kept: int) -> np.ndarray:
        """The diagonal of the inverse of the equations cut after the first `kept` columns of S."""
        if kept == 0:
            return self.absorbed_inverse.diagonal()
        # The diagonal of T S^-1 T' is the squared length of each row of T L^-T.
        root = lapack.dtrtri(self.factor[:kept, :kept], lower=True)[0].T
        transfer = self.transfer[:, :kept]
        absorbed = self.absorbed_inverse.diagonal()
        rows = max(1, 2**18 // kept)
        for start in range(0, len(absorbed), rows):
            part = transfer[start : start + rows] @ root
            absorbed[start : start + rows] += np.einsum("ij,ij->i", part, part)
        return np.concatenate([absorbed, np.einsum("ij,ij->i", root, root)])


@dataclass(frozen=True)
class Effects:
    """One term's BLUPs, by observed level, and the fit around them.

    `conditional_variances` take the fixed effects as known (lme4's condVar); `error_variances` do not.
    `difference_variance` is the mean error variance of the difference between two levels.
    """

    blups: np.ndarray
    conditional_variances: np.ndarray
    error_variances: np.ndarray
    difference_variance: float
    intercept: float
    residuals: np.ndarray


class SparseLikelihood:
    """Henderson's equations for `records`. Variances come in the order of `terms`, then the residual."""

    def __init__(self, records: Records, terms: Sequence[Term]) -> None:
        self.records = records
        inside, block_of = _choose_absorbed(terms)
        absorbed = [term.name for term in inside]
        ordered = inside + [term for term in terms if term.name not in absorbed]
        parts = {term.name: term.incidence(records.root_weights) for term in ordered}
        ends = np.cumsum([part.shape[1] for part in parts.values()])
        spans = {name: slice(end - parts[name].shape[1], end) for name, end in zip(parts, ends, strict=True)}
        self.spans = {term.name: spans[term.name] for term in terms}
        self.parts = [parts[term.name] for term in terms]
        self.design = sparse.hstack([*parts.values(), sparse.csr_matrix(records.fixed)], format="csr")
        self.absorbed = split = len(block_of)
        self.kept_random = int(ends[-1]) - split
        check_order(self.kept_random)
        gram = (self.design.T @ self.design).tocsr()
        self.blocks = _BlockDiagonal(gram[:split, :split], block_of)
        self.border = gram[:split, split:]
        self.corner = gram[split:, split:].tocoo()

    def _factorise(self, ratios: np.ndarray) -> _Factorised:
        penalty = np.zeros(self.design.shape[1])
        for span, ratio in zip(self.spans.values(), ratios, strict=True):
            penalty[span] = 1 / ratio
        inverse, log_det = self.blocks.invert(penalty[: self.absorbed])
        transfer = inverse @ self.border
        schur = cross_product(-self.border, transfer)
        schur[self.corner.row, self.corner.col] += self.corner.data
        schur[np.diag_indices_from(schur)] += penalty[self.absorbed :]
        factor = cholesky(schur)
        return _Factorised(inverse, transfer, factor, log_det + log_determinant(factor))

    def evaluate(self, variances: np.ndarray) -> Evaluation:
        residual = variances[-1]
        ratios = np.maximum(variances[:-1] / residual, SMALLEST_RATIO)
        equations = self._factorise(ratios)

        def project(columns: np.ndarray) -> np.ndarray:
            return (columns - self.design @ equations.solve(self.design.T @ columns)) / residual

        projected = project(self.records.response)
        working = np.column_stack([part @ (part.T @ projected) for part in self.parts] + [projected])
        slopes = project(working)
        diagonal = equations.inverse_diagonal(len(equations.factor))
        # The degrees of freedom that each term uses up.
        used = np.array(
            [(1 - diagonal[s] / r).sum() for s, r in zip(self.spans.values(), ratios, strict=True)]
        )
        freedom = len(self.records) - self.records.fixed.shape[1]
        traces = np.append(used / ratios, freedom - used.sum()) / residual
        quadratics = projected @ working
        counts = [part.shape[1] for part in self.parts]
        deviance = equations.log_det + counts @ np.log(ratios) + freedom * np.log(residual)
        # y'Py as a sum of squares, which rounds far better than y'(Py).
        deviance += residual * (ratios @ quadratics[:-1] + quadratics[-1])
        deviance += (quadratics - traces)[:-1] @ (ratios * residual - variances[:-1])
        loglik = self.records.loglik_constant - 0.5 * deviance
        return Evaluation(loglik, quadratics, traces, 0.5 * working.T @ slopes, projected, slopes)

    def effects(self, variances: np.ndarray, name: str) -> Effects:
        """The BLUPs of the term `name` at these variances."""
        residual, span = variances[-1], self.spans[name]
        equations = self._factorise(np.maximum(variances[:-1] / residual, SMALLEST_RATIO))
        solution = equations.solve(self.design.T @ self.records.response)
        errors = residual * equations.inverse_diagonal(len(equations.factor))[span]
        ones = np.zeros(len(solution))
        ones[span] = 1
        total = residual * equations.solve(ones)[span].sum()
        return Effects(
            blups=solution[span],
            conditional_variances=residual * equations.inverse_diagonal(self.kept_random)[span],
            error_variances=errors,
            difference_variance=2 * (errors.sum() - total / len(errors)) / (len(errors) - 1),
            intercept=self.records.mean + solution[self.absorbed + self.kept_random],
            residuals=(self.records.response - self.design @ solution) / self.records.root_weights,
        )
