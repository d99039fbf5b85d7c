"""From a VCF to diagnostic markers, beside PLINK's import and pruning; and the same at a tenth of the size."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import data
from benchmarks.harness import CEARA, Bench, Measure, Result, against, agree, growth
from benchmarks.ingest import plink_import
from ceara import Study


def _discover(bench: Bench, sites: int) -> tuple[Measure, Path]:
    """The panel is its own target, so every one of its variants is classed and written to ``markers`` too."""
    vcf = data.wgs(bench, sites)
    samples = str(vcf.parent / "samples.csv")
    path = bench.study_file(
        "markers", genotypes={"wgs": str(vcf)}, samples=samples, markers={"discover_in": "wgs"}
    )
    return bench.command([*CEARA, "run", path, "markers"]), path


def run(bench: Bench) -> Iterator[Result]:
    sites = data.design(bench).wgs_sites
    small, _ = _discover(bench, sites // 10)
    ours, path = _discover(bench, sites)
    imported, prefix = plink_import(bench, data.wgs(bench, sites), "--make-bed"), bench.folder / "plink"
    pruning = ["--bfile", str(prefix), "--indep-pairwise", "50", "10", "0.3", "--out", str(prefix)]
    pruned = bench.command([bench.program("plink1.9"), *pruning, "--threads", bench.cores])
    theirs = Measure(imported.seconds + pruned.seconds, max(imported.peak_bytes, pruned.peak_bytes))
    kept = Study.open(path).table("pruned_sites", columns=["pos"])["pos"]
    listed = pd.read_csv(f"{prefix}.prune.in", sep="_", header=None, engine="pyarrow")[1]
    check = agree(np.array_equal(kept, listed), f"the same {len(kept):,} pruned sites")
    work = f"VCF to diagnostic markers, {sites:,} x 238, whole process"
    yield against(work, ours, "PLINK 2's import to bed, and PLINK 1.9's pruning", theirs, 0.55, check)
    yield growth(
        "The same against a tenth of the variants", ours, f"Ceara at {sites // 10:,}", small, (11, 1.5)
    )
