"""One trait of a national programme, beside JanusX, which is on PyPI. Its command is ``jx``."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.harness import Bench, Result, against, agree
from benchmarks.large import TRAIT, in_process, seedlings_accuracy, sizes
from benchmarks.large_data import programme


def run(bench: Bench) -> Iterator[Result]:
    clones, markers, most_dense = sizes(bench)
    folder, out = programme(bench, clones, markers), bench.folder / "janusx"
    ours = in_process(bench, most_dense, "predict", folder)
    files: list[str | Path] = ["-bfile", folder / "calls", "-p", folder / "values.tsv", "-o", out]
    theirs = bench.command([bench.program("jx"), "gs", *files, "-BLUP", "-t", bench.cores])
    peer = pd.read_csv(out / f"calls.{TRAIT}.gebv.tsv", sep="\t", index_col=0)["BLUP"]
    own = pd.read_pickle(folder / "predictions.pkl")["gebv"]
    found, wanted = seedlings_accuracy(folder, own), seedlings_accuracy(folder, peer)
    check = agree(found > wanted - 0.005, f"seedlings' accuracy {found:.3f}, against {wanted:.3f}")
    work = f"One trait of {clones:,} x {markers:,}: variances, GEBVs and reliabilities, from the .bed file"
    yield against(work, ours, "`jx gs -BLUP`, without reliabilities", theirs, 0.7, check)
