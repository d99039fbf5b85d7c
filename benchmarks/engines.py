"""A real study from an empty lake to its report, on the local engine and on Spark, each as one process."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.harness import CEARA, Bench, Measure, Result, against, agree, medians
from ceara import Study

_COMPARED = {"introgression": "proportion", "ancestry_proportions": "proportion", "kinship_markers": "scale"}


def run(bench: Bench) -> Iterator[Result]:
    if (study := data.real_file("studies/nrcri.yaml")) is None:
        return
    lakes = {engine: bench.folder / "studies" / engine / "lake" for engine in ("local", "spark")}

    def whole_run(engine: str) -> Measure:
        bench.study_file(engine)
        return bench.command([*CEARA, "run", study, "--lake", lakes[engine], "--engine", engine])

    local, spark = medians(bench.sized(1, 5), *(partial(whole_run, engine) for engine in lakes))
    tables = [
        np.concatenate([Study.open(study, lake).table(name)[column] for name, column in _COMPARED.items()])
        for lake in lakes.values()
    ]
    same = agree(
        np.allclose(tables[0], tables[1], equal_nan=True), "the same donor shares and kinship scales"
    )
    work = "The real NRCRI study (395 x 61,045) to its report, empty lake"
    yield Result(work, spark, "", f"{spark.seconds:.0f} s", "at most 60 s", spark.seconds <= 60)
    yield against("That study with `--engine local`", local, "on Spark", spark, 0.6, same)
