"""The crossing plan at a large programme's size: 20,100 crosses x 35,000 markers x 4 traits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, Result, agree
from ceara.models.simulation import Design, Simulation
from ceara.simulated_files import write_map, write_panel

_WEIGHTS = {"DM": 15.0, "RTWT": 20.0, "MCMDS": -10.0, "RTNO": 12.0}
_MINUTES = 5


def run(bench: Bench) -> Iterator[Result]:
    markers, clones, parents = bench.sized((3_500, 200, 64), (35_000, 1_000, 201))
    design = replace(Design(), gbs_sites=markers, wgs_sites=2 * markers).with_clones(clones)
    simulation = Simulation(design)
    data = bench.made(f"selection-{bench.size}", partial(_write, simulation))
    for kind in ("phased", "unphased"):
        study = bench.study(
            f"selection-{kind}",
            genotypes=str(data / f"{kind}.vcf.gz"),
            clone_values=str(data / "values.csv"),
            map=str(data / "map.tsv"),
            prediction={"folds": 0, "dominance": False},
            selection={"weights": _WEIGHTS, "crossing": {"candidates": parents}},
        )
        study.run("prediction", "ancestry")
        measure = bench.call(partial(study.run, "selection"))
        crosses = study.table("crosses")
        expected = _dense_variances(simulation, study.table("marker_effects"), crosses.iloc[::200])
        ratio = crosses["variance"].to_numpy()[::200] / expected
        if kind == "phased":
            check = agree(np.allclose(ratio, 1, atol=1e-4), "Every 200th variance equals the dense formula's")
        else:
            check = f"The variances average {ratio.mean():.2f} of those with the true phase"
        yield Result(
            f"Selection stage, {len(crosses):,} crosses x {markers:,} markers x 4 traits, {kind}, Spark warm",
            measure,
            "",
            f"{measure.seconds:.1f} s",
            f"at most {_MINUTES} minutes",
            measure.seconds <= 60 * _MINUTES,
            check,
        )


def _write(simulation: Simulation, folder: Path) -> None:
    write_panel(simulation.gbs, folder / "phased.vcf.gz", phased=True)
    write_panel(simulation.gbs, folder / "unphased.vcf.gz")
    write_map(simulation, folder / "map.tsv")
    rng, samples = np.random.default_rng(0), simulation.gbs.samples
    values = np.zeros((len(samples), len(_WEIGHTS)))
    for piece in simulation.gbs.all_calls():
        values += piece.alleles.clip(0).sum(axis=2).T @ rng.normal(size=(len(piece.pos), len(_WEIGHTS)))
    values = values / values.std(axis=0) + rng.normal(size=values.shape)
    pd.DataFrame(values, pd.Index(samples, name="clone"), list(_WEIGHTS)).to_csv(folder / "values.csv")


def _dense_variances(simulation: Simulation, effects: pd.DataFrame, crosses: pd.DataFrame) -> np.ndarray:
    """The quadratic form in the markers x markers matrix of linkage, as the textbooks write it."""
    of_index = (
        (effects["effect"] * effects["trait"].map(_WEIGHTS)).groupby([effects["chrom"], effects["pos"]]).sum()
    )
    sites = simulation.markers().join(of_index.rename("effect"), on=["chrom", "pos"]).fillna({"effect": 0})
    parents = pd.Index(simulation.gbs.samples).get_indexer([*crosses["female"], *crosses["male"]])
    alleles = np.concatenate([piece.alleles[:, parents] for piece in simulation.gbs.all_calls()])
    terms = (alleles[:, :, 0] - alleles[:, :, 1]).T * sites["effect"].to_numpy()
    gametes = np.zeros(len(parents))
    for rows in sites.groupby("chrom").indices.values():
        place = sites["cm"].to_numpy()[rows]
        linkage = np.exp(-np.abs(place[:, None] - place) / 50)
        gametes += ((terms[:, rows] @ linkage) * terms[:, rows]).sum(axis=1) / 4
    return gametes.reshape(2, -1).sum(axis=0)
