"""Donor segments: their speed at the paper's size, and the share of the genome that they miscall."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Result, agree
from benchmarks.known_segments import KnownSegments, copies_on_grid
from ceara.models.simulation import Design, Simulation
from ceara.simulated_files import write_diagnostic_markers, write_panel

# Bases between sites, share of sites that are fixed differences, and donor share.
CASES = (
    *((4000, divergence, share) for divergence in (0.05, 0.1, 0.17, 0.3) for share in (0.07, 0.15, 0.25)),
    *((spacing, 0.17, 0.07) for spacing in (1000, 16_000, 64_000)),
    (64_000, 0.17, 0.25),
)


def run(bench: Bench) -> Iterator[Result]:
    yield _speed(bench)
    for spacing, divergence, share in bench.sized(CASES[6:7], CASES):
        wrong = KnownSegments.simulate(spacing=spacing, divergence=divergence, donor_share=share).miscalled()
        limit = min(wrong["strict_windows"], 0.003 if spacing <= 4000 else 1)
        yield Result(
            f"Miscalled genome: a site in {spacing // 1000} kb, {divergence:.0%} fixed, {share:.0%} donor",
            f"{wrong['segments']:.2%}",
            f"Strict-only windows: {wrong['strict_windows']:.2%}; all markers: {wrong['windows']:.2%}",
            f"{wrong['segments']:.2%}",
            f"at most {limit:.2%}",
            wrong["segments"] <= limit,
            "against the simulated truth",
        )


def _speed(bench: Bench) -> Result:
    """The whole stage with Spark warm, on the paper's GBS panel: 38,000 of its sites are diagnostic."""
    clones, sites = bench.sized((300, 12_100), (2742, 121_000))
    design = replace(
        Design().with_clones(clones), gbs_sites=sites, divergence=0.175, donor_polymorphism=0.145
    )
    simulation = Simulation(design)

    def make(folder: Path) -> None:
        write_panel(simulation.gbs, folder / "gbs.vcf.gz", fields="GT:DS")
        write_diagnostic_markers(simulation, folder / "markers.tsv")

    folder = bench.made(f"ancestry_{clones}", make)
    study = bench.study(
        "ancestry",
        genotypes={"gbs": str(folder / "gbs.vcf.gz")},
        markers={"file": str(folder / "markers.tsv"), "tag_threshold": "none"},
    )
    study.run("blups", "introgression")
    measure = bench.call(lambda: study.run("ancestry"))

    names = simulation.gbs.sample_table()
    found, true = study.table("segments"), simulation.gbs.segments()
    found["clone"] = found["clone"].map({name: row for row, name in enumerate(names["sample"])})
    true["clone"] = true["clone"].map({name: row for row, name in enumerate(names["clone"])})
    grid = np.arange(1, design.chromosome_length, 50_000)
    wrong = np.mean(
        [
            np.not_equal(
                *(copies_on_grid(rows[rows["chrom"] == chrom], grid, clones) for rows in (found, true))
            )
            for chrom in design.chromosome_names
        ]
    )
    return Result(
        f"Segments for {clones:,} clones x {len(study.table('marker_reliability')):,} diagnostic markers",
        measure,
        "",
        f"{measure.seconds:.0f} s",
        "at most 60 s",
        measure.seconds <= 60,
        agree(
            float(wrong) < bench.sized(0.01, 0.003),
            f"{wrong:.2%} of the genome differs from the simulated truth",
        ),
    )
