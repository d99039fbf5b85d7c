import subprocess

import numpy as np
import pandas as pd
import pytest

from ceara.models.reml import FitError, Records, Term, dense, fit_reml, optimise
from ceara.models.reml.dense import Rotation
from ceara.models.reml.sparse import SparseLikelihood
from tests import mixed_models as obvious


def unbalanced(seed, count=90, clones=30):
    rng = np.random.default_rng(seed)
    clone, trial = rng.integers(clones - 2, size=count), rng.integers(4, size=count)
    replicate = 2 * trial + rng.integers(2, size=count)
    block = np.where(trial < 2, 2 * replicate + rng.integers(2, size=count), -1)
    covariates, weights = rng.normal(5, 2, (count, 2)), rng.uniform(0.3, 3, count)
    y = 9 + rng.normal(size=clones)[clone] + rng.normal(size=4)[trial] + covariates[:, 0]
    y += rng.normal(size=count) / np.sqrt(weights)
    # Fewer markers than clones: the kernels are singular.
    first, second, third = (w @ w.T for w in (rng.normal(size=(n, 8)) / 3 for n in (clones, clones, 4)))
    design = [Term("trial", trial), Term("replicate", replicate), Term("block", block)]
    models = {
        "none": [],
        "clone": [Term("clone", clone)],
        "design": [Term("clone", clone), *design],
        "interaction": [Term("trial", trial), Term("both", 4 * clone + trial), Term("clone", clone)],
        "kernels": [Term("donor", clone, first), Term("background", clone, second), *design],
        "two factors": [Term("trial", trial, third), Term("all", clone, first), Term("clone", clone)],
    }
    return y, covariates, weights, models


def rotate(records, terms):
    return Rotation(records, terms).likelihood(terms)


ENGINES = [(rotate, name) for name in unbalanced(0)[3]]
ENGINES += [(SparseLikelihood, name) for name in ("clone", "design", "interaction")]


@pytest.mark.parametrize(("engine", "model"), ENGINES)
@pytest.mark.parametrize("at_zero", [False, True])
def test_likelihood_gradient_and_information_match_the_space_of_records(engine, model, at_zero):
    y, covariates, weights, models = unbalanced(1)
    terms, x = models[model], np.column_stack([np.ones(len(y)), covariates])
    variances = np.linspace(0.4, 1.3, len(terms) + 1)
    if at_zero and terms:
        variances[-2] = 0
    found = engine(Records.of(y, covariates, weights), terms).evaluate(variances)
    assert found.loglik == pytest.approx(obvious.loglik(y, x, terms, variances, weights), abs=1e-7)
    steps = 1e-6 * np.eye(len(variances))
    up, down = ([obvious.loglik(y, x, terms, variances + s * d, weights) for d in steps] for s in (1, -1))
    np.testing.assert_allclose(found.gradient, (np.array(up) - down) / 2e-6, atol=1e-4)
    p = obvious.projector(obvious.covariance(terms, variances, weights), x)
    working = np.array([obvious.covariance(terms, unit, weights) @ p @ y for unit in np.eye(len(variances))])
    np.testing.assert_allclose(found.information, working @ p @ working.T / 2, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", ["design", "kernels"])
def test_the_maximum_is_a_general_optimisers(seed, model):
    y, covariates, weights, models = unbalanced(seed, count=60)
    fit = fit_reml(Records.of(y, covariates, weights), models[model])
    variances, loglik = obvious.maximum(y, np.column_stack([np.ones(60), covariates]), models[model], weights)
    assert fit.loglik == pytest.approx(loglik, abs=1e-6)
    np.testing.assert_allclose(list(fit.variances.values()), variances, atol=2e-3)
    at_zero = [name for name, variance in fit.variances.items() if variance == 0]
    assert at_zero == [name for name, error in fit.errors.items() if np.isnan(error)]
    assert len(at_zero) == (variances == 0).sum()


@pytest.mark.parametrize("clones", [20, 400])
def test_balanced_data_give_the_analysis_of_variance(clones):
    rng = np.random.default_rng(2)
    y = rng.normal(size=(clones, 1)) + rng.normal(size=(clones, 3))
    between, within = 3 * y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    fit = fit_reml(Records.of(y.ravel()), [Term("clone", np.repeat(np.arange(clones), 3))])
    assert fit.variances == pytest.approx({"clone": (between - within) / 3, "residual": within}, rel=1e-4)
    spreads = 2 * between**2 / (clones - 1), 2 * within**2 / (2 * clones)
    assert fit.errors == pytest.approx(
        {"clone": sum(spreads) ** 0.5 / 3, "residual": spreads[1] ** 0.5}, rel=1e-3
    )
    assert fit.aic == pytest.approx(6 - 2 * fit.loglik)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_traits_unit_and_origin_do_not_matter(unit):
    y, covariates, weights, models = unbalanced(3)
    plain = fit_reml(Records.of(y, covariates, weights), models["kernels"])
    scaled = fit_reml(Records.of((y + 1e4) * unit, covariates / unit, weights), models["kernels"])
    assert {k: v / unit**2 for k, v in scaled.variances.items()} == pytest.approx(plain.variances, abs=1e-5)


def test_effects_and_their_error_variances():
    y, covariates, weights, models = unbalanced(4)
    terms, x = models["design"], np.column_stack([np.ones(len(y)), covariates])
    variances = np.array([0.9, 0.5, 0.2, 0.1, 1.1])
    effects = SparseLikelihood(Records.of(y, covariates, weights), terms).effects(variances, "clone")
    z, v = obvious.incidence(terms[0])[:, terms[0].observed], obvious.covariance(terms, variances, weights)
    p = obvious.projector(v, x)
    errors = 0.9 * np.eye(z.shape[1]) - 0.81 * z.T @ p @ z
    np.testing.assert_allclose(effects.blups, 0.9 * z.T @ p @ y)
    np.testing.assert_allclose(effects.residuals, 1.1 * (p @ y) / weights)
    np.testing.assert_allclose(effects.error_variances, np.diag(errors))
    np.testing.assert_allclose(
        effects.conditional_variances, 0.9 - 0.81 * np.diag(z.T @ np.linalg.solve(v, z))
    )
    differences = np.diag(errors)[:, None] + np.diag(errors) - 2 * errors
    assert effects.difference_variance == pytest.approx(differences[np.triu_indices(len(errors), 1)].mean())
    slopes = np.linalg.solve(x.T @ np.linalg.solve(v, x), x.T @ np.linalg.solve(v, y))
    assert effects.intercept == pytest.approx(x.mean(axis=0) @ slopes)


def test_weighted_fit_with_checks_in_every_trial_matches_lme4(program, tmp_path):
    rng = np.random.default_rng(5)
    trial = np.repeat(np.arange(60), 20)
    clone = np.where(np.arange(1200) % 20 < 2, np.arange(1200) % 2, rng.integers(2, 400, 1200))
    x, w = rng.normal(size=1200), rng.uniform(0.5, 2, 1200)
    y = rng.normal(size=400)[clone] + rng.normal(size=60)[trial] + x + rng.normal(size=1200) / np.sqrt(w)
    pd.DataFrame({"y": y, "x": x, "w": w, "clone": clone, "trial": trial}).to_csv(tmp_path / "plots.csv")
    script = """m <- lme4::lmer(y ~ x + (1|clone) + (1|trial), read.csv("plots.csv"), weights = w)
        cat(format(c(as.data.frame(lme4::VarCorr(m))$vcov, logLik(m)), digits = 12))"""
    ran = subprocess.run([program("Rscript"), "-e", script], cwd=tmp_path, capture_output=True, check=True)
    fit = fit_reml(Records.of(y, x, w), [Term("clone", clone), Term("trial", trial)])
    assert [*fit.variances.values(), fit.loglik] == pytest.approx(
        list(map(float, ran.stdout.split())), abs=1e-3
    )


Y, PAIRS = np.array([1.0, 2, 4, 3, 8, 6]), np.array([0, 0, 1, 1, 2, 2])


@pytest.mark.parametrize(
    ("y", "covariates", "term", "reason"),
    [
        (np.full(6, 0.1), None, Term("clone", PAIRS), "constant"),
        (Y[:2], None, Term("clone", PAIRS[:2]), "too few"),
        (Y * np.nan, None, Term("clone", PAIRS), "missing"),
        (Y, None, Term("clone", np.arange(6)), "one record a clone"),
        (Y, None, Term("clone", 0 * PAIRS), "fewer than two"),
        (Y, np.full(6, 0.7), Term("clone", PAIRS), "aliased"),
        (Y, np.column_stack([PAIRS, 3 - 2 * PAIRS]), Term("clone", PAIRS), "aliased"),
        (Y, 2 * Y, Term("clone", PAIRS), "exactly"),
        (PAIRS, None, Term("clone", PAIRS), "no residual variation"),
        (np.arange(600) // 2 % 7, None, Term("clone", np.arange(600) // 2), "no residual variation"),
        (Y, None, Term("all", PAIRS, np.ones((3, 3))), "does not tell these clones apart"),
        (Y, None, Term("all", PAIRS, 10 * np.eye(3) - 9), "not positive"),
    ],
)
def test_a_fit_that_cannot_be_made_gives_its_reason(y, covariates, term, reason):
    with pytest.raises(FitError, match=reason):
        fit_reml(Records.of(y, covariates), [term])


@pytest.mark.parametrize(
    ("module", "limit", "reason"),
    [(optimise, "MAX_ITERATIONS", "no convergence"), (dense, "MAX_EFFECTS", "limit")],
)
def test_limits_are_reasons_too(monkeypatch, module, limit, reason):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(FitError, match=reason):
        fit_reml(Records.of(Y), [Term("clone", PAIRS)])


@pytest.mark.parametrize(("unit", "trial_sd"), [(1, 1), (1e-25, 1), (1, 300)])
def test_traces_in_single_precision_reach_the_same_maximum(monkeypatch, unit, trial_sd):
    rng = np.random.default_rng(5)
    clone, trial, markers = (
        rng.integers(450, size=1500),
        rng.integers(6, size=1500),
        rng.normal(size=(450, 90)),
    )
    y = (
        (markers @ rng.normal(size=90))[clone] / 9
        + trial_sd * rng.normal(size=6)[trial]
        + rng.normal(size=1500)
    )
    terms = [Term(f"half {k}", clone, w @ w.T / 45) for k, w in enumerate(np.split(markers, 2, axis=1))]
    terms += [Term("trial", trial), Term("absorbed", trial // 3)]
    for some, covariates in ((terms[:3], None), (terms, trial // 3)):
        records = Records.of(unit * y, covariates)
        monkeypatch.setattr(dense, "_SINGLE_FROM", 400)
        single = fit_reml(records, some)
        monkeypatch.setattr(dense, "_SINGLE_FROM", np.inf)
        double = fit_reml(records, some)
        assert single.loglik == pytest.approx(double.loglik, abs=1e-6)
        assert single.variances == pytest.approx(double.variances, rel=1e-3, abs=0)


def test_models_that_share_a_rotation_have_their_own_likelihoods():
    y, covariates, weights, models = unbalanced(2)
    records = Records.of(y, covariates, weights)
    shared = Rotation(records, models["design"])
    for name in ("kernels", "clone", "design", "kernels"):
        variances = np.linspace(0.4, 1.3, len(models[name]) + 1)
        found, alone = (
            own.evaluate(variances)
            for own in (shared.likelihood(models[name]), rotate(records, models[name]))
        )
        assert found.loglik == pytest.approx(alone.loglik, abs=1e-8)
        np.testing.assert_allclose(found.gradient, alone.gradient, atol=1e-7)
