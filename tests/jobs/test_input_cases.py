"""Files as other programs really write them, from the study file to the table of dosages."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ceara.genome.errors import InputError
from tests.genotype_files import matrix_text
from tests.support import open_study

CASES = Path(__file__).parents[1] / "cases"
EXPECTED = list(csv.DictReader((CASES / "expected.tsv").read_text().splitlines(), delimiter="\t"))
CAUSES = {
    "bgzip_no_eof": ["truncated", "end-of-file block"],
    "allele_index_too_high": ["allele index 2", "1:540", "only one ALT"],
    "tetraploid": ["ploidy 4", "MIRU02", "1:310"],
    "sample_set_differs": ["MIRU02", "sample_set_differs.b.vcf"],
    "assembly_differs": ["different assemblies", "35000000", "43000000"],
}
WARNED = {"duplicate_samples", "ds_counts_ref", "duplicate_variant", "strand_ambiguous"}


def ingested(folder, spark, *files):
    study = open_study(folder, spark, genotypes={"panel": [str(file) for file in files]})
    study.run("quality")
    return study


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: case["slug"])
def test_each_case_gives_its_expected_outcome(tmp_path, local, case):
    files = sorted(CASES.glob(f"{case['slug']}.*"))
    if case["outcome"] == "refuses":
        with pytest.raises(InputError) as refusal:
            ingested(tmp_path, local, *files)
        assert all(cause in str(refusal.value).replace(",000", "000") for cause in CAUSES[case["slug"]])
        return
    study = ingested(tmp_path, local, *files)
    table = study.table("dosages")
    assert matrix_text(table.iloc[:, :4].to_numpy(), table.iloc[:, 4:].to_numpy(float)) == case["expected"]
    assert case["slug"] not in WARNED or (study.table("notes")["level"] == "warning").any()


def test_breedbase_dosages_agree_with_its_genotypes(tmp_path, local, shared):
    path = shared / "data/breedbase/BreedBaseGenotypesDownload.vcf"
    study = ingested(tmp_path, local, path)
    records = [line.split("\t") for line in path.read_text().splitlines() if not line.startswith("#")]
    written = {(fields[0], int(fields[1]), fields[4]): fields[9].split(":")[0] for fields in records}
    table = study.table("dosages")
    calls = [
        written[site].count("1") for site in table[["chrom", "pos", "alt"]].itertuples(index=False, name=None)
    ]
    assert study.table("genotype_files")["records"].sum() == len(table) == 61_239
    assert np.abs(table.iloc[:, 4] - calls).max() < 0.5


def test_the_embrapa_dosages_equal_the_file(tmp_path, local, shared):
    path = shared / "data/embrapa/dosage.tsv.gz"
    table = ingested(tmp_path, local, path).table("dosages")
    expected = pd.read_csv(path, sep="\t", index_col=0)
    assert expected.shape == (22_779, 415) == table.iloc[:, 4:].shape
    assert list(table.columns[4:]) == list(expected.columns)
    np.testing.assert_allclose(
        table.iloc[:, 4:], expected.loc["S" + table["chrom"] + "_" + table["pos"].astype(str)], atol=5e-5
    )


def test_the_maize_panel_keeps_every_record(tmp_path, local, shared):
    study = ingested(tmp_path, local, shared / "data/maize/mdp_genotype.hmp.txt")
    assert study.table("genotype_files")["records"].sum() == 3093
    assert len(study.panel().samples) == 281
    assert len({marker for block in study.panel().blocks() for marker in block.marker}) == 3093
