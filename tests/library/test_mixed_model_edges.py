"""`fit_mixed` where the likelihood or the design is awkward: several maxima, tiny variances, aliased columns."""

import numpy as np
import pandas as pd
import pytest

import ceara
from ceara import Random, Residual
from tests.structured_models import Dense, trial_plots

PLOTS, KINSHIP = trial_plots(0)
FIELDS = Residual(by="site", ar1=("row", "column"), nugget=True)


def powers(rho, positions):
    return rho ** abs(np.subtract.outer(np.asarray(positions), np.asarray(positions)))


def fields(seed, correlations):
    """A field of 8 x 6 plots with a nugget for each pair of correlations."""
    rng, (row, column) = np.random.default_rng(seed), np.divmod(np.arange(48), 6)
    roots = [np.linalg.cholesky(powers(a, row) * powers(b, column) + np.eye(48)) for a, b in correlations]
    return pd.concat(
        pd.DataFrame({"site": site, "row": row, "column": column, "y": root @ rng.normal(size=48)})
        for site, root in enumerate(roots)
    )


def test_each_field_reaches_its_own_maximum_whatever_the_signs_of_its_correlations():
    plots = fields(24, [(-0.9, -0.9), (0.0, 0.0)])
    apart = [ceara.fit_mixed(own, "y ~ 1", None, FIELDS, starts=5).loglik for _, own in plots.groupby("site")]
    assert ceara.fit_mixed(plots, "y ~ 0 + C(site)", None, FIELDS).loglik == pytest.approx(
        sum(apart), abs=1e-4
    )
    assert ceara.fit_mixed(plots, "y ~ 0 + C(site)", None, FIELDS, starts=2).loglik < sum(apart) - 0.1


def test_a_field_at_its_floor_keeps_the_variance_that_its_likelihood_has():
    plots = fields(10, [(0, 0)])
    plots["y"] += 0.4 * (-1) ** plots["column"]
    fit = ceara.fit_mixed(plots, "y ~ 1", None, Residual(ar1=("row", "column"), nugget=True))
    found = fit.variances["estimate"]
    assert fit.variances["status"]["residual"] == "boundary"
    v = powers(found["residual:rho_row"], plots["row"]) * powers(
        found["residual:rho_column"], plots["column"]
    )
    dense = Dense(
        plots["y"].to_numpy(), np.ones((48, 1)), found["residual"] * v + found["nugget"] * np.eye(48)
    )
    assert fit.loglik == pytest.approx(dense.loglik, abs=1e-3)


def test_a_site_in_other_units_does_not_round_a_shared_variance_to_zero():
    def fit(unit):
        plots = PLOTS.assign(DM=PLOTS["DM"] * np.where(PLOTS["site"] == "S0", unit, 1))
        return ceara.fit_mixed(plots, "DM ~ site", Random("clone"), Residual(by="site"))

    np.testing.assert_allclose(fit(1e4).blups["blup"], fit(300).blups["blup"], atol=0.02)


def test_traits_whose_likelihood_has_no_maximum_are_refused():
    plots = PLOTS.assign(height=PLOTS["DM"] + PLOTS.groupby("clone")["x"].transform("mean"))
    with pytest.raises(ceara.CearaError, match="combination of the traits exactly"):
        ceara.fit_mixed(plots, "DM + height ~ 1", "clone")


@pytest.mark.parametrize(("formula", "origin"), [("DM ~ x + I(x^2)", 2015), ("DM ~ site / x", 9e6)])
def test_a_covariate_far_from_zero_keeps_its_square_and_its_slopes(formula, origin):
    near, far = (ceara.fit_mixed(PLOTS.assign(x=PLOTS["row"] + x), formula, "clone") for x in (0, origin))
    assert far.loglik == pytest.approx(near.loglik, abs=1e-5)
    np.testing.assert_allclose(far.wald["sequential"], near.wald["sequential"], rtol=1e-4)


@pytest.mark.parametrize("formula", ["DM ~ region + site + x", "DM ~ site + x + region"])
def test_conditional_tests_do_not_depend_on_which_aliased_columns_are_dropped(formula):
    plots = PLOTS.assign(region=PLOTS["site"] < "S2")
    fit = ceara.fit_mixed(plots, formula)
    regions, sites = (ceara.fit_mixed(plots, f"DM ~ x + {name}").residuals for name in ("region", "site"))
    gain = (regions["residual"] ** 2 - sites["residual"] ** 2).sum() / fit.variances["estimate"]["residual"]
    tests = fit.wald.set_index("term")
    assert tests.loc["site", ["df_conditional", "conditional"]].tolist() == [2, pytest.approx(gain)]
    assert pd.isna(tests["p_conditional"].get("region"))


@pytest.mark.parametrize("lacking", ["S0", "S1"])
def test_a_trait_is_not_predicted_at_a_site_that_lacks_it(lacking):
    plots = PLOTS.assign(height=PLOTS["height"].where(PLOTS["site"] != lacking))
    predicted = ceara.fit_mixed(plots, "DM + height ~ site + x", "clone").predict(plots)
    assert predicted["DM"].notna().all() and predicted["height"].isna().equals(plots["site"] == lacking)


def test_a_term_may_name_a_site_where_the_trait_was_not_measured():
    plots = PLOTS.assign(DM=PLOTS["DM"].where(PLOTS["site"] != "S1"))
    fits = [
        ceara.fit_mixed(
            plots,
            "DM ~ site",
            Random("row", at={"site": sites}),
            Residual(by="site", ar1=("row", "column"), independent=dict.fromkeys(sites, "row")),
            starts=1,
        )
        for sites in (["S1", "S2"], ["S2"])
    ]
    assert fits[0].loglik == fits[1].loglik


def test_names_that_python_reserves_and_labels_of_mixed_types():
    def mixed(column):
        return [int(label[1:]) if row % 2 else str(int(label[1:])) for row, label in enumerate(column)]

    plots = PLOTS.assign(clone=mixed(PLOTS["clone"]), site=mixed(PLOTS["site"]))
    plots = plots.rename(columns={"DM": "yield", "rep": "class"})
    fit = ceara.fit_mixed(plots, "sqrt(yield) ~ site + as.factor(class)", "clone")
    assert fit.loglik == pytest.approx(ceara.fit_mixed(PLOTS, "I(DM**0.5) ~ site + C(rep)", "clone").loglik)


def test_values_in_place_of_a_column_name_are_explained():
    with pytest.raises(ceara.InputError, match="`weights` takes the name of a column"):
        Residual(weights=PLOTS["w"])


def test_standard_errors_hold_a_residual_of_zero_at_zero():
    plots, kinship = trial_plots(58, sites=2)
    plots = plots.drop_duplicates(["site", "clone"])
    random = Random("clone", relationship=kinship + np.eye(len(kinship)) / 2, across="site", structure="corh")
    fit = ceara.fit_mixed(plots, "DM ~ site", random, Residual(by="site"))
    table, site = fit.variances, plots["site"].to_numpy()
    related = random.relationship.loc[plots["clone"], plots["clone"]].to_numpy()

    def covariance(found):
        deviations = np.sqrt(found["clone:" + site].to_numpy())
        between = np.where(np.equal.outer(site, site), 1, found["clone:correlation"])
        return np.outer(deviations, deviations) * between * related + np.diag(found["residual:" + site])

    found, free = table["estimate"], table.index[table["status"] == "estimated"]
    dense = Dense(plots["DM"].to_numpy(), pd.get_dummies(site).to_numpy(float), covariance(found))
    slopes = np.array([covariance(found + 1e-6 * (table.index == name)) - dense.v for name in free]) / 1e-6
    working = slopes @ dense.p @ dense.y
    assert found.filter(like="residual").min() == 0
    errors = np.diag(np.linalg.inv(working @ dense.p @ working.T / 2)) ** 0.5
    np.testing.assert_allclose(table["std_error"][free], errors, rtol=1e-3)
