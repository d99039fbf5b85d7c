"""HapMap, dosage tables and DArT reports."""

import csv
import gzip
import io

import numpy as np
import pytest

from ceara.formats.genotypes import grid
from ceara.formats.genotypes.marker_names import locate_marker
from ceara.genome.errors import InputError
from tests.genotype_files import read_file

HAPMAP = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panel QCcode K1 007 T3"
DART = "AlleleID CloneID Chrom_Mes_v6 ChromPosSnp_Mes_v6 Strand_Mes_v6 SNP RepAvg K1 007 T3"


def hapmap_row(alleles, calls, pos="100", strand="+", assembly="NA"):
    return f"m {alleles} 1 {pos} {strand} {assembly} NA NA NA NA NA {calls}"


def dart_row(name, snp, calls, place="Chr01 112 Plus"):
    return f"{name} 9 {place} {snp} 1 {calls}"


def cells(lines):
    return [["" if cell == "_" else cell for cell in line.split()] for line in lines]


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        (tmp_path / "file").write_text("".join("\t".join(row) + "\n" for row in cells(lines)))
        return read_file(tmp_path / "file")

    return read


def saved(rows, separator="\t", ending="\n", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(rows)
    return text.getvalue()


SAVED = {
    "plain": lambda rows: saved(rows).encode(),
    "gzip": lambda rows: gzip.compress(saved(rows).encode()),
    "excel": lambda rows: saved([[*row, "", ""] for row in [*rows, [""] * len(rows[0])]], ",", "\r\n").encode(
        "utf-8-sig"
    ),
    "unicode text": lambda rows: saved(rows, ending="\r\n").encode("utf-16"),
    "old mac": lambda rows: saved(rows, ",", "\r").encode(),
    "quoted": lambda rows: saved(rows, ",", quoting=csv.QUOTE_ALL).encode(),
    "french": lambda rows: saved([[cell.replace(".", ",") for cell in row] for row in rows], ";").encode(),
    "spaces": lambda rows: saved([[f" {cell} " for cell in row] for row in rows], ",").encode(),
    "titled": lambda rows: ("Genotypes of 2021, plate 4\n\n" + saved(rows).rstrip("\n")).encode(),
    "titled in excel": lambda rows: saved([["Genotypes"] + [""] * (len(rows[0]) - 1), *rows], ",").encode(),
}
FILES = {
    "hapmap": (
        [HAPMAP, hapmap_row("A/G", "A R N"), hapmap_row("T/C", "CC TC TT", pos="3e+09")],
        "1:100:A:G=0,1,NA;1:3000000000:T:C=2,1,0",
    ),
    "dosages": (
        ["Marker K1 007 T3", "S1_5 0 1.25 NA", "S2_1e+05 2 _ 0"],
        "1:5::=0,1.25,NA;2:100000::=2,NA,0",
    ),
    "turned": (["_ S1_5 S2_9", "K1 0 2", "007 1.25 NA", "T3 _ 0"], "1:5::=0,1.25,NA;2:9::=2,NA,0"),
    "one row": (
        ["* * * * * * * P1 P1 P2", DART, dart_row("9|F|0-12:A>G-12:A>G", "12:A>G", "0 1 2")],
        "Chr01:112:A:G=0,2,1",
    ),
    "two rows": (
        [DART, dart_row("9|F|0--12:A>G", "_", "1 0 1"), dart_row("9|F|0-12:A>G-12:A>G", "12:A>G", "0 1 1")],
        "Chr01:112:A:G=0,2,1",
    ),
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("kind", FILES)
def test_however_a_file_was_saved_or_split(tmp_path, kind, how):
    lines, expected = FILES[kind]
    (tmp_path / "x.vcf").write_bytes(SAVED[how](cells(lines)))
    for split_size in (1 << 20, 37):
        content = read_file(tmp_path / "x.vcf", split_size)
        assert (content.header.samples, content.text) == (("K1", "007", "T3"), expected)


@pytest.mark.parametrize(
    "row, expected, said",
    [
        (hapmap_row("A/G", "A/G G:G ga"), "1:100:A:G=1,2,1", None),
        (hapmap_row("A/G", "-- - NA"), "1:100:A:G=NA,NA,NA", None),
        (hapmap_row("A/G", "AN 00 GG"), "1:100:A:G=NA,NA,2", "half-missing"),
        (hapmap_row("+/-", "+ 0 -"), "1:100:+:-=0,1,2", None),
        (hapmap_row("D/I", "DD DI II"), "1:100:D:I=0,1,2", None),
        (hapmap_row("A/G", "GG CG CC"), "1:100:G:C=0,1,2", "the calls won"),
        (hapmap_row("A/G", "TT CT CC"), "1:100:T:C=0,1,2", "the calls won"),
        (hapmap_row("NA", "T Y C"), "1:100:C:T=2,1,0", "the calls won"),
        (hapmap_row("A/G", "A R G", strand="-"), "1:100:T:C=0,1,2", "minus strand"),
        (hapmap_row("A", "A A N"), "1:100:A:.=0,0,NA", "without an ALT"),
        (hapmap_row("A/G", "A R G", pos="NA"), "", "without a chromosome or position"),
    ],
)
def test_hapmap_calls(read, row, expected, said):
    content = read(HAPMAP, row)
    assert content.text == expected
    assert [said in text for text in content.tally.notes + content.tally.warnings] == [True] * bool(said)


@pytest.mark.parametrize(
    "lines",
    [
        ["K1 T3", "S1_5 0 1", "S1_9 2 NA"],
        ["_ Marker K1 T3", "1 S1_5 0 1", "2 S1_9 2 -9"],
        ["snp chrom pos K1 T3", "a 1 5 0 1", "b 1 9 2 ."],
        ["S1_5 S1_9", "K1 0 2", "T3 1 NA"],
        ["Marker K1 T3", "S1_5 0 1", "Marker K1 T3", "X1.9 2.01 NaN"],
    ],
)
def test_layouts_of_dosage_tables(read, lines):
    content = read(*lines)
    assert (content.header.samples, content.text) == (("K1", "T3"), "1:5::=0,1;1:9::=2,NA")
    assert not content.header.has_alleles


def test_samples_named_like_markers_do_not_turn_a_table(read):
    assert read("_ I07:2502498 I08:2502499", "S1_5 0 1").header.samples == ("I07:2502498", "I08:2502499")
    assert read("_ S1_5 S1_9", "I07:2502498 0 1").header.samples == ("I07:2502498",)
    assert read("Marker 1_1 1_2", "S1_5 0 1").header.samples == ("1_1", "1_2")
    assert read("Sample S1_5 S1_9", "1_1 0 1").header.samples == ("1_1",)


def test_a_dosage_table_may_give_alleles(read):
    assert read("chrom pos ref alt K1", "1 5 A g 0.5").text == "1:5:A:G=0.5"
    assert read("CHR SNP (C)M POS COUNTED ALT K1", "1 m 0 5 G A 2").text == "1:5:A:G=2"


def test_a_half_scale_table_and_unplaced_markers_are_reported(read):
    content = read("Marker K1 T3", "S1_5 0 0.5", "kasp 1 1")
    assert "double the table" in content.header.warnings[0]
    assert (content.tally.records, content.tally.warnings) == (2, {grid.UNPLACED: 1})


def test_dart_strands_gaps_and_sorted_pairs(read):
    minus, nowhere = "Chr01 300 Minus", "_ 0 _"
    content = read(
        DART,
        dart_row("7|F|0-3:A>C-3:A>C", "3:A>C", "1 0 -", minus),
        dart_row("8|F|0--5:C>T", "_", "1 1 1", nowhere),
        dart_row("8|F|0-5:C>T-5:C>T", "5:C>T", "0 0 0", nowhere),
        dart_row("7|F|0--3:A>C", "_", "0 0 1", minus),
    )
    assert (content.text, content.header.assembly) == ("Chr01:300:T:G=2,NA,NA", "Mes_v6")
    assert (content.tally.records, content.tally.warnings) == (2, {grid.UNPLACED: 1})


@pytest.mark.parametrize(
    "lines, cause",
    [
        ([HAPMAP, hapmap_row("A/G", "A R")], "line 2: the row has 13 fields"),
        ([HAPMAP, hapmap_row("A/G", "A AAGG G")], "column '007' has ploidy 4"),
        ([HAPMAP, hapmap_row("A/G", "A 1 G")], "not a HapMap call"),
        ([HAPMAP, hapmap_row("A/G", "A A G", pos="1.23457E+07")], "rounded by a spreadsheet"),
        ([HAPMAP, hapmap_row("A/G", "A A G", pos="12.5")], "not a whole number"),
        ([HAPMAP, *(hapmap_row("A/G", "A A G", assembly=v) for v in ("v6", "v8"))], "different assemblies"),
        (["Marker K1 T3", "S1_5 -1 1"], "add 1"),
        (["Marker K1 T3", "S1_5 0 1", "S1_9 0 4"], "line 3: '4' in column 'T3' is above 2"),
        (["Marker K1 T3", "snp_1 0 1"], "hold no position"),
        (["Marker K1 _ T3", "S1_5 0 1 1"], "column 3 has no name"),
        (["Marker K1 T3", "S1_5 0 1 1", "S1_9 0 1"], "line 2: the row has 4 fields"),
        (["S1_5 0 1", "S1_9 2 1"], "header is missing"),
        (["_ 1_1 1_2", "S1_5 0 1"], "both the rows and the columns"),
        ([DART, dart_row("9|F|0--12:A>G", "_", "31 0 7")], "read counts"),
        ([DART, dart_row("9|F|0--12:A>G", "_", "1 0 1")], "lacks the row of its other allele"),
        (["AlleleID CloneID SNP RepAvg K1", "9|F|0-1:A>G 9 1:A>G 1 0"], "no positions"),
        (["CloneID AlleleSequence CallRate K1", "9 TGCAG 1 0"], "SilicoDArT"),
        (["clone trial yield", "K1 a 3"], "no known format"),
        ([HAPMAP, hapmap_row("A/G", "A A G", pos="11.000")], "may mark thousands"),
        ([DART, dart_row("9|F|0-1:A>G-1:A>G", "1:A>G", "1 0 1", "1 5 Bottom")], "Plus or Minus"),
        (["S1_5 S1_9 S1_12", "0 1 2"], "samples have no names"),
        (["Marker K1"], "single line"),
        ([], "is empty"),
    ],
)
def test_refusals_name_the_cause(read, lines, cause):
    with pytest.raises(InputError, match=cause):
        read(*lines)


@pytest.mark.parametrize(
    "name, place",
    [
        ("S12_7926132", ("12", 7926132)),
        ("Chromosome01_5", ("Chromosome01", 5)),
        ("chr1:5:A:G", ("chr1", 5)),
        ("S1_2.4e.07", ("1", 24_000_000)),
        ("S1_5.1", ("1", 5)),
        ("S3B_4000000000", ("3B", 4_000_000_000)),
        ("NC_035161.1_77", ("NC_035161.1", 77)),
        ("Scaffold_12_345", ("Scaffold_12", 345)),
        ("SX_9", ("X", 9)),
        ("PZB00859.1", None),
        ("rs123", None),
        ("TMS_30572", None),
    ],
)
def test_marker_names(name, place):
    assert locate_marker(name) == place


def test_the_maize_hapmap_agrees_with_a_count_of_its_letters(shared):
    path = shared / "data/maize/mdp_genotype.hmp.txt"
    content = read_file(path, 1 << 20)
    rows = {fields[0]: fields[11:] for fields in map(str.split, path.read_text().splitlines()[1:])}
    markers = np.concatenate([block.marker for block in content.blocks])
    expected = [
        [-1 if "N" in call else call.count(site[3]) for call in rows[marker]]
        for marker, site in zip(markers, content.sites, strict=True)
    ]
    assert (content.tally.records, len(set(markers)), len(content.header.samples)) == (3093, 3093, 281)
    assert np.array_equal(content.matrix("calls"), expected)


@pytest.mark.parametrize(
    "start, endless, cause",
    [
        (b"Marker,K1\nS1_5,", b"1", "longer than the limit"),
        (b"Marker,K1\nS1_5,1\n", b"\n", "blank or comments"),
        (HAPMAP.replace(" ", ",").encode(), b",sample", "longer than the limit"),
    ],
    ids=["line", "blank lines", "header"],
)
def test_a_file_that_inflates_without_end_is_refused(tmp_path, start, endless, cause):
    (tmp_path / "x").write_bytes(gzip.compress(start) + gzip.compress(endless * 2**20) * 4000)
    with pytest.raises(InputError, match=cause):
        read_file(tmp_path / "x")


def test_too_many_samples_are_refused(read):
    with pytest.raises(InputError, match="more columns than the limit"):
        read(HAPMAP + " s" * 1_000_000)


def test_a_row_of_unusual_spaces_is_refused(tmp_path):
    (tmp_path / "x").write_text("Marker K1\n\xa0\n", encoding="utf-8")
    with pytest.raises(InputError, match="line 2"):
        read_file(tmp_path / "x")


def test_a_report_that_pandas_has_saved(read):
    content = read("_ " + DART, "0 " + dart_row("9|F|0-1:A>G-1:A>G", "1:A>G", "1.0 _ 2.0", "1.0 5.0 Plus"))
    assert (content.text, content.header.samples) == ("1:5:A:G=2,NA,1", ("K1", "007", "T3"))
