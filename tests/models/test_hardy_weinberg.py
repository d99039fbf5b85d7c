from fractions import Fraction
from itertools import product
from math import factorial

import numpy as np

from ceara.models.site_filters import hardy_weinberg_p


def exact_p(none, one, two):
    samples, minor = none + one + two, one + 2 * min(none, two)
    weights = {
        h: Fraction(2**h, factorial((minor - h) // 2) * factorial(h) * factorial(samples - (minor + h) // 2))
        for h in range(minor % 2, minor + 1, 2)
    }
    return float(sum(weight for weight in weights.values() if weight <= weights[one]) / sum(weights.values()))


def test_p_values_equal_exact_fractions():
    counts = [*product(range(9), repeat=3), *np.random.default_rng(1).integers(0, 150, (25, 3)).tolist()]
    np.testing.assert_allclose(
        hardy_weinberg_p(np.array(counts)), [exact_p(*row) for row in counts], rtol=1e-10
    )


def test_a_million_samples_neither_overflow_nor_lose_the_mode():
    p = hardy_weinberg_p(np.array([[250_000, 500_000, 250_000], [500_000, 0, 500_000], [0, 10**6, 0]]))
    np.testing.assert_allclose(p, [1, 0, 0], atol=1e-3)
    assert len(hardy_weinberg_p(np.empty((0, 3), int))) == 0
