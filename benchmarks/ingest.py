"""Ingest beside ``plink2 --vcf``."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import data
from benchmarks.harness import CEARA, Bench, Measure, Result, against, agree
from ceara import Study


def plink_import(bench: Bench, vcf: Path, *flags: str) -> tuple[Measure, Path]:
    """``plink2 --vcf`` with no other command, which only converts. Returns its files' prefix too."""
    prefix = bench.folder / "plink"
    return bench.command(
        [bench.program("plink2"), "--vcf", vcf, *flags, "--threads", bench.cores, "--out", prefix]
    ), prefix


def _same_counts(bench: Bench, study: Study, prefix: Path) -> str:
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


def _warm(bench: Bench, sites: int, fields: str) -> Result:
    vcf = data.wgs(bench, sites, fields)
    bench.study("ingest", genotypes=str(vcf)).run("ingest")
    study = bench.study("ingest", genotypes=str(vcf))
    ours = bench.call(lambda: study.run("ingest"))
    theirs, prefix = plink_import(bench, vcf)
    work = f"Ingest, {sites:,} x 238, {fields}, Spark warm"
    return against(work, ours, "`plink2 --vcf`", theirs, 1.0, _same_counts(bench, study, prefix))


def run(bench: Bench) -> Iterator[Result]:
    sites = data.design(bench).wgs_sites
    vcf = data.wgs(bench, sites)
    path = bench.study_file("ingest", genotypes=str(vcf))
    ours = bench.command([*CEARA, "run", path, "ingest"])
    theirs, prefix = plink_import(bench, vcf)
    stored, peer = (
        data.size_of(path.parent / "lake/genotypes"),
        data.size_of(*map(prefix.with_suffix, (".pgen", ".pvar"))),
    )
    check = _same_counts(bench, Study.open(path), prefix)
    yield against(f"Ingest, {sites:,} x 238, GT, whole process", ours, "`plink2 --vcf`", theirs, 0.9, check)
    figure = f"{stored / peer:.2f} x its size"
    yield Result(
        "Stored size of that panel",
        f"{stored / 1e6:,.0f} MB",
        f"pgen + pvar: {peer / 1e6:,.0f} MB",
        figure,
        "at most 1 x",
        stored <= peer,
    )
    yield _warm(bench, bench.sized(200_000, 2_000_000), "GT")
    yield _warm(bench, bench.sized(50_000, 1_000_000), "GT:AD:DP:GQ:PL")
