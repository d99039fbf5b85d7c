"""Ingest beside ``plink2 --vcf``."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import data
from benchmarks.harness import CEARA, Bench, Measure, Result, against, agree, medians
from ceara import Study


def plink_import(bench: Bench, vcf: Path, *flags: str) -> Measure:
    """``plink2 --vcf`` with no other command, which only converts."""
    plink = [bench.program("plink2"), "--vcf", str(vcf), *flags]
    return bench.command([*plink, "--threads", bench.cores, "--out", bench.folder / "plink"])


def _same_counts(bench: Bench, study: Study) -> str:
    prefix = bench.folder / "plink"
    counts = ["--freq", "counts", "cols=altfreq,nobs", "--out", str(prefix)]
    bench.command([bench.program("plink2"), "--pfile", prefix, *counts])
    theirs = pd.read_csv(
        f"{prefix}.acount", sep="\t", usecols=["ALT_CTS", "OBS_CT"], engine="pyarrow"
    ).to_numpy()
    ours = (
        study.snapshot()
        .read_arrow("genotypes", ["source_order", "alt_count", "called"])
        .sort_by("source_order")
    )
    same = np.array_equal(np.stack([ours["alt_count"], 2 * ours["called"].to_numpy()], axis=1), theirs)
    return agree(same, "every allele count equal")


def _warm(bench: Bench, sites: int, fields: str, at_most: float) -> Result:
    vcf = data.wgs(bench, sites, fields)

    def ingest() -> Measure:
        study = bench.study("ingest", genotypes=str(vcf))
        return replace(bench.call(lambda: study.run("ingest")), value=study)

    ingest()
    ours, theirs = medians(bench.sized(1, 3), ingest, lambda: plink_import(bench, vcf))
    work = f"Ingest, {sites:,} x 238, {fields}, Spark warm"
    return against(work, ours, "`plink2 --vcf`", theirs, at_most, _same_counts(bench, ours.value))


def run(bench: Bench) -> Iterator[Result]:
    sites = data.design(bench).wgs_sites
    vcf = data.wgs(bench, sites)

    def ingest() -> Measure:
        path = bench.study_file("ingest", genotypes=str(vcf))
        return replace(bench.command([*CEARA, "run", path, "ingest"]), value=path)

    ours, theirs = medians(bench.sized(1, 3), ingest, lambda: plink_import(bench, vcf))
    stored = data.size_of(ours.value.parent / "lake/genotypes")
    peer = data.size_of(bench.folder / "plink.pgen", bench.folder / "plink.pvar")
    check = _same_counts(bench, Study.open(ours.value))
    yield against(f"Ingest, {sites:,} x 238, GT, whole process", ours, "`plink2 --vcf`", theirs, 0.6, check)
    figure = f"{stored / peer:.2f} x its size"
    yield Result(
        "Stored size of that panel",
        f"{stored / 1e6:,.0f} MB",
        f"pgen + pvar: {peer / 1e6:,.0f} MB",
        figure,
        "at most 1 x",
        stored <= peer,
    )
    yield _warm(bench, bench.sized(200_000, 2_000_000), "GT", 0.5)
    yield _warm(bench, bench.sized(50_000, 1_000_000), "GT:AD:DP:GQ:PL", 1)
