"""Where DArTseq's tags put their SNPs, and DArTag's reports."""

import random

import pytest

from ceara.formats.genotypes import dart, dart_header, grid
from ceara.genome.errors import InputError
from tests.genotype_files import read_file

DOSES = [
    "*,*,*,*,*,ORD-77,ORD-77,ORD-77",
    "*,*,*,*,*,KOLA01,MIRU02,007",
    "MarkerID,AvgCountRef,AvgCountSnp,Chrom,ChromPos,7000001,7000002,7000003",
    "mk1,80.5,41.2,chr01,1200,2,1,0",
    "chr02_000007400,33.1,95.7,,,0,-,2",
]


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        (tmp_path / "report.csv").write_text("\n".join(lines) + "\n")
        return read_file(tmp_path / "report.csv")

    return read


def test_a_snp_lies_along_its_tag_on_either_strand(read):
    rng, lines, expected = random.Random(1), [], []
    for number in range(1, 60):
        offset, alignments, minus = rng.randrange(69), rng.choice([1, 1, 2, 12]), rng.random() < 0.5
        place = (
            f"1,{1000 * number + (offset if minus else -offset)},{alignments},{'Minus' if minus else 'Plus'}"
        )
        lines.append(f"{number}|F|0-{offset}:A>G-{offset}:A>G,{place},{offset}:A>G,1")
        expected += [f"1:{1000 * number}:{'T:C' if minus else 'A:G'}=2"] * (alignments == 1)
    off_the_end = "99|F|0-9:A>G-9:A>G,1,5,1,Minus,9:A>G,1"
    content = read("AlleleID,Chrom_v6,ChromPosTag_v6,AlnCnt_v6,Strand_v6,SNP,K1", *lines, off_the_end)
    assert content.text == ";".join(expected)
    assert content.tally.warnings == {dart.MULTIPLE: 59 - len(expected), grid.UNPLACED: 1}


@pytest.mark.parametrize("change", [str, lambda line: line.replace(",", ";").replace(".", ",")])
def test_a_dose_report_counts_the_reference_allele(read, change):
    content = read(*map(change, DOSES))
    assert (content.header.samples, content.header.has_alleles) == (("KOLA01", "MIRU02", "007"), False)
    assert content.text == "chr01:1200::=0,1,2;chr02:7400::=2,NA,0"


def test_a_dose_report_whose_header_names_the_samples(read):
    content = read(DOSES[0], "MarkerID,AvgCountRef,AvgCountSnp,Chrom,ChromPos,a,b,c", DOSES[3])
    assert (content.header.samples, content.text) == (("a", "b", "c"), "chr01:1200::=0,1,2")


def test_dartag_snp_reports(read):
    header = "MarkerName,AlleleSequence,Variant,CallRate,a,b,c"
    one_row = read(header, "chr1_50,ACG,-:A>G,1,0,1,2", "chr1_70,ACG,-:A>AT,1,0,1,2")
    two_rows = read(header, "chr1_50,ACG,,1,1,0,1", "chr1_50,GCG,-:A>G,1,0,1,1")
    assert one_row.text == two_rows.text == "chr1:50:A:G=0,2,1"
    assert one_row.tally.warnings == {dart.NO_SNP: 1}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["AlleleID,CloneID,AlleleSequence,a,b", "chr01_12|Ref,chr01_12,TTG,2,0"], "read counts, not calls"),
        (["MarkerName,AlleleSequence,Variant,a", "m,AC,,328", "m,GC,-:A>G,149"], "read counts, not calls"),
        ([*DOSES, "mk3,1,1,chr02,9,4,3,0"], "not a diploid's dose"),
    ],
)
def test_counts_and_polyploid_doses_are_refused(read, lines, cause):
    with pytest.raises(InputError, match=cause):
        read(*lines)


def test_a_plain_table_of_marker_ids_is_no_dart_report():
    assert dart_header.header_index([b"MarkerID,Chrom,ChromPos,K1,K2", b"m1,1,5,0,2"]) is None
