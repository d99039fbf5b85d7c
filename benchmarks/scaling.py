"""Two cores against one, pinned with ``taskset``, on the distributed stages."""

from __future__ import annotations

import os
from collections.abc import Iterator

from benchmarks import data
from benchmarks.harness import Bench, Measure, Result, agree
from benchmarks.stages import timed_study
from ceara.formats.files import fingerprint

_STAGES = ("ingest", "markers", "introgression", "kinship")


def run(bench: Bench) -> Iterator[Result]:
    folder, cores = data.breeding(bench), sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise SystemExit("This benchmark needs two cores.")
    panels = {"wgs": str(data.wgs(bench, data.design(bench).wgs_sites)), "gbs": str(folder / "gbs.vcf.gz")}
    settings = {
        "genotypes": panels,
        "samples": str(folder / "samples.csv"),
        "markers": {"discover_in": "wgs"},
    }
    wholes, seconds, kinds = [], [], []
    for count in (1, 2):
        for path in panels.values():
            fingerprint(path)  # So that both runs find the files in the page cache.
        pinned = [bench.program("taskset"), "-c", ",".join(map(str, cores[:count]))]
        whole, times, study = timed_study(bench, "scaling", settings, _STAGES, pinned)
        wholes.append(whole)
        seconds.append({stage: times[stage].seconds for stage in _STAGES})
        kinds.append(study.table("markers")["kind"].tolist())
    check = agree(kinds[0] == kinds[1], "the same markers and tags")
    for stage in _STAGES:
        yield _row(f"`{stage}`, Spark warm", Measure(seconds[0][stage]), Measure(seconds[1][stage]), check)
    yield _row("Those four stages, whole process", wholes[0], wholes[1], check)


def _row(work: str, one: Measure, two: Measure, check: str) -> Result:
    ratio = one.seconds / two.seconds
    peer = f"Ceara on one core: {one}"
    return Result(work, two, peer, f"{ratio:.2f} x faster", "at least 1.7 x", ratio >= 1.7, check)
