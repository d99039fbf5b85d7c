"""A national programme's size: the whole study, and the large route beside the dense one.

The quick size lowers the number of clones at which the route changes.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import ceara
from benchmarks.harness import Bench, Breakdown, Measure, Result, agree, growth
from benchmarks.large_data import CYCLES, TRAITS, programme
from ceara.analyses import route

TRAIT = TRAITS[0]


def sizes(bench: Bench) -> tuple[int, int, int]:
    """The clones, the markers, and the most clones that take the dense route."""
    return bench.sized((1_000, 1_500, 500), (50_000, 60_000, route.MOST_DENSE_CLONES))


def in_process(bench: Bench, most_dense: int, *arguments: str | Path) -> Measure:
    return bench.command(
        [sys.executable, "-m", "benchmarks.large", most_dense, *arguments], Path(__file__).parents[1]
    )


def seedlings_accuracy(folder: Path, gebvs: pd.Series) -> float:
    truth = pd.read_csv(folder / "truth.csv", index_col="clone")
    return truth.loc[truth["cycle"] == CYCLES - 1, TRAIT].corr(gebvs)


def _whole_study(
    bench: Bench, clones: int, markers: int, most_dense: int
) -> tuple[Measure, ceara.Study, str]:
    folder = programme(bench, clones, markers)
    file = bench.study_file(
        f"programme-{clones}",
        genotypes=str(folder / "calls.bed"),
        pedigree=str(folder / "pedigree.csv"),
        plots=str(folder / "plots.csv"),
        traits=list(TRAITS),
        association={},
        prediction={},
        selection={"weights": dict.fromkeys(TRAITS, 1), "advance": 40, "crossing": {"crosses": 20}},
    )
    measure = in_process(bench, most_dense, "run", file, *bench.sized(["--engine", "local"], []))
    study = ceara.Study.open(file, engine="local")
    gebvs = study.table("predictions", where={"trait": TRAIT}).set_index("clone")["gebv"]
    accuracy = seedlings_accuracy(folder, gebvs)
    is_whole = all(len(study.table(name)) for name in ("rankings", "associations", "crosses", "validation"))
    return (
        measure,
        study,
        agree(
            is_whole and (accuracy > 0.2 or clones < 1_000),
            f"seedlings' GEBVs correlate {accuracy:.2f} with the truth",
        ),
    )


def _whole_studies(bench: Bench, clones: int, markers: int, most_dense: int) -> Iterator[Result | Breakdown]:
    whole, study, check = _whole_study(bench, clones, markers, most_dense)
    yield Result(
        f"{clones:,} clones x {markers:,} markers and {len(TRAITS)} traits, from a .bed file to the report",
        whole,
        "",
        f"{whole.seconds / 60:.1f} min, {whole.peak_bytes / 1e9:.1f} GB",
        "at most 45 min and 12 GB",
        whole.seconds <= 45 * 60 and whole.peak_bytes <= 12e9,
        check,
    )
    stages = [stage for stage in study.snapshot().stages if stage.seconds >= 1]
    yield Breakdown(
        "large_stages", ("Stage", "Seconds"), [(own.name, f"{own.seconds:,.0f}") for own in stages]
    )
    tenth, _, check = _whole_study(bench, clones // 10, markers, most_dense)
    yield growth(
        "The same against a tenth of the clones", whole, f"{clones // 10:,} clones", tenth, (15, 10), check
    )


def _both_routes(bench: Bench, clones: int, markers: int) -> Result:
    folder, measures, tables = programme(bench, clones, markers), [], []
    for most_dense in (clones, 1):
        measures.append(in_process(bench, most_dense, "compare", folder))
        tables.append([pd.read_pickle(folder / f"{name}.pkl") for name in ("predictions", "associations")])
    (dense, dense_scan), (large, large_scan) = tables
    gebvs, scans = (
        dense["gebv"].corr(large["gebv"]),
        dense_scan["minus_log10_p"].corr(large_scan["minus_log10_p"]),
    )
    apart = (dense["reliability"] - large["reliability"]).abs()
    return Result(
        f"The large route forced on {clones:,} x {markers:,}: one trait's plots to predictions and a scan",
        measures[1],
        f"the dense route: {measures[0]}",
        f"GEBVs correlate {gebvs:.5f}, -log10 p {scans:.4f}; reliabilities differ by {apart.mean():.4f}, "
        f"and at most {apart.max():.3f}",
        "above 0.999 and 0.99; within 0.02",
        gebvs > 0.999 and scans > 0.99 and apart.max() <= 0.02,
    )


def run(bench: Bench) -> Iterator[Result | Breakdown]:
    clones, markers, most_dense = sizes(bench)
    yield from _whole_studies(bench, clones, markers, most_dense)
    yield _both_routes(bench, bench.sized(clones, 8_000), markers)


def _work(most_dense: str, task: str, *arguments: str) -> None:
    """One measured process: the command line, a trait's given values to predictions, or its plots to a scan too."""
    route.MOST_DENSE_CLONES = int(most_dense)
    route.MOST_TESTED = min(route.MOST_TESTED, route.MOST_DENSE_CLONES // 4)
    route.MOST_TESTED_TO_JOIN = min(route.MOST_TESTED_TO_JOIN, route.MOST_DENSE_CLONES // 2)
    if task == "run":
        from ceara.cli import main

        sys.argv[1:] = [task, *arguments]
        return main()
    folder = Path(arguments[0])
    genotypes = ceara.read_genotypes(folder / "calls.bed")
    if task == "predict":
        values = pd.read_csv(folder / "values.tsv", sep="\t", index_col="clone")[TRAIT]
    else:
        values = ceara.clone_values(pd.read_csv(folder / "plots.csv"), traits=TRAIT)
        ceara.scan(genotypes, values)["associations"].set_index("marker").to_pickle(
            folder / "associations.pkl"
        )
    ceara.predict(genotypes, values).to_frame().set_index("clone").to_pickle(folder / "predictions.pkl")


if __name__ == "__main__":
    _work(*sys.argv[1:])
