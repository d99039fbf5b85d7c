"""Data that look like statistics, codes or fillers, and the reverse."""

import numpy as np
import pandas as pd
import pytest

from ceara.formats.clone_values import read_clone_values
from ceara.formats.genotypes import grid
from ceara.formats.parent_cells import means_unknown
from ceara.formats.plots import read_plots
from ceara.genome.errors import InputError
from ceara.survey import survey
from tests.genotype_files import read_file


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return str(tmp_path / name)

    return write


@pytest.fixture
def plots(file):
    return lambda content: read_plots([file(content)]).frame(["DM"])


def trial(seed=0, third="C", **columns):
    values = np.random.default_rng(seed).normal(30, 3, 12).round(1)
    design = {"trial": "T", "clone": ["A", "B", third, "D", "E", "F"] * 2, "rep": np.repeat([1, 2], 6)}
    return pd.DataFrame({**design, "DM": values, **columns})


@pytest.mark.parametrize(
    ("cells", "second"),
    [
        ([30.1, -9, 31, 28], np.nan),
        ([30, -99, 31, 28], np.nan),
        ([30, 9999, 31, 28], np.nan),
        ([30, "32|-9", 31, 28], 32),
        ([870, 999, 1020, 640], 999),
        ([-4, -9, 3, 7], -9),
    ],
)
def test_a_code_in_plots_is_missing_where_the_other_values_rule_it_out(plots, cells, second):
    np.testing.assert_equal(plots(trial(DM=cells * 3))["DM"][1], second)


@pytest.mark.parametrize(
    "rows",
    [
        "T,Mean,,30\nT,H2,,0.5\nT,N,,12\nT,C.D. at 5%,,2",
        ",Mean,,30\n,n,,12\n,Pr > F,,0.01",
        "T,Rep 1 mean,1,31\nT,Ortalama,,30",
        "T,Filler (TME419),1,12\nT,BORDER-L,1,14\nT,Border North,2,9\nT,TME419 (border),2,9\nT,Fuller,2,9",
    ],
)
def test_rows_that_are_no_plots(plots, rows):
    assert list(plots(trial().to_csv(index=False) + rows + "\n")["clone"]) == list("ABCDEF") * 2


@pytest.mark.parametrize(
    ("name", "kind"), [("Fuller", "test"), ("Bordô", "test"), ("Border Beauty", "test"), ("Guard", "check")]
)
def test_varieties_named_like_fillers(plots, name, kind):
    assert len(plots(trial(third=name, entry_type=["test", "test", kind, "test", "test", "test"] * 2))) == 12


@pytest.mark.parametrize(
    ("header", "cells", "checks"),
    [
        ("Type", (["check"] + ["new"] * 5) * 2, {"A"}),
        ("Check/Test", list("CTTTTT") * 2, {"A"}),
        ("Tipo", (["Testemunha"] + ["Clone"] * 5) * 2, {"A"}),
        ("Type", list("ABCABC") * 2, set()),
        ("Status", ["control"] * 6 + ["drought"] * 6, set()),
    ],
)
def test_checks_under_a_vague_header(plots, header, cells, checks):
    assert set(plots(trial(**{header: cells})).query("entry_type == 'check'")["clone"]) == checks


@pytest.mark.parametrize(
    ("header", "count", "trials"),
    [("Site-Year", 24, 2), ("Loc_no", 24, 2), ("Tree", 12, 1), ("Sample", 12, 1)],
)
def test_columns_that_split_trials_or_plots(plots, header, count, trials):
    found = plots(pd.concat([trial(level, **{header: level}) for level in (1, 2)]))
    assert (len(found), found["trial"].nunique()) == (count, trials)


def test_a_copy_that_heads_its_replicates_block(file):
    paths = [file(trial()), file(trial().rename(columns={"rep": "Block"}), "copy.csv")]
    assert len(read_plots(paths).frame(["DM"])) == 12


def test_trials_with_little_disease_are_no_copies(file):
    scores = [file(trial(DM=[1] * 11 + [2]), f"{year}/plots.csv") for year in (2024, 2025)]
    assert len(read_plots(scores).frame(["DM"])) == 24
    first = pd.DataFrame({"clone": [f"C{n}" for n in range(40)] * 2, "rep": np.repeat([1, 2], 40), "DM": 0})
    second = first.copy()
    first.loc[:5, "DM"], second.loc[3:8, "DM"] = range(5, 35, 5), range(10, 70, 10)
    assert len(read_plots([file(first, "north.csv"), file(second, "south.csv")]).frame(["DM"])) == 160


@pytest.mark.parametrize(
    ("row", "kept"), [("Soma,35", True), ("Mean,28", True), ("Soma,61", False), ("Mean,30.5", False)]
)
def test_a_clone_value_under_a_statistics_name(file, row, kept):
    assert len(read_clone_values(file(f"clone,y\nA,29\nB,32\n{row}\nC,33\nD,36\n"))) == 4 + kept


def test_numbered_pools_are_unknown_parents():
    assert all(means_unknown(cell, ()) for cell in ["Unknown1", "Polycross 3", "OP-2021", "no pedigree"])
    assert not any(means_unknown(cell, ["Unk 2"]) for cell in ["Unk 2", "OP 12", "Founder 3", "Kiroba 2"])


RESULTS = [
    "CHR SNP BP A1 TEST NMISS BETA STAT P\n1 a 5 A ADD 100 0.2 1.2 0.3\n1 b 9 G ADD 100 0.4 1.1 0.2\n",
    "SNP,Chr,Pos,P.value,MAF,nobs,effect\nS1_5,1,5,0.01,0.2,100,0.4\nS1_9,1,9,0.5,0.3,100,0.1\n",
    "marker,chrom,pos,beta,se,p\nS1_5,1,5,0.3,0.2,0.1\nS1_9,1,9,0.5,0.3,0.7\n",
    "chr position COMBINED_rate(cM/Mb) Genetic_Map(cM)\n1 100000 0.5 0\n1 900000 1.2 0.4\n",
]


@pytest.mark.parametrize("text", RESULTS)
def test_results_and_maps_are_no_dosages(file, text):
    with pytest.raises(InputError, match="holds no genotypes"):
        read_file(file(text))


def test_init_takes_no_results_for_genotypes(file, tmp_path):
    for number, text in enumerate([*RESULTS, "marker,chrom,pos,DM\nS1_5,1,5,0.31\nS1_9,1,9,1.52\n"]):
        file(text, f"{number}.txt")
    assert [found.kind for found in survey(tmp_path)] == ["unknown", "unknown", "unknown", "map", "unknown"]


def test_measures_of_markers_are_no_samples_but_their_namesakes_are(file):
    text = "marker,Rsq,MeanDepth,n_alt,K1,Beta,Ref Kola,QC pass\nS1_5,0.9,1.8,1,0,1,2,1\nS1_9,0.95,1.7,2,2,0,0,1\n"
    assert read_file(file(text)).header.samples == ("K1", "Beta", "Ref Kola")
    rows = "".join(f"S1_{row + 1},1,{row % 3},{row % 2},1\n" for row in range(10))
    assert read_file(file("marker,CallRate,K1,MAF,T3\n" + rows)).header.samples == ("K1", "MAF", "T3")


def test_clones_named_cm_are_samples(file):
    assert read_file(file("marker,CM 523-7,CM 6740-7\nS1_5,AG,GG\n")).text == "1:5:A:G=1,2"
    assert read_file(file("marker,CM 523-7,K1\nS1_5,0.2,1\n")).text == "1:5::=0.2,1"


def test_chromosome_zero_of_a_bed_is_no_place(file, tmp_path):
    file("0 a 0 7 G A\n1 b 0 7 G A\n", "calls.bim")
    file("0 K1 0 0 0 -9\n", "calls.fam")
    (tmp_path / "calls.bed").write_bytes(b"\x6c\x1b\x01\x03\x00")
    content = read_file(str(tmp_path / "calls.bed"))
    assert (content.text, content.tally.warnings) == ("1:7:A:G=2", {grid.UNPLACED: 1})
