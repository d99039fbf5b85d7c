"""The three kinships beside ``plink2 --make-rel``, and LD tagging beside the machine's matrix-product rate."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

from benchmarks import data
from benchmarks.harness import Bench, Measure, Result, against, agree
from ceara.analyses.kinships import Kinships
from ceara.execution.frames import collect
from ceara.genome.sites import Sites
from ceara.transforms.tagging import ld_with_markers


def _product_rate(size: int) -> float:
    """The best float32 operations a second of five square products, on every core."""
    left, right = np.random.default_rng(0).random((2, size, size), np.float32)
    out, seconds = np.empty_like(left), []
    for _ in range(5):
        started = time.perf_counter()
        np.matmul(left, right, out=out)
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)


def run(bench: Bench) -> Iterator[Result]:
    folder, prefix = data.breeding(bench), bench.folder / "plink"
    markers = {"file": str(folder / "markers.tsv"), "tag_threshold": "none"}
    study = bench.study("kinship", genotypes=str(folder / "gbs.vcf.gz"), markers=markers)
    study.run("kinship")
    ours = bench.call(lambda: study.run("kinship", force=True))
    plink = [bench.program("plink2"), "--threads", str(bench.cores), "--out", str(prefix)]
    bench.command([*plink, "--vcf", folder / "gbs.vcf.gz", "dosage=DS"])
    theirs = bench.command([*plink, "--pfile", prefix, "--make-rel", "cov", "meanimpute", "bin4", "square"])
    kinship, panel = Kinships(study.snapshot().read_arrow).load(), study.snapshot().clone_panel()
    variants, clones = panel.variant_estimate, len(panel.samples)
    peer = np.fromfile(f"{prefix}.rel.bin", np.float32).reshape(clones, clones) * variants / kinship.scale
    check = agree(np.abs(peer - kinship.matrix).max() < 1e-3, "the kinship of all markers within 0.001")
    work = f"Three kinships, {clones:,} x {variants:,}, Spark warm"
    yield against(work, ours, "one `plink2 --make-rel`", theirs, 0.4, check)

    diagnostic = Sites(study.table("diagnostic_markers"))
    rate = _product_rate(bench.sized(2048, 4096))
    tagging = bench.call(lambda: collect(ld_with_markers(panel, diagnostic)))
    used = np.vstack([block.dosages() for block in panel.only(diagnostic).blocks()])
    used = used[np.nanvar(used, axis=1) > 0]
    first = next(panel.without(diagnostic).blocks()).dosages()[:20]
    left, right = (
        np.nan_to_num(rows - np.nanmean(rows, axis=1, keepdims=True)).astype(float) for rows in (first, used)
    )
    expected = ((left @ right.T) ** 2 / np.maximum(np.outer((left**2).sum(1), (right**2).sum(1)), 1e-12)).sum(
        axis=1
    )
    check = agree(
        np.allclose(tagging.value["total_ld"][:20], expected, rtol=1e-4), "20 SNPs against dense r2"
    )
    dense = Measure(2 * len(tagging.value) * len(used) * clones / rate)
    work = f"LD tagging, {len(tagging.value):,} x {len(used):,} x {clones:,}"
    yield against(
        work, tagging, f"all its products at this machine's {rate / 1e9:,.0f} GFLOP/s", dense, 1, check
    )
