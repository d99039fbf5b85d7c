"""Whole small studies whose names, pedigrees, values and maps come as other programs write them."""

import shutil
from pathlib import Path

import pytest

from ceara import Study

STUDIES = Path(__file__).parents[1] / "studies"


@pytest.fixture
def run(tmp_path, local):
    def run(name, stage, **replaced):
        folder = shutil.copytree(STUDIES / name, tmp_path / name)
        for stem, text in replaced.items():
            next(folder.glob(f"{stem}.*")).write_text(text)
        study = Study.open(folder / "study.yaml", engine=local)
        study.run(stage)
        return study

    return run


def notes_of(study):
    return " ".join(study.table("notes")["text"])


def test_seedlings_that_are_genotyped_again(run):
    study = run("seedling_genotyped_again", "ingest")
    assert len(study.table("clones")) == 6
    assert list(study.table("repeated_samples")["verdict"]) == ["same", "same"]


def test_doubled_names_join_their_plots(run):
    assert "4 of the 4 clones in the plots have genotypes" in notes_of(run("plink_doubled_names", "ingest"))


@pytest.mark.parametrize(
    ("name", "parents"),
    [
        ("unknown_parent_words", {f"CL0{number}": "CL01 x -" for number in range(2, 7)}),
        ("pedigree_male_header", {"TAVO03": "KOLA01 x MIRU02", "ZENU04": "KOLA01 x -"}),
        ("pedigree_male_list", {"TAVO03": "KOLA01 x MIRU02", "ZENU04": "KOLA01 x -", "BELO05": "KOLA01 x -"}),
    ],
)
def test_pedigrees(run, name, parents):
    study = run(name, "ingest")
    rows = study.table("pedigree").fillna("-")
    assert dict(zip(rows["clone"], rows["female"] + " x " + rows["male"], strict=True)) == parents
    assert not study.table("names")["clone"].str.contains(",").any()
    assert ("'MIRU02,TAVO03'" in notes_of(study)) == (name == "pedigree_male_list")


def test_refseq_accessions_are_their_chromosomes(run):
    effects = run("refseq_gff_chromosomes", "annotation").table("variant_effects")
    assert list(effects["effect"]) == ["coding", "intron", "intergenic"]
    assert list(effects["gene"][:2]) == ["LOC9001"] * 2


def test_minus_nine_is_not_scanned(run):
    scan = run("plink_phenotypes", "association").table("associations").set_index("pos")
    assert scan.loc[300_000, "effect"] == pytest.approx(2.339, abs=5e-4)
    assert scan.loc[300_000, "p"] == pytest.approx(5.4e-10, rel=0.01)


@pytest.mark.parametrize(
    ("name", "replaced", "expected"),
    [
        ("map_in_megabases", {}, {("1", 100_000): 0.4, ("1", 300_000): 1.2}),
        ("map_linkage_group_column", {}, {("1", 10**6): 2.1, ("1", 2 * 10**6): 7.9, ("2", 10**6): 3.2}),
        ("map_rate_column", {}, {("1", 10**6): 2.5, ("1", 2 * 10**6): 4.5, ("1", 3 * 10**6): 7.0}),
        ("map_rate_column", {"map": "chr pos cm\n1 500 1\n1 1500 4\n"}, {("1", 10**6): 2.5}),
    ],
)
def test_maps(run, name, replaced, expected):
    cm = run(name, "ancestry", **replaced).table("genetic_positions").set_index(["chrom", "pos"])["cm"]
    assert {place: cm[place] for place in expected} == pytest.approx(expected)
