"""The annotation stage from a study file."""

import numpy as np
import pandas as pd
import pytest

from ceara import InputError
from tests.support import open_study, write_vcf

GENES = """Chromosome01 x gene 101 130 . + . ID=a.v6;Name=a
Chromosome01 x mRNA 101 130 . + . ID=a.1;Parent=a.v6
Chromosome01 x CDS 101 130 . + 0 Parent=a.1
Chromosome01 x gene 9001 9030 . - . ID=b.v6;Name=b;Note=kinase
"""


def study_in(folder, spark, **annotation):
    rng = np.random.default_rng(0)
    calls = rng.integers(0, 3, (4, 40))
    write_vcf(
        folder / "panel.vcf",
        calls,
        pos=[104, 106, 110, 5000],
        ref=["A", "G", "A", "C"],
        alt=["G", "A", "AC", "T"],
    )
    values = {"clone": [f"S{index:03}" for index in range(40)], "y": calls[3] + rng.normal(0, 0.3, 40)}
    pd.DataFrame(values).to_csv(folder / "values.csv", index=False)
    (folder / "genes.gff3").write_text(GENES.replace(" ", "\t"))
    (folder / "genome.fa").write_text(">chr1\n" + "A" * 10_000 + "\n")
    (folder / "other.fa").write_text(">NC_035161.1\nACGT\n")
    (folder / "about.csv").write_text("gene,description\na.1,synthase\n")
    (folder / "fpkm.csv").write_text("gene,leaf,root\na.v6,0.99,99.99\nunknown,1,1\n")
    (folder / "maize.csv").write_text("gene,leaf\nZm1,1\n")
    return open_study(
        folder,
        spark,
        genotypes="panel.vcf",
        clone_values="values.csv",
        association={"scans": {"plain": {"model": "simple"}}},
        annotation={"genes": "genes.gff3", "genome": "genome.fa", "flank": 100, **annotation},
    )


def test_from_a_peak_to_its_genes(local, tmp_path):
    study = study_in(tmp_path, local, descriptions="about.csv", expression="fpkm.csv")
    study.run("annotation")

    effects = study.table("variant_effects")
    assert effects["effect"].tolist() == ["nonsynonymous", "synonymous", "frameshift", "intergenic"]
    assert effects["protein_change"][:2].tolist() == ["K2E", "K2K"]
    assert study.table("effect_counts").groupby("type")["variants"].sum().to_dict() == {"indel": 1, "snp": 3}
    genes = study.table("candidate_genes")[["gene", "chrom", "distance", "lead_is", "description"]]
    assert genes.to_numpy().tolist() == [
        ["b", "1", 4001, "downstream", "kinase"],
        ["a", "1", 4870, "downstream", "synthase"],
    ]
    assert study.table("candidate_expression")["log10_fold"].tolist() == pytest.approx([-1, 1])
    notes = " ".join(study.table("notes")["text"])
    assert "is this the right assembly?" in notes and "Candidate genes have no row" in notes


@pytest.mark.parametrize(
    "annotation, message",
    [
        ({"genome": "other.fa"}, "other.fa has the chromosomes NC_035161.1, but the genotypes have 1"),
        ({"expression": "maize.csv"}, "maize.csv has the genes Zm1, but annotation.genes has a, b"),
    ],
)
def test_files_of_another_assembly_are_refused(local, tmp_path, annotation, message):
    with pytest.raises(InputError, match=message):
        study_in(tmp_path, local, **annotation).run("annotation")
