"""Two cores against one, pinned with ``taskset``, on the distributed stages."""

from __future__ import annotations

import os
from collections.abc import Iterator

from benchmarks import data
from benchmarks.harness import CEARA, Bench, Measure, Result, agree
from ceara import Study

_STAGES = ("ingest", "markers", "introgression", "kinship")


def run(bench: Bench) -> Iterator[Result]:
    folder, cores = data.breeding(bench), sorted(os.sched_getaffinity(0))
    panels = {"wgs": str(data.wgs(bench, data.design(bench).wgs_sites)), "gbs": str(folder / "gbs.vcf.gz")}
    seconds, counts = [], []
    for count in (1, 2):
        markers = {"discover_in": "wgs", "tag_threshold": 500}
        path = bench.study_file(
            "scaling", genotypes=panels, samples=str(folder / "samples.csv"), markers=markers
        )
        pinned = [bench.program("taskset"), "-c", ",".join(map(str, cores[:count]))]
        bench.command([*pinned, *CEARA, "run", path, "introgression", "kinship"])
        study = Study.open(path)
        seconds.append(
            {stage.stage: stage.seconds or 0 for stage in study.status().stages if stage.stage in _STAGES}
        )
        counts.append(study.table("markers")["kind"].value_counts().to_dict())
    one, two = (Measure(sum(own.values())) for own in seconds)
    each = ", ".join(f"{stage} {seconds[0][stage] / seconds[1][stage]:.2f}" for stage in _STAGES)
    yield Result(
        "The distributed stages of the whole study on two cores, Spark's start included",
        two,
        f"Ceara on one core: {one}",
        f"{one.seconds / two.seconds:.2f} x faster ({each})",
        "at least 1.7 x",
        one.seconds >= 1.7 * two.seconds,
        agree(counts[0] == counts[1], "the same markers and tags"),
    )
