from functools import partial

import numpy as np
import pytest
from scipy.stats import chi2

from ceara.conf.formulas import names_in, parse_formula
from ceara.models.reml import Records, RemlFit, Term, fit_reml
from ceara.models.trials.clone_values import deregress, environment_terms, find_outliers, fit_clone_values
from ceara.models.trials.curation import judge_trial
from ceara.models.trials.derived import evaluate_formula
from ceara.models.trials.design import estimable, infer_design
from ceara.models.trials.genetic_models import GENETIC_TERMS, donor_share, fit_genetic_models, ratio_test
from tests.mixed_models import centred_markers, plots_of

NAN = np.nan
COLUMNS = {"a": np.array([1, 4, NAN, NAN]), "b.2": np.array([3, 0, 5, NAN]), "x y|CO:1": np.full(4, 2.0)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a / (a + b.2)", [0.25, 1, NAN, NAN]),
        ("mean(a, b.2)", [2, 2, 5, NAN]),
        ("sum(a, b.2) - max(a, b.2) + min(a, b.2)", [2, 0, 5, NAN]),
        ("a / b.2", [1 / 3, NAN, NAN, NAN]),
        ("-`x y|CO:1`^2 * 1e1 + 1^a", [-39, -39, NAN, NAN]),
        ("sqrt(abs(-a)) + log(b.2)", [1 + np.log(3), NAN, NAN, NAN]),
    ],
)
def test_formulas(text, expected):
    np.testing.assert_allclose(evaluate_formula(parse_formula(text), COLUMNS, 4), expected)


@pytest.mark.parametrize(
    "text", ["", "a +", "(a", "a b", "a[0]", "print('x')", "open(a)", "log(a, 2)", "-" * 999]
)
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="formula"):
        parse_formula(text)


def test_random_text_parses_as_python_would_or_is_refused():
    rng, parsed = np.random.default_rng(0), 0
    for _ in range(3000):
        text = " ".join(rng.choice(["a", "a", "2.", "3.5", "+", "-", "*", "/", "(", ")"], rng.integers(1, 8)))
        try:
            formula = parse_formula(text)
            expected = eval(text, {"a": 7.0})
        except (ValueError, ZeroDivisionError):
            continue
        parsed += 1
        assert evaluate_formula(formula, {"a": np.array([7.0])}, 1)[0] == pytest.approx(expected)
        assert names_in(formula) == ["a"] * ("a" in text)
    assert parsed > 200


TWICE, HALVES, BLANK = np.tile(np.arange(12), 2), np.arange(24) // 12, np.full(24, -1)
CHECKED = np.where(np.arange(24) % 8 == 0, 0, np.arange(24))
CHECK_COUNTER = np.where(CHECKED == 0, np.arange(24) // 8, 0)


@pytest.mark.parametrize(
    ("clone", "replicate", "block", "kind", "replicates", "blocks"),
    [
        (TWICE, HALVES, BLANK, "complete blocks", 2, 0),
        (TWICE, HALVES, HALVES, "complete blocks", 2, 0),
        (TWICE, HALVES, np.arange(24), "complete blocks", 2, 0),
        (TWICE, BLANK, HALVES, "complete blocks", 1, 2),
        (TWICE, HALVES, TWICE // 4, "incomplete blocks", 2, 6),
        (TWICE, BLANK, BLANK, "completely randomised", 1, 0),
        (np.arange(24), BLANK + 1, BLANK + 1, "unreplicated", 1, 0),
        (CHECKED, CHECK_COUNTER, np.arange(24) // 8, "augmented", 1, 3),
        (CHECKED, BLANK, BLANK, "partly replicated", 1, 0),
    ],
)
def test_designs(clone, replicate, block, kind, replicates, blocks):
    design = infer_design(clone, replicate, block)
    assert (design.kind, design.replicate.max() + 1, design.block.max() + 1) == (kind, replicates, blocks)


def test_terms_that_say_nothing_new_are_left_out():
    levels = {"one": 0 * HALVES, "trial": HALVES, "same": 1 - HALVES, "plot": np.arange(24), "none": BLANK}
    terms = [Term(name, codes) for name, codes in (levels | {"clone": TWICE}).items()]
    assert [term.name for term in estimable(terms)] == ["trial", "clone"]


def fits_with(**gains):
    return {
        model: RemlFit(dict.fromkeys([*GENETIC_TERMS[model], "residual"], 1.0), {}, gain, 50, 1, 1)
        for model, gain in ({"null": 0} | gains).items()
    }


def test_ratio_tests():
    fits = fits_with(all=2.7055 / 2, partitioned=3, donor=-1e-9)
    one, two, none = (ratio_test(fits[model], fits["null"]) for model in ("all", "partitioned", "donor"))
    assert (one.p, one.p_plain) == pytest.approx((0.05, 0.1), abs=1e-5)
    assert (two.p, two.p_plain) == pytest.approx((chi2.sf(6, 1) / 2 + chi2.sf(6, 2) / 4, np.exp(-3)))
    assert (none.statistic, none.p) == (0, 1)


@pytest.mark.parametrize(
    ("fits", "rule"),
    [
        (fits_with(iid=1.8, all=1.8, partitioned=2.9), 1),  # Significant only by the halved p-value.
        (fits_with(iid=5, all=1), 2),
        (fits_with(iid=6, all=5, partitioned=5.5), 3),
        (fits_with(iid=6, all=5.1), None),
        (fits_with(iid=6, all=4, partitioned=6.5), None),
        (fits_with(all=4) | {"iid": "one record a clone"}, None),
        (fits_with(iid=4), None),
        (fits_with() | {"iid": "one record a clone"}, None),
    ],
)
def test_curation_rules(fits, rule):
    assert judge_trial(fits, constant=False, alpha=0.05, aic_margin=2).rule == rule


def test_small_trials_converge_and_no_model_ends_below_one_nested_in_it():
    rng = np.random.default_rng(1)
    donor, background = centred_markers(rng, 40, 15), centred_markers(rng, 40, 200)
    kinships = {"donor": donor @ donor.T, "background": background @ background.T}
    kinships["all"] = (kinships["donor"] + kinships["background"]) / 2
    for trial in range(60):
        clone = np.tile(rng.permutation(40)[: rng.integers(5, 40)], 1 + trial % 3)
        y = rng.choice([0, 0.5, 5]) * (background @ rng.normal(size=200))[clone] + rng.normal(size=len(clone))
        replicate = np.arange(len(clone)) // len(set(clone))
        fits = fit_genetic_models(plots_of(y, clone, replicate=replicate), kinships, list(GENETIC_TERMS))
        assert [m for m, fit in fits.items() if isinstance(fit, str)] == ["iid"] * (trial % 3 == 0), fits
        singles = [fits[model].loglik for model in ("all", "donor", "background")]
        assert fits["null"].loglik - 1e-6 <= min(singles)
        assert max(singles[1:]) <= fits["partitioned"].loglik + 1e-6


@pytest.mark.parametrize("start", [1e-9, 1e6, NAN])
def test_a_poor_start_gives_the_fit_of_a_cold_one(start):
    markers = centred_markers(np.random.default_rng(4), 60, 200)
    fit = partial(
        fit_genetic_models, replicated(3), {"all": markers @ markers.T}, ["all"], methods="published"
    )
    found = fit(starts={"all": {"all": start, "residual": 1.0}})["all"]
    assert found.loglik == pytest.approx(fit()["all"].loglik, abs=1e-6)


def replicated(seed, clones=60, spread=1.0):
    rng = np.random.default_rng(seed)
    clone = np.tile(np.arange(clones), 4)
    return plots_of(spread * rng.normal(size=clones)[clone] + rng.normal(size=4 * clones), clone)


def test_balanced_clone_values_follow_the_textbook():
    plots = replicated(2)
    values = fit_clone_values(plots, plots.design_terms())
    genetic, residual = values.fit.variances.values()
    expected = genetic / (genetic + residual / 4)
    assert (values.cullis_heritability, values.entry_mean_heritability) == pytest.approx((expected, expected))
    np.testing.assert_allclose(values.reliability, expected)
    np.testing.assert_allclose(
        values.deregressed, plots.value.reshape(4, -1).mean(axis=0) - plots.value.mean()
    )
    np.testing.assert_allclose(values.weight, residual / (0.1 * genetic + residual / 4))


def test_no_clone_variance_gives_no_deregressed_values():
    plots = replicated(3)
    plots.value[:] -= np.tile(plots.value.reshape(4, -1).mean(axis=0), 4)
    values = fit_clone_values(plots, [])
    assert not values.effects.blups.any() and np.isnan(values.deregressed).all()
    assert np.isnan(deregress(np.ones(1), np.array([1e-5]), 0.5)).all()


def test_locations_and_years_as_separate_terms():
    rng = np.random.default_rng(4)
    clone, location, year = (axis.ravel() for axis in np.indices((300, 4, 3)))
    y = 2 * rng.normal(size=300)[clone] + rng.normal(size=(300, 4))[clone, location] + location + year
    plots = plots_of(y + rng.normal(size=len(y)), clone, location=location, year=year)
    values = fit_clone_values(plots, environment_terms(plots, separate=True))
    v = values.fit.variances
    assert (v["clone"], v["clone_by_location"], v["clone_by_year"]) == pytest.approx(
        (4, 1, 0), rel=0.2, abs=0.05
    )
    noise = v["clone_by_location"] / 4 + v["clone_by_year"] / 3 + v["residual"] / 12
    assert values.entry_mean_heritability == pytest.approx(v["clone"] / (v["clone"] + noise))
    combined = fit_clone_values(plots, environment_terms(plots, separate=False))
    assert combined.left_out == ["clone_by_environment"]


def test_a_second_round_finds_the_outlier_that_a_gross_one_hid():
    plots = replicated(5)
    plots.value[[7, 100]] += [90, -9]
    assert np.flatnonzero(find_outliers(plots, limit=3.3, rounds=1)).tolist() == [7]
    scores = find_outliers(plots, limit=3.3, rounds=2)
    assert np.flatnonzero(scores).tolist() == [7, 100] and scores[100] < -3.3


def partition_study(seed, share, traits):
    """Each trait's donor share and partition p-value: 1,000 clones, 4 plots each, heritability 0.5."""
    rng = np.random.default_rng(seed)
    markers = {"donor": centred_markers(rng, 1000, 300), "background": centred_markers(rng, 1000, 3000)}
    clone = np.tile(np.arange(1000), 4)
    terms = [Term(name, clone, w @ w.T) for name, w in markers.items()]
    for _ in range(traits):
        donor, background = (w @ rng.normal(size=w.shape[1]) for w in markers.values())
        genetic = np.sqrt(share) * donor + np.sqrt(1 - share) * background
        records = Records.of(genetic[clone] + rng.normal(size=4000))
        reduced = fit_reml(records, terms[1:], start={"background": 1, "residual": 1})
        full = fit_reml(records, terms, start={"donor": 0} | reduced.variances)
        yield donor_share(full), ratio_test(full, reduced).p


@pytest.mark.slow
def test_the_donor_share_is_recovered():
    mean = np.mean([share for share, _ in partition_study(1, 0.2, 200)])
    print(f"mean share {mean:.4f}")
    assert mean == pytest.approx(0.2, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(("share", "traits", "least", "most"), [(0, 1000, 0.02, 0.07), (0.4, 50, 0.8, 1)])
def test_the_partition_tests_size_and_power(share, traits, least, most):
    rejected = np.mean([p < 0.05 for _, p in partition_study(2, share, traits)])
    print(f"share {share}: rejected {rejected:.3f}")
    assert least <= rejected <= most
