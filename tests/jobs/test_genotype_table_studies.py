"""Small studies whose genotypes are text tables, from the study file to the table of dosages."""

import shutil
from pathlib import Path

import pytest

from ceara import Study
from ceara.genome.errors import InputError
from tests.genotype_files import matrix_text
from tests.support import open_study

STUDIES = Path(__file__).parents[1] / "studies"
NUMBERS = "1:1200::=0,1,2,0;1:56000::=1,2,NA,0;2:7400::=2,2,1,0"
LETTERS = "1:1200:A:G=0,1,2,1;1:56000:C:T=1,2,NA,0;2:7400:G:T=0,NA,1,2"
EXPECTED = {
    "hapmap_chromosome_zero": "2:7400:G:T=0,1,2,0",
    "hapmap_numeric": NUMBERS,
    "dosage_statistic_columns": "1:100::=0,1,2;1:200::=2,1,0",
    "dosages_row_numbers": NUMBERS,
    "kasp_grid": LETTERS,
    "flapjack_genotypes": LETTERS,
    "axiom_calls": "1:1200::=0,1,2;1:56000::=2,NA,1;2:7400::=1,0,0",
    "gapit_numeric": NUMBERS.replace("NA", "0"),
    "plink_raw_counted_allele": "1:1200:A:G=0,0,1,2,2,1;1:56000::T=1,0,0,1,0,0;2:7400::T=0,1,0,0,0,1",
}


def dosages(study):
    study.run("quality")
    table = study.table("dosages")
    return matrix_text(table.iloc[:, :4].fillna("").to_numpy(), table.iloc[:, 4:].to_numpy(float))


def copied(name, folder, engine):
    return Study.open(shutil.copytree(STUDIES / name, folder / name) / "study.yaml", engine=engine)


@pytest.mark.parametrize("name", EXPECTED)
def test_each_study_gives_its_dosages(tmp_path, local, name):
    assert dosages(copied(name, tmp_path, local)) == EXPECTED[name]


@pytest.mark.parametrize(
    "name, cause", [("illumina_final_report", "Illumina final report"), ("plink_ped", r"\.ped.*--make-bed")]
)
def test_other_formats_are_refused_by_name(tmp_path, local, name, cause):
    with pytest.raises(InputError, match=cause):
        dosages(copied(name, tmp_path, local))


def test_a_plate_that_shows_one_allele_joins_one_that_shows_both(tmp_path, local):
    (tmp_path / "a.csv").write_text("DNA \\ Assay,S1_5,S1_9\nK1,G:G,C:C\nT3,G:G,C:T\n")
    (tmp_path / "b.csv").write_text("DNA \\ Assay,S1_5,S1_9\nZ4,A:G,T:T\nB5,A:A,?\n")
    study = open_study(tmp_path, local, genotypes={"kasp": ["a.csv", "b.csv"]})
    assert dosages(study) == "1:5:A:G=2,2,1,0;1:9:C:T=0,1,2,NA"


def test_a_corrected_map_moves_its_markers(tmp_path, local):
    study = copied("gapit_numeric", tmp_path, local)
    assert "2:7400:" in dosages(study)
    path = tmp_path / "gapit_numeric/marker_map.txt"
    path.write_text(path.read_text().replace("7400", "81000"))
    assert dosages(study) == EXPECTED["gapit_numeric"].replace("7400", "81000")
