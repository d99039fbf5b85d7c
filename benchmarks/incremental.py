"""Ten times the clones: ingest and introgression from an empty lake, and then adding 250 to that lake."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from benchmarks import data
from benchmarks.harness import CEARA, Bench, Measure, Result, agree
from ceara import Study


def _grow(bench: Bench, first: Path, clones: int) -> tuple[Measure, Measure, Study]:
    """The time to fill the lake, and to add the new clones to it."""
    study = bench.study(f"clones-{clones}", **data.introgression_settings(bench, first, Path("new*.vcf.gz")))
    arrival = study.folder / "new.vcf.gz"
    arrival.symlink_to(first)  # A copy of a known file is skipped, and lets the pattern match.
    filling = bench.call(lambda: study.run("introgression"))
    (study.folder / "new2.vcf.gz").symlink_to(data.other_clones(bench, 250, "new"))
    adding = bench.call(lambda: study.run("introgression"))
    agree(len(study.table("introgression")) == clones + 250, "every clone has its proportion")
    return filling, adding, study


def run(bench: Bench) -> Iterator[Result]:
    clones = data.clones(bench)
    few, many = data.breeding(bench) / "gbs.vcf.gz", data.other_clones(bench, 10 * clones, "old")
    bench.study("warm", **data.introgression_settings(bench, data.other_clones(bench, 250, "new"))).run(
        "introgression"
    )
    (fill, add, small), (fill_many, add_many, large) = (
        _grow(bench, few, clones),
        _grow(bench, many, 10 * clones),
    )
    added = [study.table("introgression").tail(250).reset_index(drop=True) for study in (small, large)]
    check = agree(added[0].equals(added[1]), "the new clones' rows are equal in both lakes")
    for work, ours, base, most, checked in (
        (f"Ingest and introgression of {10 * clones:,} clones, Spark warm", fill_many, fill, 11, ""),
        (f"Adding 250 clones to {10 * clones:,}, Spark warm", add_many, add, 1.5, check),
    ):
        ratio = ours.seconds / base.seconds
        yield Result(
            work,
            ours,
            f"Ceara at {clones:,}: {base}",
            f"{ratio:.2f} x the time",
            f"at most {most} x",
            ratio <= most,
            checked,
        )
    idle = bench.command([*CEARA, "run", large.folder / "study.yaml", "introgression", "--json"])
    check = agree("up_to_date" in idle.value, "nothing ran")
    yield Result(
        "A run with nothing new on that lake, whole process",
        idle,
        "",
        f"{idle.seconds:.1f} s",
        "at most 3 s",
        idle.seconds <= 3,
        check,
    )
