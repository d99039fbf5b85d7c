"""BCF and PLINK bed, against the programs that write them."""

import subprocess

import numpy as np
import pytest

from ceara.genome.errors import InputError
from tests.genotype_files import BCF_RECORDS, bcf_bytes, read_file
from tests.support import write_vcf


def run(*command):
    subprocess.run([str(part) for part in command], check=True, capture_output=True)


def test_a_bcf_built_from_the_specification(tmp_path):
    (tmp_path / "x").write_bytes(bcf_bytes(BCF_RECORDS))
    content = read_file(tmp_path / "x")
    assert content.text == f"1:5:A:G=1,2,NA;1:9:A:C=1,0,NA;1:9:A:{'T' * 20}=1,2,NA;2:7:C:T=0.05,1.2,2"
    assert content.header.chromosome_lengths == {"1": 900}
    [block] = content.blocks
    assert block.haplotypes()[0, 0].tolist() == [0, 1]
    np.testing.assert_allclose(block.measure("dosage_r2"), [np.nan, np.nan, np.nan, 0.7])
    np.testing.assert_allclose(block.measure("mean_depth"), [np.nan, 102, 102, np.nan])


@pytest.mark.parametrize(
    "data, cause",
    [
        (bcf_bytes(BCF_RECORDS)[:-3], "3: the file is truncated"),
        (bcf_bytes(BCF_RECORDS)[:60], "truncated in its header"),
        (bcf_bytes([(7, *BCF_RECORDS[0][1:])]), "contig is not in the header"),
        (bcf_bytes([(*BCF_RECORDS[0][:4], [b"\x11\x02\x31" + b"\2" * 6])]), "damaged"),
        (bcf_bytes([(*BCF_RECORDS[0][:4], [b"\x11\x02\x31" + b"\2" * 9])]), "ploidy 3 in sample a at 1:5"),
        (bcf_bytes([]) + b"\xff" * 40, "longer than the limit"),
    ],
    ids=range(6),
)
def test_bcf_refusals(tmp_path, data, cause):
    (tmp_path / "x").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_file(tmp_path / "x")


@pytest.mark.parametrize(
    "name",
    ["nrcri/unimputed/chr1_DCas20_5440.vcf.gz", "nrcri/chr7_DCas20_5510_WA_REFimputedAndFiltered.vcf.gz"],
)
def test_bcftools_output_reads_as_its_vcf(tmp_path, shared, program, name):
    vcf, bcftools = shared / "data" / name, program("bcftools")
    (tmp_path / "contigs").write_text("##contig=<ID=7>\n##contig=<ID=1>\n")
    run(bcftools, "annotate", "-h", tmp_path / "contigs", "-Ob1", "-o", tmp_path / "x", vcf)
    from_text, from_binary = (read_file(path, min_depth=3) for path in (vcf, tmp_path / "x"))
    assert (from_binary.sites, from_binary.header.samples) == (from_text.sites, from_text.header.samples)
    for kind in ("dosages", "calls", "phase"):
        np.testing.assert_array_equal(from_binary.matrix(kind), from_text.matrix(kind))
    assert from_binary.tally.notes == from_text.tally.notes


@pytest.mark.parametrize("samples", [1, 4, 7, 70])
def test_plink_files_read_as_their_vcf_in_any_splits(tmp_path, program, samples):
    calls = np.random.default_rng(samples).integers(-1, 3, (50, samples))
    vcf = write_vcf(tmp_path / "x.vcf", calls, chrom=["1"] * 20 + ["2"] * 30, alt=["G", "AT"] * 25)
    run(
        program("plink2"),
        "--vcf",
        vcf,
        "--make-bed",
        "--threads",
        1,
        "--memory",
        640,
        "--out",
        tmp_path / "x",
    )
    for split_size in (1 << 20, 16):
        content = read_file(tmp_path / "x.bed", split_size)
        assert (content.text, content.header.samples) == (read_file(vcf).text, read_file(vcf).header.samples)


@pytest.fixture
def plink(tmp_path):
    def read(bim, bed=b"\x38\x1b", fam="f a 0 0 0 -9\nf b 0 0 0 -9\nf c 0 0 0 -9\n"):
        (tmp_path / "x.bed").write_bytes(b"\x6c\x1b\x01" + bed)
        (tmp_path / "x.bim").write_text(bim)
        if fam:
            (tmp_path / "x.fam").write_text(fam)
        return read_file(tmp_path / "x.bed")

    return read


def test_plink_markers_without_alleles_or_places(plink):
    content = plink("1 a 0 5 G A\n1 b 0 3e+09 0 C\n0 c 0 0 A C\n", b"\x38\xff\xff")
    assert (content.text, content.tally.records) == ("1:5:A:G=2,1,0;1:3000000000:C:.=0,0,0", 3)
    assert [*content.tally.notes.values(), *content.tally.warnings.values()] == [1, 1]
    numbered = plink("1 a 0 5 2 1\n1 b 0 9 1 2\n")
    assert (numbered.text, numbered.header.has_alleles) == ("1:5::2=2,1,0;1:9::1=0,1,NA", False)


def test_plink_families_tell_repeated_names_apart(plink):
    content = plink("1 a 0 5 G A\n", b"\x00", "f 1 0 0 0 -9\ng 1 0 0 0 -9\n")
    assert content.header.samples == ("f_1", "g_1")


@pytest.mark.parametrize(
    "files, cause",
    [
        ({"bim": "1 a 0 5 G A\n"}, "lists another number"),
        ({"bim": "1 a 0 5 G A\n" * 3}, "lists another number"),
        ({"bim": "1 a 0 5 G A\n1 b c 0 9 G A\n"}, "x.bim, line 2"),
        ({"bim": "1 a 0 5 G A\n", "fam": None}, "x.fam is absent"),
        ({"bim": "1 a 0 5 G A\n", "bed": b"\0" * 3, "fam": "f a 0 0 0 -9\n" * 5}, "truncated"),
    ],
)
def test_plink_refusals(plink, files, cause):
    with pytest.raises(InputError, match=cause):
        plink(**files)
