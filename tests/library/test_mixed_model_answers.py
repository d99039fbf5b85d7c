"""`fit_mixed` from its default starts, against other programs' answers for real trials."""

import numpy as np
import pandas as pd
import pytest

import ceara
from ceara import Random, Residual


@pytest.fixture(scope="module")
def read(shared):
    return lambda name, **options: pd.read_csv(shared / "mixed_models" / name, sep="\t", **options)


@pytest.fixture(scope="module")
def kernels(shared):
    folder = shared / "data" / "embrapa"
    names = pd.read_csv(folder / "samples.csv", index_col="sample")["clone"]
    g = pd.read_csv(folder / "dosage.tsv.gz", sep="\t", index_col=0)[names.index].to_numpy(float).T
    p, clones = g.mean(axis=0) / 2, names.to_numpy()
    spread = 2 * p * (1 - p)
    additive, dominance = g - 2 * p, np.where(g == 1, spread, np.where(g == 2, -2 * (1 - p) ** 2, -2 * p**2))
    return {
        "additive": pd.DataFrame(additive @ additive.T / spread.sum(), clones, clones),
        "dominance": pd.DataFrame(dominance @ dominance.T / (spread**2).sum(), clones, clones),
        "iita": pd.read_csv(shared / "data" / "iita" / "kinship_rest_of_genome.csv.gz", index_col=0),
    }


def assert_estimates(fit, expected, names):
    """The log-likelihood to 0.01, and each estimate to a twentieth of its standard error."""
    assert fit.loglik == pytest.approx(expected.loc["loglik", "estimate"], abs=0.01)
    for theirs, ours in names.items():
        (estimate, error), found = expected.loc[theirs, ["estimate", "se"]], fit.variances.loc[ours]
        if np.isnan(error):
            assert (found["estimate"], found["status"]) == (pytest.approx(estimate, abs=1e-9), "boundary")
        else:
            assert found["estimate"] == pytest.approx(estimate, abs=error / 20)
            assert found["std_error"] == pytest.approx(error, rel=0.01)


def assert_blups(fit, expected, keys, column):
    found = fit.blups.merge(
        expected, left_on=["level", "group"][: len(keys)], right_on=keys, suffixes=("", "_theirs")
    )
    assert len(found) == len(expected) > 0
    assert (abs(found["blup"] - found[column]) <= np.sqrt(found["pev"]) / 20).all()
    if "pev" in expected:
        np.testing.assert_allclose(found["pev"], found["pev_theirs"], rtol=0.01)


CEREALS = {
    "stroup_nin": ("gen", [], False),
    "burgueno_unreplicated": ("1", ["gen"], False),
    "cullis_earlygen": ("weed + col", ["gen"], True),
    "gilmour_slatehall": ("gen + row", ["col", "row"], False),
    "gilmour_serpentine": ("1", ["gen", "col", "row"], True),
}


def assert_field(read, name, fit):
    expected = read("spatial/ar1_parameters.tsv", index_col=[0, 1]).sort_index().loc[name]
    names = expected.index.difference(["loglik", "records"])
    assert_estimates(fit, expected, {n: f"residual:{n}" if n.startswith("rho") else n for n in names})
    assert fit.records == expected.loc["records", "estimate"]
    if "gen" in names:
        blups = read("spatial/ar1_blups.tsv.gz")
        assert_blups(fit, blups[blups["model"] == name], ["gen"], "blup_theirs")


@pytest.mark.parametrize("name", CEREALS)
def test_cereal_fields(read, name):
    fixed, random, nugget = CEREALS[name]
    residual = Residual(ar1=("row", "col"), nugget=nugget)
    assert_field(
        read, name, ceara.fit_mixed(read(f"spatial/{name}.tsv"), f"yield ~ {fixed}", random, residual)
    )


@pytest.mark.parametrize("trait", ["DM", "logRTWT"])
def test_cassava_fields(read, trait):
    for trial, plots in read("spatial/cassava.tsv").groupby("trial"):
        for model, residual in {"plain": None, "ar1": Residual(ar1=("row", "col"), nugget=True)}.items():
            assert_field(
                read, f"{trial} {trait} {model}", ceara.fit_mixed(plots, f"{trait} ~ C(rep)", "gen", residual)
            )


LUPIN_VARIANCES = {f"g{site}{site}": f"line:S{site}" for site in "123"}
LUPINS = {
    "main": {"line": "line"},
    "compound": {"line": "line:main", "line_by_site": "line:interaction"},
    "corh": LUPIN_VARIANCES | {"rho": "line:correlation"},
    "unstructured": LUPIN_VARIANCES
    | {f"g{a}{b}": f"line:covariance:S{a}:S{b}" for a, b in ("12", "13", "23")},
    "fa1": {f"psi{site}": f"line:specific:S{site}" for site in "123"},
}


@pytest.mark.parametrize("structure", LUPINS)
def test_lupins_at_three_sites(read, structure):
    plots = read("gxe/lupin.tsv")
    plots["check"] = np.where(plots["gen"] > 336, 0, np.minimum(plots["gen"], 7))
    plots["line"] = plots["gen"].where(plots["gen"].between(7, 336), 0)
    line = Random("line") if structure == "main" else Random("line", across="site", structure=structure)
    random = [line, Random("col", across="site", structure="diagonal"), Random("row", at={"site": "S3"})]
    residual = Residual(by="site", ar1=("row", "col"), independent={"S3": "col"})
    fit = ceara.fit_mixed(plots, "yield ~ site * C(check)", random, residual)
    expected = read("gxe/lupin_parameters.tsv", index_col=[0, 1]).sort_index().loc[structure]
    names = {name: name.replace("_S", ":S") for name in expected.index if "_S" in name} | {"row_S3": "row"}
    names = {theirs: "residual:" * ours.startswith("rho") + ours for theirs, ours in names.items()}
    assert_estimates(fit, expected, names | LUPINS[structure])


@pytest.mark.parametrize("name", ["potato_fa2", "cassava_fa0", "cassava_fa1", "cassava_fa2"])
def test_factor_analytic_models(read, name):
    term = Random("clone", across="site", structure="diagonal" if name.endswith("0") else name[-3:])
    if name == "potato_fa2":
        plots, formula, residual = (
            read("gxe/potato_means.tsv.gz"),
            "y ~ 0 + fixed",
            Residual(by="site", known="known"),
        )
    else:
        plots = read("gxe/cassava.tsv").rename(columns={"gen": "clone", "trial": "site"})
        formula, residual = "DM ~ 0 + site:C(rep)", Residual(by="site")
    fit = ceara.fit_mixed(plots, formula, [term], residual)
    parameters, pairs, blups = (
        read(f"gxe/fa_{table}").set_index("model").loc[name]
        for table in ("parameters.tsv", "covariances.tsv", "blups.tsv.gz")
    )
    assert fit.loglik == pytest.approx(parameters["estimate"].iloc[0], abs=0.01)
    errors = parameters[parameters["parameter"] == "residual"]
    np.testing.assert_allclose(
        fit.variances["estimate"]["residual:" + errors["site"]], errors["estimate"], rtol=0.005
    )
    places, known = list(zip(pairs["site1"], pairs["site2"], strict=True)), pairs["correlation"].notna()
    np.testing.assert_allclose(
        fit.covariance("clone").stack()[places], pairs["covariance"], rtol=0.005, atol=0.005
    )
    np.testing.assert_allclose(
        fit.correlation("clone").stack().reindex(places)[known.to_numpy()],
        pairs["correlation"][known],
        atol=0.005,
    )
    assert_blups(fit, blups[blups["blup"] != 0], ["clone", "site"], "blup_theirs")


@pytest.mark.parametrize("name", ["embrapa", "embrapa_complete", "iita", "iita_complete"])
def test_several_traits(read, kernels, name):
    source = name.removesuffix("_complete")
    values = read(f"multitrait/{source}_values.tsv")
    values = values if name == source else values.dropna()
    term = Random("clone", relationship=kernels["iita" if source == "iita" else "additive"])
    fit = ceara.fit_mixed(values, " + ".join(values.columns[1:]) + " ~ 1", [term])
    expected = read("multitrait/covariances.tsv").set_index("model").loc[name]
    assert fit.loglik == pytest.approx(expected.set_index("part").loc["loglik", "estimate"], abs=0.01)
    found = {"genetic": fit.covariance("clone"), "residual": fit.covariance("residual")}
    for part, one, other, estimate, error in expected.dropna().itertuples(index=False):
        ours = (
            fit.fixed.loc[f"{one}:Intercept", "estimate"] if part == "mean" else found[part].loc[one, other]
        )
        assert ours == pytest.approx(estimate, abs=error / 20)
    assert any("singular" in note.text for note in fit.notes) == (name != "embrapa")
    assert_blups(
        fit, read("multitrait/gebvs.tsv.gz").set_index("model").loc[name], ["clone", "trait"], "gebv"
    )


@pytest.mark.parametrize("trait", ["DMC", "logFRY"])
@pytest.mark.parametrize("model", ["A", "AD", "ADF", "ADFC"])
def test_dominance(read, kernels, trait, model):
    names = [name for name in ("additive", "dominance", "clone") if name[0].upper() in model]
    random = [Random("clone", relationship=kernels.get(name), name=name) for name in names]
    formula = f"{trait} ~ block" + " + homozygosity" * ("F" in model)
    fit = ceara.fit_mixed(read("dominance/embrapa_plots.tsv"), formula, random)
    expected = read("dominance/variances.tsv", index_col=[0, 1, 2]).sort_index().loc[trait, model]
    assert_estimates(fit, expected, {name: name for name in [*names, "residual"]})
    variances = expected["estimate"][[*names, "residual"]]
    np.testing.assert_allclose(fit.variances["estimate"], variances, atol=0.001 * variances.sum())
    if "F" in model:
        slope = fit.fixed.loc["homozygosity", ["estimate", "std_error"]].astype(float)
        np.testing.assert_allclose(slope, expected.loc["homozygosity"], rtol=0.002)
    values = read("dominance/values.tsv.gz", index_col=[0, 1, 2]).sort_index().loc[trait, model]
    blups = fit.blups.pivot(index="level", columns="term", values="blup").fillna(0)
    np.testing.assert_allclose(blups.loc[values.index, names], values[names], atol=0.005)


def assert_pedigree_fit(read, name, fit, values):
    expected = read("pedigree/variances.tsv", index_col=[0, 1]).sort_index().loc[name, "estimate"]
    assert fit.loglik == pytest.approx(expected["loglik"], abs=0.01)
    variances = expected[fit.variances.index]
    np.testing.assert_allclose(fit.variances["estimate"], variances, atol=0.001 * variances.sum())
    blups = fit.blups[fit.blups["term"] == "additive"].set_index("level")["blup"]
    np.testing.assert_allclose(blups[values.index], values, atol=0.002)


@pytest.mark.parametrize("model", ["A", "H"])
def test_single_step(read, shared, kernels, model):
    clones = read("pedigree/single_step_clones.tsv.gz", index_col=0)
    pedigree = shared / "mixed_models" / "pedigree" / "iita_pedigree_2021.tsv.gz"
    if model == "A":
        inverse = ceara.pedigree_inverse(pedigree, clones.index)
    else:
        inverse = ceara.single_step_inverse(pedigree, kernels["iita"], clones.index)
    for relationship in (inverse, inverse.relationship()):
        term = Random("name", relationship=relationship, name="additive")
        fit = ceara.fit_mixed(read("pedigree/single_step_plots.tsv"), "DM ~ trial", [term])
        assert_pedigree_fit(read, f"single_step_{model}", fit, clones[f"ebv_{model}"])


@pytest.mark.slow
def test_all_of_a_programmes_plots_with_its_pedigree(read, shared):
    plots = pd.read_csv(shared / "data" / "iita" / "plots.csv.gz", low_memory=False).query("5 <= DM <= 60")
    plots["trial"] = plots.groupby(["studyName", "locationName", "studyYear"]).ngroup()
    pedigree = shared / "mixed_models" / "pedigree" / "iita_pedigree_2021.tsv.gz"
    random = [
        Random(
            "germplasmName",
            relationship=ceara.pedigree_inverse(pedigree, plots["germplasmName"]),
            name="additive",
        ),
        Random("germplasmName", name="clone"),
        Random("trial:replicate", name="replicate"),
        Random("trial"),
    ]
    fit = ceara.fit_mixed(plots, "DM ~ 1", random)
    assert_pedigree_fit(read, "all_plots", fit, read("pedigree/all_plots_ebvs.tsv.gz", index_col=0)["ebv"])
