"""``ceara.plan_crosses`` gives the stage's plan, and takes plain breeding values."""

import numpy as np
import pandas as pd
import pytest

import ceara
from ceara import InputError
from tests.support import open_study

WEIGHTS = {"DM": 2, "CMD": -1}
CROSSING = {"candidates": 8, "crosses": 4, "max_parent_uses": 2}


@pytest.fixture(scope="module")
def programme(tmp_path_factory, local):
    folder, rng = tmp_path_factory.mktemp("crosses"), np.random.default_rng(3)
    markers = [f"S{chrom}_{1000 * place}" for chrom in (1, 2) for place in range(1, 31)]
    clones = pd.Index([f"K{number}" for number in range(40)], name="clone")
    dosages = pd.DataFrame(rng.integers(0, 3, (40, 60)), clones, markers)
    values = dosages @ rng.normal(size=(60, 2)) + rng.normal(size=(40, 2))
    values.columns = list(WEIGHTS)
    dosages.T.rename_axis("marker").to_csv(folder / "calls.csv")
    values.to_csv(folder / "values.csv")
    (folder / "map.csv").write_text("chrom,pos,cm\n1,1000,0\n1,30000,90\n2,1000,0\n2,30000,60\n")
    files = {"genotypes": "calls.csv", "clone_values": "values.csv", "map": "map.csv"}
    selection = {"weights": WEIGHTS, "crossing": CROSSING}
    study = open_study(folder, local, **files, prediction={"folds": 0}, selection=selection)
    study.run("selection")
    return study, study.panel(), values


def test_the_results_of_predict_give_the_stages_plan(programme):
    study, genotypes, values = programme
    plan = ceara.plan_crosses(
        genotypes,
        ceara.predict(genotypes, values),
        weights=WEIGHTS,
        genetic_map=study.folder / "map.csv",
        settings=CROSSING,
    )
    assert plan.to_frame()["chosen"].sum() == 4
    for name in ("crosses", "cross_traits"):
        pd.testing.assert_frame_equal(plan[name], study.table(name), rtol=1e-4)


def test_given_values_are_taken_as_they_are_and_strangers_are_counted(programme, tmp_path):
    _, genotypes, values = programme
    merit = pd.concat([values["DM"], pd.Series({"Gone": 99.0})])
    (tmp_path / "parents.csv").write_text("clone,sex\nK1,f\nK2,m\nK3,m\n")
    plan = ceara.plan_crosses(genotypes, merit, settings={"parents": str(tmp_path / "parents.csv")})
    crosses = plan.to_frame().set_index("male")
    assert set(crosses["female"]) == {"K1"} and (crosses["variance"] > 0).all()
    assert crosses["mean"].to_dict() == pytest.approx(((merit["K1"] + merit[["K2", "K3"]]) / 2).to_dict())
    assert [note.count for note in plan.notes if "not crossed: Gone" in note.text] == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "the traits DM, CMD. Give weights"),
        ({"weights": {"dm": 1}}, "a weight for dm"),
        ({"weights": WEIGHTS, "kinship": pd.DataFrame(1.0, ["K0"], ["K0"])}, "The kinship lacks"),
        ({"weights": WEIGHTS, "settings": {"crosses": 0}}, "crosses"),
    ],
)
def test_bad_input_says_what_to_mend(programme, options, message):
    _, genotypes, values = programme
    with pytest.raises(InputError, match=message):
        ceara.plan_crosses(genotypes, values, **options)


def test_predictions_from_other_variants_are_warned_of(programme):
    _, genotypes, values = programme
    plan = ceara.plan_crosses(
        genotypes.within("1"), ceara.predict(genotypes, values["DM"]), settings=CROSSING
    )
    assert any("other variants" in note.text for note in plan.notes)


def test_the_table_of_predictions_serves_as_merit(programme):
    _, genotypes, values = programme
    predicted = ceara.predict(genotypes, values.set_axis([0, 1], axis=1))
    from_results, from_table = (
        ceara.plan_crosses(genotypes, merit, weights={0: 2, 1: -1}, settings=CROSSING).to_frame()["mean"]
        for merit in (predicted, predicted.to_frame())
    )
    np.testing.assert_allclose(sorted(from_table), sorted(from_results))
    with pytest.raises(InputError, match="weights by trait"):
        ceara.plan_crosses(genotypes, predicted, weights=-1)
    with pytest.raises(InputError, match="as a dict"):
        ceara.plan_crosses(genotypes, predicted, settings=4)
