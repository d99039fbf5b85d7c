"""Tests of a block of markers against a null model, by matrix products.

A marker is one or more terms: its dosage, then indicators of its genotype classes. Its moments x'Px and
x'Py give the fall in the weighted sum of squares, Q, from which every statistic follows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ceara.models.association.null import GRID_MARGIN, Contrasts, NullModel, RemlProjection
from ceara.models.association.pvalues import chi_square_tail, f_tail
from ceara.models.association.rounded_rotation import RoundedRotation
from ceara.models.kinship import centre

# A term that keeps less than this share of its sum of squares is rounding error in float32.
_COLLINEAR = 2e-5
_NODES = np.arange(-GRID_MARGIN, GRID_MARGIN + 1)
_TO_POLYNOMIAL = np.linalg.inv(np.vander(_NODES, increasing=True))
_GATHERED_CELLS = 4_000_000


@dataclass(frozen=True)
class Method:
    """How markers are tested. ``exact`` and ``gcta`` need a kinship, and neither can drop missing calls."""

    exact: bool = False  # Estimate the variance ratio again for each marker.
    statistic: Literal["f", "wald", "gcta"] = "f"
    drop_missing: bool = False  # Otherwise a missing call takes the marker's mean.
    last_term_only: bool = False  # Test the last term given the others: dominance given dosage.


@dataclass(frozen=True)
class RotatedMarkers:
    """A block's terms for one set of clones, rotated once for all of their traits."""

    terms: list[np.ndarray]  # Each float32 markers x clones, centred, 0 where missing.
    rotated: list[np.ndarray]
    products: dict[tuple[int, int], np.ndarray]  # Of the rotated terms, element by element.
    varies: np.ndarray  # terms x markers: whether the covariates leave anything of it.
    missing: np.ndarray | None
    called: np.ndarray
    means: np.ndarray  # Of the first term, over called clones.
    offsets: np.ndarray  # What GCTA's centring leaves of that mean.
    is_rounded: bool

    @classmethod
    def of(
        cls,
        contrasts: Contrasts,
        terms: Sequence[np.ndarray],
        centres: np.ndarray | None = None,
        rounded: RoundedRotation | None = None,
    ) -> RotatedMarkers:
        """Each term is markers x clones, with NaN in the same places for missing calls.

        ``centres`` are the first term's means in a wider set of clones, which GCTA uses instead of their own.
        ``rounded`` stands in for the contrasts' own rotation. It is too rough to drop missing calls with.
        """
        absent = np.isnan(terms[0])
        missing = absent if absent.any() else None
        called = absent.shape[1] - (np.zeros(len(absent), int) if missing is None else absent.sum(axis=1))
        centred = [np.array(term, np.float32, order="C") for term in terms]
        means, squares = zip(*map(centre, centred), strict=True)
        offsets = np.zeros(len(called))
        if centres is not None:
            offsets = (means[0] - centres) * called / absent.shape[1]
            centred[0] += (means[0] - centres - offsets).astype(np.float32)[:, None]
            np.copyto(centred[0], -offsets.astype(np.float32)[:, None], where=absent)
        rotated = list(map(rounded.times if rounded else contrasts.rotate, centred))
        products = {(i, j): rotated[i] * rotated[j] for i in range(len(terms)) for j in range(i + 1)}
        ones = np.ones(rotated[0].shape[1], np.float32)
        varies = [products[i, i] @ ones > np.maximum(1e-6 * own, 1e-8) for i, own in enumerate(squares)]
        return cls(
            centred, rotated, products, np.array(varies), missing, called, means[0], offsets, bool(rounded)
        )


@dataclass(frozen=True)
class Associations:
    """One value a marker; NaN where ``df`` is 0 because the marker cannot be tested."""

    effect: np.ndarray
    se: np.ndarray
    statistic: np.ndarray
    df: np.ndarray
    minus_log10_p: np.ndarray
    r2: np.ndarray


@dataclass
class _Moments:
    """The last axes are markers x ratios, or markers alone once a ratio is chosen."""

    gram: np.ndarray  # x'Px: terms x terms first, lower triangle.
    score: np.ndarray  # x'Py: terms first.
    raw: np.ndarray  # x'Px before cofactors and missing calls took their share.
    squares: np.ndarray  # y'Py


def associate(null: NullModel, markers: RotatedMarkers, method: Method) -> Associations:
    """Test each marker. Effects are for one unit of the first term, in the trait's units.

    With d usable terms and n - k error degrees of freedom in the null model, F = (Q / d) / s2 on
    (d, n - k - d). For P3D, s2 is the null model's, as in TASSEL; the exact and the fixed-effect models
    take s2 = (y'Py - Q) / (n - k - d), as GEMMA and least squares do. ``wald`` refers Q / s2 to a
    chi-square. ``gcta`` does too, with x'V^-1 x in place of x'Px.
    R2 = Q / (y - mean)'V^-1(y - mean).
    """
    moments = _moments(markers, null.fitted)
    moments = _Moments(
        moments.gram[..., 0], moments.score[..., 0], moments.raw[..., 0], moments.squares[..., 0]
    )
    if markers.is_rounded:  # The rounding averages out of x'Px, but not of x'Py.
        moments.score = np.array([term @ null.projected for term in markers.terms], float)
    degrees = np.full(len(markers.called), null.degrees)
    variance = moments.squares / null.degrees
    unexplained = moments.squares / null.total_squares
    if method.drop_missing and markers.missing is not None:
        _drop_missing(null, markers, markers.missing, moments, unexplained)
        degrees -= len(null.values) - markers.called
    if method.statistic == "gcta":
        part = null.fixed_part
        along = markers.terms[0] @ part.astype(np.float32) + np.outer(markers.offsets, part.sum(axis=0))
        moments.gram[0, 0] += (along**2).sum(axis=1)
    usable = markers.varies.copy()
    pivots, scores = _sweep(moments, usable, decide=True)
    if method.exact:
        moments = _at_best_ratios(null, markers, usable)
        pivots, scores = _sweep(moments, usable)

    parts, error_df = scores**2 / pivots, degrees - usable.sum(axis=0)
    if method.exact or null.contrasts.vectors is None:
        left = np.maximum(moments.squares - parts.sum(axis=0), 1e-12 * moments.squares)
        variance = left / np.maximum(error_df, 1)
    tested = slice(-1, None) if method.last_term_only else slice(None)
    df = usable[tested].sum(axis=0) * (error_df > 0) * (moments.squares > 1e-9)
    good, fall, shown = df > 0, parts[tested].sum(axis=0), -1 if method.last_term_only else 0
    statistic, tail = np.full((2, len(df)), np.nan)
    if method.statistic == "f":
        statistic[good] = fall[good] / variance[good] / df[good]
        tail[good] = f_tail(statistic[good], df[good], error_df[good])
    else:
        statistic[good] = fall[good] / variance[good]
        tail[good] = chi_square_tail(statistic[good], df[good])
    effects = np.where(good & usable, scores / pivots * null.unit, np.nan)
    se = np.where(good & usable[shown], np.sqrt(variance / pivots[shown]) * null.unit, np.nan)
    r2 = np.where(good, fall / moments.squares * unexplained, np.nan)
    return Associations(effects[shown], se, statistic, df, tail, r2)


def _moments(markers: RotatedMarkers, projection: RemlProjection) -> _Moments:
    ratios, cofactors, size = projection.corrections.shape
    terms, count = markers.varies.shape
    weights, residuals = projection.weights.astype(np.float32).T, projection.residuals.astype(np.float32).T
    gram = np.zeros((terms, terms, count, ratios))
    for (i, j), product in markers.products.items():
        gram[i, j] = product @ weights
    raw = gram[np.arange(terms), np.arange(terms)]
    if cofactors:
        corrections = projection.corrections.reshape(-1, size).astype(np.float32).T
        shares = [(term @ corrections).reshape(count, ratios, cofactors) for term in markers.rotated]
        for i, j in markers.products:
            gram[i, j] -= np.einsum("mgq,mgq->mg", shares[i], shares[j], dtype=float)
    score = np.array([term @ residuals for term in markers.rotated], float)
    return _Moments(gram, score, raw, np.tile(projection.squares, (count, 1)))


def _sweep(moments: _Moments, usable: np.ndarray, decide: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each term's x'Px and x'Py given the terms before it; 1 and 0 for a term that is not usable."""
    gram, scores = moments.gram.copy(), moments.score.copy()
    pivots = np.empty_like(scores)
    for i in range(len(scores)):
        if decide:
            usable[i] &= gram[i, i] > _COLLINEAR * moments.raw[i]
        pivots[i] = np.where(usable[i], np.maximum(gram[i, i], 1e-9 * moments.raw[i]), 1)
        scores[i] *= usable[i]
        for j in range(i + 1, len(scores)):
            share = gram[j, i] / pivots[i] * usable[i]
            scores[j] -= share * scores[i]
            gram[j, i + 1 : j + 1] -= share * gram[i + 1 : j + 1, i]
    return pivots, scores


def _at_best_ratios(null: NullModel, markers: RotatedMarkers, usable: np.ndarray) -> _Moments:
    """The moments at each marker's own REML ratio.

    They are smooth in the logarithm of the ratio, so a polynomial through the seven grid points around
    the best one gives the optimum and the moments there, with no further pass over the clones.
    """
    moments = _moments(markers, null.grid)
    pivots, scores = _sweep(moments, usable[..., None])
    left = np.maximum(moments.squares - (scores**2 / pivots).sum(axis=0), 1e-12 * moments.squares)
    degrees = (null.degrees - usable.sum(axis=0))[:, None]
    deviance = null.grid.log_determinant + np.log(pivots).sum(axis=0) + degrees * np.log(left)
    best = GRID_MARGIN + np.argmin(deviance[:, GRID_MARGIN:-GRID_MARGIN], axis=1)
    rows, window = np.arange(len(best))[:, None], best[:, None] + _NODES

    polynomial = np.polynomial.polynomial
    slope = polynomial.polyder(_TO_POLYNOMIAL @ deviance[rows, window].T)
    low = np.where(best == GRID_MARGIN, 0.0, -1.0)
    high = np.where(best == deviance.shape[1] - 1 - GRID_MARGIN, 0.0, 1.0)
    for _ in range(18):
        middle = (low + high) / 2
        rising = polynomial.polyval(middle, slope, tensor=False) > 0
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)
    mix = np.vander((low + high) / 2, len(_NODES), increasing=True) @ _TO_POLYNOMIAL

    def interpolate(values: np.ndarray) -> np.ndarray:
        return (values[..., rows, window] * mix).sum(axis=-1)

    return _Moments(*map(interpolate, (moments.gram, moments.score, moments.raw, moments.squares)))


def _drop_missing(
    null: NullModel, markers: RotatedMarkers, missing: np.ndarray, moments: _Moments, unexplained: np.ndarray
) -> None:
    """Correct the moments in place for leaving out each marker's uncalled clones, M.

    Leaving a clone out equals fitting it a mean of its own, which turns P into P - P[:, M] P[M, M]^-1 P[M].
    The same holds for V^-1. Markers that lack equally many calls are solved together.
    """
    dense, part, values = null.dense, null.fixed_part, null.values
    lacking = len(values) - markers.called
    residuals, ones = dense @ values, part @ part.sum(axis=0)
    weighted = residuals + part @ (values @ part)
    for size in np.unique(lacking[(lacking > 0) & (lacking < null.degrees)]):
        alike = np.flatnonzero(lacking == size)
        for rows in np.array_split(alike, min(len(alike), 1 + len(alike) * size**2 // _GATHERED_CELLS)):
            clones = np.nonzero(missing[rows])[1].reshape(len(rows), size)
            # The ridge serves when the missing clones are a whole level of a covariate.
            inner = dense[clones[:, :, None], clones[:, None, :]] + 1e-10 * dense.diagonal().mean() * np.eye(
                size
            )
            sides = [np.take_along_axis(term[rows] @ dense, clones, axis=1) for term in markers.terms]
            side = np.stack([*sides, residuals[clones]], axis=2)
            lost = (side.transpose(0, 2, 1) @ np.linalg.solve(inner, side)).transpose(1, 2, 0)
            moments.gram[:, :, rows] -= lost[:-1, :-1]
            moments.score[:, rows] -= lost[:-1, -1]
            moments.squares[rows] = np.maximum(moments.squares[rows] - lost[-1, -1], 1e-300)

            mean = -values[clones].sum(axis=1) / markers.called[rows]
            total = null.total_squares - 2 * mean * weighted.sum() + mean**2 * ones.sum()
            side = (weighted[clones] - mean[:, None] * ones[clones])[:, :, None]
            inner += part[clones] @ part[clones].transpose(0, 2, 1)
            total -= (side * np.linalg.solve(inner, side)).sum(axis=(1, 2))
            unexplained[rows] = moments.squares[rows] / np.maximum(total, moments.squares[rows])


def heterozygotes(calls: np.ndarray) -> np.ndarray:
    """The second term of a two-allele marker: 1 for a heterozygote. ``calls`` are floats, NaN missing."""
    return calls * (2 - calls)


def class_indicators(calls: np.ndarray) -> list[np.ndarray]:
    """A one-row term for each genotype class but the commonest, at a site with several ALT alleles.

    ``calls`` is ALT alleles x clones, with NaN missing.
    """
    called = ~np.isnan(calls).any(axis=0)
    classes = np.where(called, 3 ** np.arange(len(calls), dtype=float) @ calls, -1)
    names, counts = np.unique(classes[called], return_counts=True)
    rare_first = names[np.argsort(counts, kind="stable")]
    return [np.where(called, classes == name, np.nan).astype(np.float32)[None] for name in rare_first[:-1]]
