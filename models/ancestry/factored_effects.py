"""The model of ``models.ancestry.effects`` for many clones, whose covariance is LL' plus a diagonal D."""

from __future__ import annotations

import numpy as np

from ceara.models.ancestry.effects import Decorrelated
from ceara.models.kinship_factor import KinshipFactor


class FactorDecorrelated(Decorrelated):
    """With A = D^-1/2 L, columns are multiplied by (I + AA')^-1/2 D^-1/2, which needs only the eigenvectors of A'A."""

    def __init__(self, values: np.ndarray, covariance: KinshipFactor, covariates: np.ndarray) -> None:
        self._scales = 1 / np.sqrt(covariance.remainder)
        self._loadings = covariance.loadings * self._scales[:, None]
        squares, turn = np.linalg.eigh(self._loadings.T @ self._loadings)
        roots = np.sqrt(1 + np.maximum(squares, 0))
        self._inner = turn / (roots * (roots + 1)) @ turn.T
        self._set_up(values, covariates)

    def _whiten(self, columns: np.ndarray) -> np.ndarray:
        scaled = (columns.T * self._scales).T
        return scaled - self._loadings @ (self._inner @ (self._loadings.T @ scaled))
