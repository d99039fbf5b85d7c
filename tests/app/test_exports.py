"""Exports, read back by Ceara and by the programs that they are for."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from ceara.exports import export, write_frame
from ceara.genome.errors import InputError
from tests.genotype_files import read_file
from tests.support import open_study, write_vcf

VCF = """##fileformat=VCFv4.2
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT =1+1 007 c d e
1 5 m A G . . DR2=0.7 GT:DS 0|1:0.9 1|0:1 0|0:0.0125 1|1:2 ./.:.
1 9 . A C,TT . . . GT 1/2 0|1 0/0 2/2 ./.
2 2000000000 n C T . . AR2=0.5;DR2=0.25 GT 0/1 0/0 1/1 0/0 0/1
""".replace(" ", "\t")


def run(*command):
    return subprocess.run([str(part) for part in command], check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def study(tmp_path_factory, local):
    folder = tmp_path_factory.mktemp("exports")
    (folder / "x.vcf").write_text(VCF)
    study = open_study(folder, local, genotypes={"gbs": "x.vcf"})
    study.run("quality")
    return study


@pytest.mark.parametrize("name", ["out.vcf", "out.vcf.gz"])
def test_a_vcf_keeps_dosages_phase_and_quality(study, tmp_path, program, name):
    [path] = export(study, "dosages", tmp_path / name)
    before, after = read_file(study.folder / "x.vcf"), read_file(path)
    assert (after.text, after.header.samples) == (before.text, before.header.samples)
    assert np.array_equal(after.matrix("haplotypes"), before.matrix("haplotypes"))
    lines = run(program("bcftools"), "query", "-f", r"%POS %AR2 %DR2[ %GT]\n", path).splitlines()
    assert lines[::3] == ["5 . 0.7 0|1 1|0 0|0 1|1 ./.", "2000000000 0.5 0.25 0/1 0/0 1/1 0/0 0/1"]


def test_plink_reads_the_hard_calls(study, tmp_path, program):
    paths = export(study, "gbs", tmp_path / "out.bed")
    options = ["--keep-allele-order", "--recode", "A-transpose", "--memory", 256, "--threads", 1]
    run(program("plink1.9"), "--bfile", tmp_path / "out", *options, "--out", tmp_path / "peer")
    seen, original = pd.read_csv(tmp_path / "peer.traw", sep="\t"), read_file(study.folder / "x.vcf")
    assert list(seen["COUNTED"]) == ["G", "C", "TT", "T"]
    assert np.array_equal(seen.iloc[:, 6:].fillna(-1), original.matrix("calls"))
    assert read_file(tmp_path / "peer.traw").text == read_file(paths[0]).text


def test_markers_without_letters_are_given_none(tmp_path, local):
    (tmp_path / "x.tsv").write_text("Marker\ta\tb\nS1_5\t0\t2\nS1_9\t1\tNA\n")
    study = open_study(tmp_path, local, genotypes="x.tsv")
    study.run("quality")
    bed = export(study, "dosages", tmp_path / "x", "plink")[0]
    assert read_file(bed).text == "1:5::2=0,2;1:9::2=1,NA"  # The counted allele is numbered 2.
    assert (
        read_file(export(study, "dosages", tmp_path / "x.vcf")[0]).text
        == "1:5:N:<UNKNOWN>=0,2;1:9:N:<UNKNOWN>=1,NA"
    )


def test_every_table_in_every_format(study, tmp_path):
    readers = {"csv": pd.read_csv, "tsv.gz": pd.read_table, "xlsx": pd.read_excel, "parquet": pd.read_parquet}
    for name in study.tables():
        expected = study.table(name)
        numbers = np.flatnonzero([pd.api.types.is_numeric_dtype(kind) for kind in expected.dtypes])
        for ending, read in readers.items():
            found = read(export(study, name, tmp_path / f"{name}.{ending}")[0])
            assert found.shape == expected.shape
            np.testing.assert_allclose(
                *(x.iloc[:, numbers].astype(float) for x in (found, expected)), rtol=1e-6
            )


def test_csv_goes_to_standard_output_without_a_formula(study, capsysbinary):
    assert export(study, "dosages") == []
    assert capsysbinary.readouterr().out.splitlines()[:2] == [
        b"chrom,pos,ref,alt,'=1+1,007,c,d,e",
        b"1,5,A,G,0.9,1,0.0125,2,",
    ]


def test_plink_reads_the_kinship_as_gcta_files(tmp_path, local, program):
    calls = np.random.default_rng(1).integers(0, 3, (200, 12))
    calls[:, 5] = calls[:, 2]
    study = open_study(tmp_path, local, genotypes=str(write_vcf(tmp_path / "x.vcf", calls)))
    study.run("kinship")
    values, counts, _ = export(study, "kinships", tmp_path / "k", "grm")
    p = calls.mean(axis=1, keepdims=True) / 2
    expected = (calls - 2 * p).T @ (calls - 2 * p) / (2 * p * (1 - p)).sum()
    np.testing.assert_allclose(np.fromfile(values, "<f4"), expected[np.tril_indices(12)], atol=1e-5)
    assert np.fromfile(counts, "<f4").tolist() == [200] * 78
    run(
        program("plink1.9"),
        "--grm-bin",
        tmp_path / "k",
        "--rel-cutoff",
        0.5,
        "--memory",
        256,
        "--out",
        tmp_path / "peer",
    )
    kept = set((tmp_path / "peer.grm.id").read_text().split())
    assert len(kept) == 11 and len(kept & {"S002", "S005"}) == 1


@pytest.mark.parametrize(
    "table, path, format, cause",
    [
        ("dosage", None, None, "Did you mean dosages"),
        ("blups", "out.csv", None, "has no table blups"),
        ("batches", "out.vcf", None, "Only genotypes"),
        ("batches", "out", "grm", "Only the table kinships"),
        ("batches", "out.nwk", None, "Only the table tree_newick"),
        ("batches", None, "xlsx", "Name a file"),
        ("batches", "out.xls", None, "shows no format"),
        ("batches", "out", "json", "no format 'json'"),
        ("batches", ".", "csv", "is a folder"),
    ],
)
def test_refusals_leave_no_file(study, tmp_path, table, path, format, cause):
    with pytest.raises(InputError, match=cause):
        export(study, table, path and tmp_path / path, format)
    assert not list(tmp_path.iterdir())


def test_a_frame_is_written_by_its_ending(tmp_path):
    write_frame(pd.DataFrame({"marker": ["@x", None], "pos": [1, 2]}, index=[4, 5]), tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == "marker\tpos\n'@x\t1\n\t2\n"
