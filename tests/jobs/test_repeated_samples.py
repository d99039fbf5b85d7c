from itertools import permutations

import numpy as np
import pytest

from tests.support import open_study, write_vcf

CALLS = np.random.default_rng(0).binomial(2, 0.5, (400, 12))


def ingested(folder, spark, *batches, markers=400, **tables):
    """Each batch maps a sample's name to its column of CALLS."""
    folder.mkdir(exist_ok=True)
    for number, batch in enumerate(batches):
        write_vcf(folder / f"{number}.vcf", CALLS[:markers, list(batch.values())], list(batch))
    study = open_study(folder, spark, genotypes="*.vcf", **tables)
    study.run("ingest")
    return study


def test_a_seedling_genotyped_again_is_one_clone(tmp_path, local):
    study = ingested(tmp_path, local, {"A": 0, "B": 1, "C": 2, "D": 3}, {"C": 2, "D": 3, "E": 4, "F": 5})
    assert sorted(study.table("clones")["clone"]) == list("ABCDEF")
    assert study.table("repeated_samples")[["clone", "verdict"]].values.tolist() == [
        ["C", "same"],
        ["D", "same"],
    ]


def test_a_laboratory_part_joins_unnamed_samples_only_if_their_genotypes_agree(tmp_path, local):
    family = {
        "FAM:101": 1,
        "FAM:102": 2,
        "FAM:103": 3,
        "FAM:104": 4,
        "Plant#1": 5,
        "Plant#2": 6,
        "Plant#3": 7,
    }
    study = ingested(
        tmp_path, local, {"X:123": 0, "X:456": 0, "Y|7": 8, "Y_Y": 8, "Z:1": 9, "Z:2": 10, **family}
    )
    assert set(study.table("clones")["clone"]) == {"X", "Y", "Z:1", "Z:2", *family}
    verdicts = dict(study.table("repeated_samples")[["clone", "verdict"]].values)
    assert verdicts == {"X": "same", "Y": "same", "Z": "conflict"}


def test_an_unnamed_seedling_that_a_later_batch_spells_otherwise_is_one_clone(tmp_path, local):
    study = ingested(tmp_path, local, {"seed.3": 0, "S-4": 1, "A": 3}, {"SEED-3": 0, "S.4": 2, "B": 4})
    assert set(study.table("clones")["clone"]) == {"SEED-3", "S-4", "S.4", "A", "B"}


def test_few_markers_merge_no_unnamed_samples_that_may_differ(tmp_path, local):
    study = ingested(tmp_path, local, {"A": 0, "F:1": 2, "F:2": 2}, {"A": 1, "B": 3}, markers=8)
    assert set(study.table("clones")["clone"]) == {"A", "A#2", "B", "F:1", "F:2"}


@pytest.mark.parametrize("recorded", [True, False])
def test_the_clones_do_not_depend_on_the_order_of_the_files(tmp_path, local, recorded):
    (tmp_path / "values.csv").write_text("clone,DM\nX,1\nK,2\n" if recorded else "clone,DM\nK,2\n")
    batches = [{"X": 0, "K:2002": 2}, {"X": 1, "K:2001": 2}, {"X": 0, "L": 3}]
    for number, order in enumerate(list(permutations(batches))[::2]):
        study = ingested(tmp_path / str(number), local, *order, clone_values="../values.csv")
        clones = study.table("clones").set_index("clone")["sample"]
        assert sorted(clones.index) == ["K", "L", "X"]
        assert clones["K"] == "K:2001"
