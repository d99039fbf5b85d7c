"""How closely kinship matrices agree."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


def kinship_correlations(matrices: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Pearson's correlations between the matrices' off-diagonals, and between their diagonals."""
    size = len(matrices[0])
    diagonals = _products(np.array([np.diag(matrix) for matrix in matrices]))
    rows = max(1, 2**16 // size)
    whole = sum(
        _products(np.array([m[i : i + rows].ravel() for m in matrices])) for i in range(0, size, rows)
    )
    return _correlations(whole - diagonals), _correlations(diagonals)


def _products(series: np.ndarray) -> np.ndarray:
    """Cross-products with a row of ones first, so that they hold the count and the sums."""
    rows = np.vstack([np.ones(series.shape[1]), series])
    return rows @ rows.T


def _correlations(products: np.ndarray) -> np.ndarray:
    centred = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / products[0, 0]
    spreads = np.sqrt(np.where(np.diag(centred) > 1e-12, np.diag(centred), np.nan))
    return centred / np.outer(spreads, spreads)
