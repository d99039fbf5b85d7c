"""The quick ways to sum a kinship and to rotate markers, against products in double precision."""

import numpy as np
import pytest

from ceara.models.association.rounded_rotation import RoundedRotation
from ceara.models.integer_products import CentredProducts
from ceara.models.kinship import CrossProduct, among_triangle, centre, from_triangle


def summed(codes, pieces):
    samples = codes.shape[1]
    products, triangle = CentredProducts(samples), np.zeros(samples * (samples + 1) // 2)
    for number, piece in enumerate(np.array_split(codes, pieces)):
        products.add(piece)
        if number % 2 or number == pieces - 1:
            products.move_to(triangle)
    return from_triangle(triangle, samples)


@pytest.mark.parametrize(("markers", "samples"), [(1, 2), (129, 16), (700, 33), (1301, 411)])
def test_integers_are_exact_for_dosages_of_three_decimals(markers, samples):
    random = np.random.default_rng(samples)
    dosages = random.binomial(2, random.beta(0.5, 0.5, (markers, 1)), (markers, samples))
    dosages = np.clip(dosages + random.normal(0, 0.1, dosages.shape), 0, 2).round(3)
    # A mean half way between two units could round each dosage either way.
    dosages = dosages[abs(dosages.mean(axis=1) * 2000 % 1 - 0.5) > 1e-3]
    codes = dosages - dosages.mean(axis=1, keepdims=True)
    expected = codes.T @ codes
    np.testing.assert_allclose(summed(codes.astype(np.float32), 3), expected, atol=5e-7 * expected.max())


def test_the_largest_codes_do_not_overflow():
    codes = np.zeros((1024, 2100), np.float32)
    codes[:, :2] = 2
    centre(codes)
    assert summed(codes, 1)[0, 1] == pytest.approx(1024 * float(codes[0, 0]) ** 2, rel=1e-6)


@pytest.mark.parametrize("is_triangular", [False, True])
@pytest.mark.parametrize(("markers", "clones"), [(0, 5), (1, 2), (17, 129), (70, 1101)])
def test_markers_are_rotated_as_in_double_precision(markers, clones, is_triangular):
    random = np.random.default_rng(clones)
    rows = random.binomial(2, random.beta(0.5, 0.5, (markers, 1)), (markers, clones)).astype(np.float32)
    centre(rows)
    vectors = random.normal(size=(clones, clones - (not is_triangular))).astype(np.float32)
    vectors = np.tril(vectors) + 50 * np.eye(clones, dtype=np.float32) if is_triangular else vectors
    found = RoundedRotation(vectors, is_triangular).times(rows)
    lengths = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(vectors, axis=0))
    assert (abs(found - rows.astype(float) @ vectors) <= 1e-4 * lengths).all()


def test_a_marker_along_a_vector_does_not_overflow():
    rows = np.tile(np.float32([1, -1]), (1, 500))
    assert RoundedRotation(rows.T, False).times(rows)[0, 0] == pytest.approx(1000, rel=1e-6)


def test_bits_count_what_products_would():
    flags = np.random.default_rng(0).random((150, 23)) < 0.3
    products = CrossProduct(23)
    products.add_flags(flags[:70])
    products.add_flags(flags[70:])
    expected, rows = flags.T.astype(float) @ flags, np.array([22, 3, 3, 10])
    assert np.array_equal(from_triangle(products.triangle(), 23), expected)
    assert np.array_equal(among_triangle(products.triangle(), rows), expected[np.ix_(rows, rows)])
