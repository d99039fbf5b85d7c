"""Write the study in format_1.tar.xz: run this in an empty folder, with commit 9efbbd9 installed.

    python write_lake.py && tar -cJf format_1.tar.xz *.csv *.yaml data lake

Its first batch is archived between its two runs. `rows.csv` has each table's rows, as that commit read them.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from ceara import Study
from tests.inline_spark import InlineSpark
from tests.support import linked_calls, write_vcf

CALLS = linked_calls(np.random.default_rng(0), 40, 30, 0.05)
CLONES = [f"C{k}" for k in range(30)]
STUDY = """\
genotypes: {gbs: {files: "data/*.vcf", withdrawn_samples: [C11]}}
markers: {file: markers.csv}
plots: plots.csv
traits: [DM]
prediction: {repeats: 1}
"""


def deliver(name, first, last):
    write_vcf(Path("data", name), CALLS[:, first:last], CLONES[first:last])


if __name__ == "__main__":
    Path("data").mkdir()
    Path("study.yaml").write_text(STUDY)
    pd.DataFrame({"chrom": 1, "pos": range(100, 4001, 300), "donor_allele": "G"}).to_csv(
        "markers.csv", index=False
    )
    values = np.tile(CALLS.clip(0).sum(axis=0), 2) + np.random.default_rng(1).normal(size=60)
    pd.DataFrame({"clone": CLONES * 2, "rep": [1] * 30 + [2] * 30, "DM": values}).to_csv(
        "plots.csv", index=False
    )
    study = Study.open("study.yaml", spark=InlineSpark())
    deliver("b.vcf", 0, 12)
    study.run("ingest")
    Path("data/b.vcf").unlink()
    deliver("a.vcf", 12, 30)
    study.run("prediction", "ancestry")
    pd.Series({name: len(study.table(name)) for name in study.tables()}, name="rows").to_csv("rows.csv")
