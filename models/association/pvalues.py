"""Upper tails as -log10 p, which stays exact where p itself would underflow."""

from __future__ import annotations

import numpy as np
from scipy import special

SMALLEST_P = float(np.finfo(float).tiny)
_FAR = 1e-280


def p_of(minus_log10_p: np.ndarray) -> np.ndarray:
    """The p-values, never below the smallest normal float, so that their logarithm is always finite."""
    return np.maximum(10.0 ** -np.minimum(minus_log10_p, 308), SMALLEST_P)


def f_tail(statistic: np.ndarray, df: np.ndarray, error_df: np.ndarray) -> np.ndarray:
    """-log10 P(F > statistic). The far tail uses the hypergeometric series of the incomplete beta function."""
    p = special.fdtrc(df, error_df, statistic)
    result = 0.0 - np.log10(np.maximum(p, _FAR))
    if (far := p < _FAR).any():
        a, b = error_df[far] / 2, df[far] / 2
        odds = a / (b * statistic[far])
        term, series = np.ones(len(a)), np.ones(len(a))
        for index in range(1, 12):
            term *= (b - index) / (a + index) * odds
            series += term
        log_p = a * np.log(odds) - (a + b - 1) * np.log1p(odds) + np.log(series / a) - special.betaln(a, b)
        result[far] = -log_p / np.log(10)
    return result


def chi_square_tail(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    """-log10 P(chi-square > statistic). The far tail uses the incomplete gamma function's asymptotic series."""
    p = special.erfc(np.sqrt(statistic / 2))
    several = df > 1
    p[several] = special.chdtrc(df[several], statistic[several])
    result = 0.0 - np.log10(np.maximum(p, _FAR))
    if (far := p < _FAR).any():
        a, x = df[far] / 2, statistic[far] / 2
        series = 1 + (a - 1) / x * (1 + (a - 2) / x * (1 + (a - 3) / x))
        result[far] = (x - (a - 1) * np.log(x) + special.gammaln(a) - np.log(series)) / np.log(10)
    return result
