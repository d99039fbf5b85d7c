"""Wolfe's whole study at its real size, as one process, beside the last release."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.harness import CEARA, Bench, Breakdown, Result, against, agree
from benchmarks.release import COMMIT, release_command
from benchmarks.stages import START, StageTime, timed_study
from ceara import Study
from ceara.models.simulation import Simulation
from ceara.models.simulation.plots import HARVESTED

_CLUSTER_CORES = 16


def run(bench: Bench) -> Iterator[Result | Breakdown]:
    simulation = Simulation(data.design(bench))
    settings = _settings(bench, simulation)
    measure, times, study = timed_study(bench, "whole", settings)
    checks = [_donor_shares(simulation, study)]
    command, file = _release(bench), bench.study_file("release", **settings)
    released = bench.command([command, "run", file], file.parent)
    checks.append(_same_fits(study, Study.open(file, engine="local")))
    work = "The whole study as `wolfe2019` runs it, with one repeat of cross-validation on the real partition"
    yield against(work, measure, f"the release, {COMMIT[:7]}", released, 0.45, "; ".join(checks))
    yield _by_stage(times)

    repeats, partitions = bench.sized((2, 2), (10, 15))
    file = bench.study_file(
        "design", **settings | {"prediction": {"repeats": repeats, "random_partitions": partitions}}
    )
    full = bench.command([*CEARA, "run", file])
    work = f"The same with the paper's full design: {repeats} repeats and {partitions} random partitions"
    check = _whole_design(Study.open(file, engine="local"), study, repeats, partitions)
    yield against(work, full, "the release's single repeat", released, 4, check)


def _release(bench: Bench) -> Path:
    small = replace(bench, size="quick", folder=bench.folder.with_name("quick"))
    return release_command(
        bench, lambda: small.study_file("release", **_settings(small, Simulation(data.design(small))))
    )


def _donor_shares(simulation: Simulation, study: Study) -> str:
    segments = simulation.gbs.segments()
    truth = ((segments["end"] - segments["start"] + 1) * segments["copies"]).groupby(segments["clone"]).sum()
    found = study.table("introgression", where={"region": "genome"}).set_index("clone")["proportion"]
    fit = np.corrcoef(found, truth.reindex(found.index, fill_value=0))[0, 1]
    whole = study.table("report_sections")["error"].isna().all()
    return agree(fit > 0.95 and whole, f"donor proportions correlate {fit:.3f} with the truth")


def _same_fits(study: Study, released: Study) -> str:
    """The models across trials are not compared, since the release's preset curates and blocks them otherwise."""

    def agrees(table: str, key: list[str], column: str, tolerance: float) -> bool:
        both = study.table(table).merge(released.table(table), "outer", key)
        return np.allclose(both[f"{column}_x"], both[f"{column}_y"], 0, tolerance, equal_nan=True)

    is_same = (
        agrees("trial_fits", ["program", "trait", "trial", "model"], "loglik", 1e-3)
        and agrees("ldak_weights", ["chrom", "pos"], "weight", 1e-6)
        and study.table("markers")["kind"].equals(released.table("markers")["kind"])
    )
    return agree(is_same, "the release's tags, LDAK weights and log-likelihoods of each trial's models")


def _whole_design(full: Study, single: Study, repeats: int, partitions: int) -> str:
    key = ["program", "trait", "model", "repeat", "fold"]
    first, random = (
        single.table("accuracy").merge(full.table("accuracy"), on=key),
        full.table("random_accuracy"),
    )
    # Each partition has two of the three models.
    is_whole = 3 * len(random) == 2 * repeats * partitions * len(first)
    # A fold without genetic variance has no accuracy, but no fit may fail.
    is_whole &= random["reason"].dropna().str.endswith("all equal").all()
    is_same = np.allclose(first["accuracy_x"], first["accuracy_y"], atol=1e-3, equal_nan=True)
    return agree(
        is_whole and is_same, f"{len(random):,} fits of random partitions; the first repeat is the single one"
    )


def _settings(bench: Bench, simulation: Simulation) -> dict[str, Any]:
    design, folder = data.design(bench), data.breeding(bench)
    logged = {"transform": "log", "covariates": [HARVESTED]}
    return {
        "preset": "wolfe2019",
        "genotypes": {"wgs": str(data.wgs(bench, design.wgs_sites)), "gbs": str(folder / "gbs.vcf.gz")},
        "samples": str(folder / "samples.csv"),
        "markers": {"discover_in": "wgs"},
        "regions": {
            row.region: f"{row.chrom}:{row.start}-{row.end}" for row in simulation.regions().itertuples()
        },
        "plots": {"files": str(folder / "plots.csv")},
        "traits": {
            trait.name: {"column": trait.column, **(logged if trait.logged else {})}
            for trait in design.traits
        },
        "map": str(folder / "map.tsv"),
        "ancestry": {"copying": False},
        "prediction": {"repeats": 1, "random_partitions": 0},
    }


def _by_stage(times: Mapping[str, StageTime]) -> Breakdown:
    rows = {
        stage if stage == START else f"`{stage}`": (
            own.seconds,
            own.seconds - own.in_jobs,
            own.on_cores(_CLUSTER_CORES),
        )
        for stage, own in times.items()
    }
    shown = {stage: row for stage, row in rows.items() if row[0] >= 1}
    shown["All"] = np.sum(list(rows.values()), axis=0).tolist()
    header = ("Stage", "Seconds", "Of which on the driver alone", f"Estimate for {_CLUSTER_CORES} cores")
    return Breakdown("stages", header, [(stage, *(f"{s:,.0f}" for s in row)) for stage, row in shown.items()])
