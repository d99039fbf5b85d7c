"""Wolfe's whole study at its real size, as one process."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.harness import Bench, Breakdown, Result, agree
from benchmarks.stages import START, StageTime, timed_study
from ceara.models.simulation import Simulation
from ceara.models.simulation.plots import HARVESTED

_CLUSTER_CORES = 16


def run(bench: Bench) -> Iterator[Result | Breakdown]:
    simulation = Simulation(data.design(bench))
    measure, times, study = timed_study(bench, "whole", _settings(bench, simulation))
    segments = simulation.gbs.segments()
    truth = ((segments["end"] - segments["start"] + 1) * segments["copies"]).groupby(segments["clone"]).sum()
    found = study.table("introgression", where={"region": "genome"}).set_index("clone")["proportion"]
    fit = np.corrcoef(found, truth.reindex(found.index, fill_value=0))[0, 1]
    whole = study.table("report_sections")["error"].isna().all()
    yield Result(
        "The whole study as `wolfe2019` runs it, with one repeat of cross-validation on the real partition",
        measure,
        "",
        f"{measure.seconds / 60:.1f} min, {measure.peak_bytes / 1e9:.1f} GB",
        "at most 60 min and 12 GB",
        measure.seconds <= 3600 and measure.peak_bytes <= 12e9,
        agree(fit > 0.95 and whole, f"donor proportions correlate {fit:.3f} with the truth"),
    )
    yield _by_stage(times)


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
