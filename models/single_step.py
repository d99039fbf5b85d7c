"""The single-step relationship H, which joins a pedigree's A and the kinship G of its genotyped clones.

With 2 for the genotyped clones and B = inv(A22) A2., H = A + B' (G - A22) B (Legarra et al. 2009). Its inverse is
that of A, plus inv(G) - inv(A22) among the genotyped clones (Aguilar et al. 2010; Christensen and Lund 2010).

G is first tuned to a + b G, which has the mean and the mean diagonal of A22 (Christensen et al. 2012). A kinship
is singular, so it is then blended: (1 - blend) (a + b G) + blend A22.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, cho_solve, cholesky

from ceara.genome.errors import InputError
from ceara.models.kinship import Kinship
from ceara.models.pedigree import Pedigree
from ceara.models.relationship import SparseInverse

BLEND = 0.05


@dataclass(frozen=True, eq=False)
class SingleStep:
    """A pedigree, with the lower Cholesky factors of A22 and of the tuned and blended G of its ``genotyped``.

    ``intercept`` and ``slope`` are the tuning's a and b. ``recentred`` says that G was centred before it.
    """

    pedigree: Pedigree
    genotyped: list[str]
    pedigree_root: np.ndarray
    genomic_root: np.ndarray
    intercept: float
    slope: float
    recentred: bool

    @classmethod
    def of(cls, pedigree: Pedigree, kinship: Kinship, blend: float = BLEND) -> SingleStep:
        """Tune and blend ``kinship``, whose clones must all be in ``pedigree``."""
        if not 0 < blend <= 1:
            raise InputError(f"blend is {blend}. It is the pedigree's share: above 0, and at most 1.")
        expected, genomic = pedigree.relationship(kinship.clones), np.asarray(kinship.matrix, float)
        if len(genomic) > 1 and _spread(genomic) <= 1e-9 * np.abs(genomic).max():
            raise InputError(
                "In the kinship, clones are no more like themselves than like others. Is it a distance?"
            )
        slope = _spread(expected) / _spread(genomic) if len(genomic) > 1 else 1.0
        try:
            pedigree_root = cholesky(expected, lower=True)
        except LinAlgError:
            raise InputError(
                "The pedigree makes some genotyped clones identical, as fully inbred lines. Keep one of each."
            ) from None
        for recentred in (False, True):
            # Part of a larger kinship is centred on other clones. It may need a negative a, and not bear it.
            if recentred:
                genomic = genomic - genomic.mean(axis=0) - genomic.mean(axis=1)[:, None] + genomic.mean()
            intercept = float(expected.mean() - slope * genomic.mean())
            try:
                root = cholesky((1 - blend) * (intercept + slope * genomic) + blend * expected, lower=True)
            except LinAlgError:
                continue
            return cls(pedigree, kinship.clones, pedigree_root, root, intercept, slope, recentred)
        raise InputError(
            f"The kinship has negative eigenvalues that a blend of {blend:g} does not make up for. "
            "Compute it with ceara.kinship, or raise blend."
        )

    def relationship(self, clones: Sequence[str]) -> np.ndarray:
        """H among ``clones``."""
        between = self.pedigree.relationship(clones, self.genotyped).T
        regression = cho_solve((self.pedigree_root, True), between)
        genomic, expected = self.genomic_root.T @ regression, self.pedigree_root.T @ regression
        matrix = self.pedigree.relationship(clones)
        matrix += genomic.T @ genomic
        matrix -= expected.T @ expected
        return matrix

    def inverse(self) -> SparseInverse:
        """The inverse of H for the whole pedigree. It is dense among the genotyped clones only."""
        plain, rows = self.pedigree.inverse(), self.pedigree.positions(self.genotyped)
        identity = np.eye(len(rows))
        change = cho_solve((self.genomic_root, True), identity) - cho_solve(
            (self.pedigree_root, True), identity
        )
        cells = ((change + change.T).ravel() / 2, (np.repeat(rows, len(rows)), np.tile(rows, len(rows))))
        matrix = plain.matrix + sparse.csc_array(cells, shape=plain.matrix.shape)
        gain = 2 * np.log(np.diag(self.genomic_root) / np.diag(self.pedigree_root)).sum()
        return SparseInverse(plain.names, matrix, plain.log_determinant + float(gain))


def _spread(matrix: np.ndarray) -> float:
    """The mean diagonal less the mean: the variance among the clones that a relationship implies."""
    return float(np.diag(matrix).mean() - matrix.mean())
