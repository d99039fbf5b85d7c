"""The rotated, float32 scan against dense least squares, and against GEMMA."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from scipy.cluster import hierarchy

from ceara import InputError
from ceara.models.association import compression, loci
from ceara.models.association.null import Contrasts, NullModel, fit_nulls, independent_columns
from ceara.models.association.pvalues import chi_square_tail, f_tail, p_of
from ceara.models.association.rounded_rotation import RoundedRotation
from ceara.models.association.scan import Method, RotatedMarkers, associate, class_indicators, heterozygotes
from ceara.models.association.summary import ScanSummary, thin
from ceara.transforms.association.sources import WindowSource
from tests.association_support import polygenic, structured_genotypes, vanraden


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(3)
    genotypes = structured_genotypes(rng, 70, 300)
    genotypes[:, 1] = genotypes[:, 0]  # A duplicate clone makes K singular beyond its centring.
    design = np.column_stack([np.ones(70), rng.normal(size=(70, 2))])
    y = 1000 + 30 * (polygenic(rng, genotypes) + design[:, 1] + genotypes[0])
    markers = genotypes[:12].copy()
    markers[:8][rng.random((8, 70)) < 0.15] = np.nan
    return y, design, vanraden(genotypes), markers


def reml(y, design, covariance):
    inverse = np.linalg.inv(covariance)
    information = design.T @ inverse @ design
    residual = y - design @ np.linalg.solve(information, design.T @ inverse @ y)
    squares = residual @ inverse @ residual
    logdets = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    return -0.5 * (logdets + (len(y) - design.shape[1]) * np.log(squares)), squares


def best_covariance(y, design, kinship):
    def covariance(point):
        return np.exp(point) * kinship + np.eye(len(y))

    found = optimize.minimize_scalar(
        lambda point: -reml(y, design, covariance(point))[0], bounds=(-11.5, 11.5), options={"xatol": 1e-7}
    )
    return covariance(found.x)


def slow_test(y, design, kinship, terms, method):
    """-log10 p, R2, and the effect and standard error of the first (or the last) term."""
    terms = np.array(terms, float).T
    used = ~np.isnan(terms[:, 0]) | (not method.drop_missing)
    full = np.column_stack([design, np.where(np.isnan(terms), np.nanmean(terms, axis=0), terms)])
    covariance = (
        np.eye(len(y)) if kinship is None else best_covariance(y, full if method.exact else design, kinship)
    )
    variance = reml(y, design, covariance)[1] / (len(y) - design.shape[1])
    y, full, covariance = y[used], full[used], covariance[np.ix_(used, used)]
    df = 1 if method.last_term_only else terms.shape[1]
    before, after = reml(y, full[:, :-df], covariance)[1], reml(y, full, covariance)[1]
    error_df = len(y) - full.shape[1]
    if method.exact or kinship is None:
        variance = after / error_df
    shown, inverse = full[:, : full.shape[1] - df + 1], np.linalg.inv(covariance)
    spread = np.linalg.inv(shown.T @ inverse @ shown)
    chi_square = (before - after) / variance
    p = (
        stats.f.sf(chi_square / df, df, error_df)
        if method.statistic == "f"
        else stats.chi2.sf(chi_square, df)
    )
    r2 = (before - after) / ((y - y.mean()) @ inverse @ (y - y.mean()))
    return -np.log10(p), r2, (spread @ shown.T @ inverse @ y)[-1], np.sqrt(variance * spread[-1, -1])


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize(
    "mixed, classes, method",
    [
        (False, False, Method()),
        (False, True, Method(drop_missing=True)),
        (True, False, Method()),
        (True, False, Method(statistic="wald", drop_missing=True)),
        (True, True, Method(drop_missing=True)),
        (True, True, Method(drop_missing=True, last_term_only=True)),
        (True, False, Method(exact=True)),
        (True, True, Method(exact=True)),
    ],
)
def test_every_model_matches_dense_least_squares(case, mixed, classes, method, conditional):
    y, design, kinship, markers = case
    kinship = kinship if mixed else None
    contrasts = Contrasts.of(design, kinship)
    null = NullModel.fit(contrasts, y)
    if conditional:
        null, design = loci.given(null, [markers[-1:]]), np.column_stack([design, markers[-1]])
    markers = markers[:-1][[len(np.unique(row[~np.isnan(row)])) == 3 for row in markers[:-1]]]
    terms = [markers, heterozygotes(markers)] if classes else [markers]

    found = associate(null, RotatedMarkers.of(contrasts, terms), method)

    slow = np.array([slow_test(y, design, kinship, own, method) for own in zip(*terms, strict=True)]).T
    assert len(markers) >= 6
    np.testing.assert_allclose(found.minus_log10_p, slow[0], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(found.effect, slow[2], rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(found.se, slow[3], rtol=1e-4)
    if not method.exact:
        np.testing.assert_allclose(found.r2, slow[1], rtol=1e-3, atol=1e-6)


def test_gcta_leaves_covariates_in_the_marker(case):
    y, design, kinship, markers = case
    contrasts, centres = Contrasts.of(design, kinship), np.nanmean(markers, axis=1) + 0.1
    null = NullModel.fit(contrasts, y)
    found = associate(null, RotatedMarkers.of(contrasts, [markers], centres), Method(statistic="gcta"))

    inverse = np.linalg.inv(null.genetic_variance * kinship + null.residual_variance * np.eye(len(y)))
    adjusted = y - design @ np.linalg.solve(design.T @ inverse @ design, design.T @ inverse @ y)
    x = np.nan_to_num(markers - centres[:, None])
    information = np.einsum("mi,ij,mj->m", x, inverse, x)
    np.testing.assert_allclose(found.effect, x @ inverse @ adjusted / information, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(found.se, information**-0.5, rtol=1e-4)


def test_markers_that_cannot_be_tested_get_no_p_value(case):
    y, design, kinship, markers = case
    two_classes = 2 * (markers[-2] > 0)
    rows = np.array([np.full(70, 0.3), np.full(70, np.nan), markers[-1], two_classes], np.float32)
    contrasts = Contrasts.of(np.column_stack([design, markers[-1]]), kinship)
    null = NullModel.fit(contrasts, y)
    for method in (Method(), Method(exact=True), Method(drop_missing=True)):
        found = associate(null, RotatedMarkers.of(contrasts, [rows]), method)
        assert found.df.tolist() == [0, 0, 0, 1]
        assert (
            np.isnan(found.minus_log10_p).tolist() == np.isnan(found.effect).tolist() == [True] * 3 + [False]
        )
    classes = RotatedMarkers.of(contrasts, [rows[3:], heterozygotes(rows[3:])])
    assert associate(null, classes, Method()).df == 1
    assert associate(null, classes, Method(last_term_only=True)).df == 0


def test_three_alleles_are_tested_by_their_classes(case):
    y = case[0]
    alleles = np.random.default_rng(0).integers(0, 3, (2, 70))
    calls = np.array([(alleles == allele).sum(axis=0) for allele in (1, 2)], np.float32)
    contrasts = Contrasts.of(np.ones((70, 1)))
    markers = RotatedMarkers.of(contrasts, [calls[:1], *class_indicators(calls)])
    found = associate(NullModel.fit(contrasts, y), markers, Method())
    classes = calls[0] * 3 + calls[1]
    assert found.df == 5
    assert found.statistic == pytest.approx(stats.f_oneway(*(y[classes == c] for c in set(classes)))[0], 1e-4)


def test_the_exact_model_matches_gemma(shared):
    values = pd.read_csv(shared / "data/iita/BLUPs_PCs_PSY2.csv", index_col=0).dropna(subset="DM")
    reference = pd.read_csv(shared / "reference/iita_dm_gemma.csv.gz", index_col=0)
    dosages = pd.read_csv(shared / "data/iita/chr1_dosage_378.tsv.gz", sep="\t", index_col=0).dropna()
    kinship = pd.read_csv(shared / "data/iita/kinship_rest_of_genome.csv.gz", index_col=0)
    design = values[["PC1", "PC2", "PC3", "PC4", "PC5", "S1_24155522"]].assign(intercept=1).to_numpy()
    contrasts = Contrasts.of(design, kinship.loc[values.index, values.index].to_numpy())
    markers = RotatedMarkers.of(contrasts, [dosages.loc[reference.index, values.index].to_numpy(np.float32)])

    found = associate(NullModel.fit(contrasts, values["DM"].to_numpy()), markers, Method(exact=True))

    np.testing.assert_allclose(found.minus_log10_p, -np.log10(reference["p"]), atol=1e-4)
    np.testing.assert_allclose([found.effect, found.se], reference[["effect", "se"]].T, atol=1e-5)


def test_the_mixed_model_removes_inflation():
    rng = np.random.default_rng(11)
    genotypes = structured_genotypes(rng, 300, 4000)
    traits = [polygenic(rng, genotypes) for _ in range(50)]
    inflation = {}
    for model, kinship in {"simple": None, "mixed": vanraden(genotypes)}.items():
        contrasts = Contrasts.of(np.ones((300, 1)), kinship)
        markers = RotatedMarkers.of(contrasts, [genotypes])
        tails = [associate(NullModel.fit(contrasts, y), markers, Method()).minus_log10_p for y in traits]
        inflation[model] = np.mean([summary_of(tail).inflation() for tail in tails])
    print(inflation)
    assert 0.95 < inflation["mixed"] < 1.05
    assert inflation["simple"] > 1.5


def test_compression_matches_the_dense_likelihood(case):
    y, design, kinship, _ = case
    tree, differences = compression.cluster(kinship), []
    for count in (70, 31, 5):
        groups = compression.groups_of(tree, count)
        assert len(set(zip(groups, hierarchy.fcluster(tree, count, "maxclust"), strict=True))) == count
        means = np.array([[kinship[np.ix_(groups == a, groups == b)].mean() for b in groups] for a in groups])
        np.testing.assert_allclose(compression.compress(kinship, groups), means, atol=1e-12)
        fast = compression.compressed_logliks(kinship, groups, design, y[None])[0]
        differences.append(fast - reml(y, design, best_covariance(y, design, means))[0])
    assert np.ptp(differences) < 1e-4
    assert compression.group_counts(262)[:4] == [262, 251, 246, 241]


@pytest.mark.parametrize("df", [1, 2, 5])
def test_tails_stay_exact_beyond_underflow(df):
    for tail, density, statistic in [
        (f_tail(np.array([9000.0]), np.array([df]), np.array([900])), stats.f(df, 900), 9000),
        (chi_square_tail(np.array([4000.0]), np.array([df])), stats.chi2(df), 4000),
    ]:
        top = density.logpdf(statistic)
        area = integrate.quad(
            lambda x, d=density, top=top: np.exp(d.logpdf(x) - top), statistic, statistic * 1.2
        )[0]
        assert tail[0] > 400 and p_of(tail) > 0
        assert tail[0] == pytest.approx(-(top + np.log(area)) / np.log(10), abs=1e-5)


def test_rounded_shares_lose_their_last_column():
    shares = np.random.default_rng(0).dirichlet([0.5] * 3, 100).round(2)
    assert independent_columns(np.column_stack([np.full(100, 0.1), shares, shares[:, 0] ** 2])) == [1, 2, 4]


def summary_of(heights, first=0):
    pos = (first + np.arange(len(heights))) * 100
    return ScanSummary.of(
        pd.DataFrame({"chrom": "1", "pos": pos, "minus_log10_p": heights, "diagnostic": pos % 700 == 0})
    )


@pytest.mark.parametrize(
    "count, strong, tolerance", [(999, 0.05, 1e-9), (300_000, 0.05, 1e-9), (300_000, 0.9, 1e-3)]
)
def test_summaries_add_up_to_the_whole(count, strong, tolerance):
    rng = np.random.default_rng(count)
    p = rng.random(count) * np.where(rng.random(count) < strong, 1e-3, 1)
    heights, cut = -np.log10(p), count // 3
    whole, summed = summary_of(heights), summary_of(heights[:cut]) + summary_of(heights[cut:], cut)

    discoveries = np.sum(stats.false_discovery_control(p) <= 0.05)
    assert summed.thresholds(0.05)["fdr"] == pytest.approx(0.05 * discoveries / count, tolerance)
    assert summed.count_above(2.0) == pytest.approx(np.sum(p <= 0.01), tolerance)
    assert summed.inflation() == pytest.approx(np.median(stats.chi2.isf(p, 1)) / stats.chi2.median(1), 1e-3)
    quantiles = summed.quantiles()
    np.testing.assert_allclose(
        quantiles["observed"], np.sort(heights)[::-1][quantiles["rank"] - 1], atol=1e-4
    )
    pd.testing.assert_frame_equal(summed.points, whole.points)
    assert min(count, 2000) <= len(whole.points) <= 30_001
    assert whole.peaks()["pos"].item() == 100 * np.argmin(p)


def test_thinning_keeps_a_lone_peak_and_a_rare_layer():
    heights, layers = np.random.default_rng(1).exponential(0.43, 50_000), np.zeros(50_000, int)
    heights[123], layers[77] = 9, 1
    kept = thin(np.arange(50_000) * 500, heights, layers, 300)
    assert len(kept) <= 300 and {123, 77} <= set(kept)


def test_backward_elimination_removes_a_ghost_between_two_causes():
    rng = np.random.default_rng(5)
    left, right = rng.binomial(2, 0.5, (2, 1, 400)).astype(np.float32)
    ghost = np.where(rng.random(400) < 0.5, left, right)
    y = (left + right)[0] + rng.normal(0, 0.5, 400)
    null = NullModel.fit(Contrasts.of(np.ones((400, 1))), y)
    assert loci.eliminate(null, [ghost, left, right], np.full(3, 30.0), Method(), 5) == [1, 2]

    residual = np.linalg.lstsq(np.column_stack([np.ones(400), left[0], right[0]]), y, rcond=None)[1][0]
    assert loci.explained(y, [left, right, left])[1] == pytest.approx(1 - residual / 397 / y.var(ddof=1))


@pytest.mark.parametrize("method", [Method(), Method(drop_missing=True), Method(statistic="gcta")], ids=repr)
def test_a_triangular_rotation_gives_the_same_tests(case, method):
    y, design, kinship, markers = case
    design = np.column_stack([design, np.arange(70) < 2, markers[-1]])
    terms = [markers] if method.statistic == "gcta" else [markers, heterozygotes(markers)]
    null = NullModel.fit(Contrasts.of(design, kinship), y)
    quick = null.with_triangular_rotation()
    assert quick.contrasts.is_triangular and not np.triu(quick.contrasts.vectors, 1).any()
    found, wanted = (associate(own, RotatedMarkers.of(own.contrasts, terms), method) for own in (quick, null))
    assert wanted.df[-1] < len(terms)  # That marker is a covariate.
    for name in ("df", "effect", "se", "minus_log10_p", "r2"):
        np.testing.assert_allclose(getattr(found, name), getattr(wanted, name), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("noise", [1, 0.003])
def test_a_large_kinship_gives_the_tests_of_double_precision(noise):
    rng = np.random.default_rng(8)
    genotypes = structured_genotypes(rng, 1000, 600)
    genetic = rng.normal(size=600) @ genotypes
    y, design = genetic / genetic.std() + noise * rng.normal(size=1000), np.ones((1000, 1))
    (found,), expected = (
        fit_nulls(design, vanraden(genotypes), y[None]),
        NullModel.fit(Contrasts.of(design, vanraden(genotypes)), y),
    )
    assert found.ratio == pytest.approx(expected.ratio, rel=1e-4)
    heights = [
        associate(null, RotatedMarkers.of(null.contrasts, [genotypes[:200]]), Method()).minus_log10_p
        for null in (found, expected)
    ]
    np.testing.assert_allclose(*heights, atol=1e-3)


@pytest.fixture(scope="module")
def many_clones():
    rng = np.random.default_rng(9)
    genotypes = structured_genotypes(rng, 1003, 1500)
    design = np.column_stack([np.ones(1003), genotypes[1]])
    y = polygenic(rng, genotypes) + 1.3 * genotypes[0] + 0.5 * genotypes[2]
    markers = genotypes[:60].astype(np.float32)
    markers[10:30][rng.random((20, 1003)) < 0.1] = np.nan
    markers[30], markers[31], markers[32] = 1, np.nan, np.arange(1003) == 5
    markers[33] = (rng.random(1003) * 0.002).round(4)  # An imputed allele that hardly anyone has.
    return y, design, vanraden(genotypes), markers


def in_integers(null, terms):
    space = null.contrasts
    assert space.may_round
    return RotatedMarkers.of(space, terms, rounded=RoundedRotation(space.vectors, space.is_triangular))


@pytest.mark.parametrize("form", ["plain", "triangular", "conditioned"])
@pytest.mark.parametrize("method", [Method(), Method(statistic="gcta")], ids=repr)
@pytest.mark.parametrize("classes", [False, True])
def test_rotating_in_integers_changes_no_test(many_clones, form, method, classes):
    y, design, kinship, markers = many_clones
    (null,) = fit_nulls(design, kinship, y[None])
    if form != "plain":
        null = null.with_triangular_rotation() if form == "triangular" else loci.given(null, [markers[2:3]])
    terms = [np.rint(markers), heterozygotes(np.rint(markers))] if classes else [markers]
    rounded, plain = in_integers(null, terms), RotatedMarkers.of(null.contrasts, terms)
    found, wanted = associate(null, rounded, method), associate(null, plain, method)
    assert wanted.minus_log10_p[0] > 20 and list(wanted.df[[1, 30, 31]]) == [classes, 0, 0]
    np.testing.assert_array_equal(found.df, wanted.df)
    np.testing.assert_allclose(found.minus_log10_p, wanted.minus_log10_p, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(found.se, wanted.se, rtol=1e-4)


def test_a_covariate_stays_untested_in_integers_when_the_weights_lie_far_apart(many_clones):
    y, design, kinship, markers = many_clones
    (null,) = fit_nulls(design, kinship, y[None])
    null = replace(null, ratio=9000 / null.contrasts.eigenvalues.max()).with_triangular_rotation()
    assert null.contrasts.is_triangular
    tests = associate(null, in_integers(null, [markers[:10]]), Method())
    assert list(tests.df) == [1, 0, *[1] * 8]


def test_an_exact_scan_is_neither_rounded_nor_decomposed_in_single_precision(many_clones):
    y, design, kinship, _ = many_clones
    (null,) = fit_nulls(design, kinship, y[None], is_exact=True)
    assert not null.contrasts.may_round
    np.testing.assert_allclose(
        null.contrasts.eigenvalues, Contrasts.of(design, kinship).eigenvalues, atol=1e-11
    )


def test_window_dosages_that_are_ambiguous_are_refused():
    rows = pd.DataFrame({"clone": ["b", "a"], "chrom": "1", "start": 1, "end": 9, "dosage": [1.0, 2.0]})
    np.testing.assert_array_equal(WindowSource.of(rows, ["a", "c", "b"]).dosages["1"], [[2, np.nan, 1]])
    for change, cause in (
        ({"clone": "a"}, "two dosages"),
        ({"clone": ["a", None]}, "lacks"),
        ({"end": [9, None]}, "lacks"),
    ):
        with pytest.raises(InputError, match=cause):
            WindowSource.of(rows.assign(**change), ["a"])
