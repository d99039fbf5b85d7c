"""Numbers that stand for a missing value."""

from __future__ import annotations

import numpy as np

ALWAYS_MISSING = (-999.0, -9999.0)
MAYBE_MISSING = (-99999.0, -99.0, -9.0, 99999.0, 9999.0, 999.0)


def missing_codes(values: np.ndarray) -> list[float]:
    """The numbers such as -9 and 999 that a trait holds, and that its other values rule out.

    >>> missing_codes(np.array([30.1, -9, 28.4, 33])), missing_codes(np.array([870, 999, 1020, 640]))
    ([-9.0], [])
    """
    others = values[np.isfinite(values) & ~np.isin(values, (*ALWAYS_MISSING, *MAYBE_MISSING))]
    if len(others) < 3 or not (spread := np.ptp(others)):
        return []

    def is_ruled_out(code: float) -> bool:
        gap = max(others.min() - code, code - others.max())
        if code < 0 <= others.min():
            return bool((values == code).sum() > 1 or gap > spread or (others % 1).any())
        return bool(gap > (3 if code < 0 else 10) * spread)

    return [code for code in MAYBE_MISSING if code in values and is_ruled_out(code)]
