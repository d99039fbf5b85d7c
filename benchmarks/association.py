"""Mixed-model scans against GEMMA's -lmm 1, on a simulated structured population.

Both programs start from stored genotypes and a ready kinship. Ceara's time is its whole association stage
on a warm session: the null fit, the scan, and its tables and thresholds. Like GEMMA, it looks for no loci.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from threadpoolctl import threadpool_info

from benchmarks.harness import Bench, Measure, Result, against, agree, medians
from ceara import Study
from ceara.analyses.kinships import Kinships

TRAITS = [f"trait{number}" for number in range(1, 10)]
_CHROMOSOMES, _FAMILIES = 18, 30


def _write_data(folder: Path, clones: int, markers: int) -> None:
    """PLINK files of 30 Balding-Nichols groups, and nine polygenic traits with two larger QTL each."""
    rng = np.random.default_rng(2019)
    family, genetic = np.arange(clones) % _FAMILIES, np.zeros((len(TRAITS), clones))
    effects = rng.normal(0, (2 / markers) ** 0.5, (len(TRAITS), markers))
    for row in effects:
        row[rng.choice(markers, 2)] = 20 / clones**0.5
    with open(folder / "panel.bed", "wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for rows in np.array_split(np.arange(markers), markers // 2000 + 1):
            ancestral = rng.uniform(0.15, 0.85, (len(rows), 1))
            frequency = rng.beta(9 * ancestral, 9 * (1 - ancestral), (len(rows), _FAMILIES))[:, family]
            calls = (rng.random((2, len(rows), clones), np.float32) < frequency).sum(axis=0)
            genetic += effects[:, rows] @ calls
            codes = np.pad(np.array([3, 2, 0], np.uint8)[calls], ((0, 0), (0, -clones % 4)))
            bed.write(
                (codes[:, ::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6).tobytes()
            )
    names = pd.Index([f"clone{number}" for number in range(clones)], name="clone")
    values = pd.DataFrame((genetic + rng.normal(size=genetic.shape)).T, names, TRAITS).round(6)
    values.to_csv(folder / "values.csv")
    (folder / "panel.fam").write_text(
        "".join(f"0 {name} 0 0 0 {value}\n" for name, value in values[TRAITS[0]].items())
    )
    each = -(-markers // _CHROMOSOMES)
    lines = (f"{1 + row // each}\tm{row}\t0\t{4500 * (1 + row % each)}\tG\tA\n" for row in range(markers))
    (folder / "panel.bim").write_text("".join(lines))


def _blas_settings(cores: int) -> dict[str, str]:
    """GEMMA gets every core, and NumPy's choice of kernels: an older OpenBLAS may not know a new processor."""
    kernels = [pool["architecture"] for pool in threadpool_info() if pool["internal_api"] == "openblas"]
    return {"OPENBLAS_NUM_THREADS": str(cores), **({"OPENBLAS_CORETYPE": kernels[0]} if kernels else {})}


def run(bench: Bench) -> Iterator[Result]:
    clones, markers = bench.sized((500, 6000), (2742, 120_990))
    data = bench.made("association", lambda folder: _write_data(folder, clones, markers))
    inputs = {"genotypes": str(data / "panel.bed"), "clone_values": str(data / "values.csv")}
    warm = bench.study("association", association={"traits": TRAITS[:1]}, **inputs)
    warm.run("association")
    np.savetxt(data / "kinship.txt", Kinships(warm.snapshot().read_arrow).load().matrix, "%.8g")

    def scan(model: str, traits: list[str]) -> Measure:
        settings = {"traits": traits, "scans": {model: {"model": model, "loci": False}}}
        file = warm.folder / "study.yaml"  # The same file, since a lake belongs to one.
        file.write_text(yaml.safe_dump({"association": settings, **inputs}))
        study = Study.open(file, spark=bench.spark)
        measure = bench.call(lambda: study.run("association", force=True))
        tests = study.snapshot().read("associations", ["marker", "minus_log10_p"], {"trait": TRAITS[0]})
        return replace(measure, value=tests.set_index("marker")["minus_log10_p"])

    scans = (
        partial(scan, "mlm", TRAITS[:1]),
        partial(scan, "mlm", TRAITS),
        partial(scan, "exact_mlm", TRAITS[:1]),
    )
    one, nine, exact = medians(bench.sized(1, 3), *scans)
    p3d, first_of_nine, exact_tests = one.value, nine.value, exact.value
    words = ["-bfile", "panel", "-k", "kinship.txt", "-lmm", "1", "-maf", "0", "-o", "gemma"]
    gemma = bench.command([bench.program("gemma"), *words], data, _blas_settings(bench.cores))
    theirs = -np.log10(pd.read_csv(data / "output/gemma.assoc.txt", sep="\t", index_col="rs")["p_wald"])

    size, peer = f"{clones:,} clones x {markers:,} SNPs", "gemma -lmm 1"
    close = agree(p3d.corr(theirs) > 0.99, "-log10 p correlates above 0.99")
    yield against(f"P3D scan, {size}", one, peer, gemma, 1 / 25, close)
    same = agree((exact_tests - theirs).abs().max(skipna=False) < 0.01, "every log10 p within 0.01")
    yield against(f"Exact scan, {size}", exact, peer, gemma, 1 / 3, same)
    alike = agree(
        (first_of_nine - p3d).abs().max(skipna=False) < 1e-3, "the first trait's log10 p within 0.001"
    )
    yield against(f"P3D scan of nine traits, {size}", nine, "Ceara, one trait", one, 2, alike)
