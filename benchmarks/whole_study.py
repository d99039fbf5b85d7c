"""Wolfe's whole study at its real size, and a real study from an empty lake, each as one process."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from benchmarks import data
from benchmarks.harness import CEARA, Bench, Result, agree
from ceara import Study
from ceara.models.simulation import Simulation
from ceara.models.simulation.plots import HARVESTED


def run(bench: Bench) -> Iterator[Result]:
    if (real := data.real_data()) is not None:
        lake = bench.study_file("nrcri").parent / "lake"
        measure = bench.command([*CEARA, "run", real / "studies/nrcri.yaml", "--lake", lake])
        work = "The real NRCRI study (395 x 61,045) to its report, empty lake"
        yield Result(work, measure, "", f"{measure.seconds:.0f} s", "at most 60 s", measure.seconds <= 60)

    design, folder = data.design(bench), data.breeding(bench)
    simulation, logged = Simulation(design), {"transform": "log", "covariates": [HARVESTED]}
    path = bench.study_file(
        "whole",
        preset="wolfe2019",
        genotypes={"wgs": str(data.wgs(bench, design.wgs_sites)), "gbs": str(folder / "gbs.vcf.gz")},
        samples=str(folder / "samples.csv"),
        markers={"discover_in": "wgs"},
        regions={
            row.region: f"{row.chrom}:{row.start}-{row.end}" for row in simulation.regions().itertuples()
        },
        plots={"files": str(folder / "plots.csv")},
        traits={
            trait.name: {"column": trait.column, **(logged if trait.logged else {})}
            for trait in design.traits
        },
        map=str(folder / "map.tsv"),
        ancestry={"copying": False},
        prediction={"repeats": 1, "random_partitions": 0},
    )
    measure = bench.command([*CEARA, "run", path])
    study = Study.open(path)
    segments = simulation.gbs.segments()
    truth = ((segments["end"] - segments["start"] + 1) * segments["copies"]).groupby(segments["clone"]).sum()
    found = study.table("introgression", where={"region": "genome"}).set_index("clone")["proportion"]
    fit = np.corrcoef(found, truth.reindex(found.index, fill_value=0))[0, 1]
    whole = study.table("report_sections")["error"].isna().all()
    check = agree(fit > 0.95 and whole, f"donor proportions correlate {fit:.3f} with the truth")
    slowest = sorted((s for s in study.status().stages if s.seconds), key=lambda stage: -(stage.seconds or 0))
    stages = ", ".join(f"{stage.stage} {stage.seconds:.0f}" for stage in slowest if (stage.seconds or 0) >= 1)
    yield Result(
        "The whole study as `wolfe2019` runs it, with one repeat of cross-validation on the real partition",
        measure,
        "",
        f"{measure.seconds / 60:.1f} min. Seconds by stage: {stages}",
        "at most 60 min and 12 GB",
        measure.seconds <= 3600 and measure.peak_bytes <= 12e9,
        check,
    )
