"""Diversity and Fst against VCFtools, admixture against fastmixture, and the paper's PCA at its own size."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from benchmarks.data import real_file
from benchmarks.harness import Bench, Measure, Result, against, agree
from ceara.genome.packing import pack_calls
from ceara.models.simulation import Design, Simulation
from ceara.simulated_files import write_diagnostic_markers, write_panel, write_samples

if TYPE_CHECKING:
    from ceara import Study

_WINDOW = 100_000


def run(bench: Bench) -> Iterator[Result]:
    yield _diversity(bench)
    yield from _admixture(bench)
    yield _paper(bench)


def _only(**parts: Any) -> dict[str, Any]:
    return dict.fromkeys(["pca", "admixture", "relationships", "diversity", "ld"], False) | parts


def _time_stage(bench: Bench, study: Study) -> Measure:
    """The whole stage, writes included, on stored genotypes and a warm session."""
    study.run("population")
    return bench.call(lambda: study.run("population", force=True))


def _diversity(bench: Bench) -> Result:
    variants = bench.sized(30_000, 2_000_000)

    def make(folder: Path) -> None:
        panel = Simulation(replace(Design(), wgs_sites=variants, gbs_sites=1000)).wgs
        write_panel(panel, folder / "wgs.vcf.gz", threads=bench.cores)
        sheet = pd.DataFrame(
            {"sample": panel.samples, "population": np.resize(["a", "b"], len(panel.samples))}
        )
        sheet["population"] = np.sort(sheet["population"])
        sheet.to_csv(folder / "samples.csv", index=False)
        for name, rows in sheet.groupby("population"):
            rows["sample"].to_csv(folder / str(name), index=False, header=False)

    data = bench.made("diversity", make)
    study = bench.study(
        "diversity",
        genotypes=str(data / "wgs.vcf.gz"),
        samples=str(data / "samples.csv"),
        population=_only(diversity={"window": _WINDOW, "by_site": False}),
    )
    ours, vcftools = _time_stage(bench, study), [bench.program("vcftools"), "--gzvcf", "wgs.vcf.gz"]
    fst = ["--weir-fst-pop", "a", "--weir-fst-pop", "b", "--fst-window-size"]
    runs = [bench.command([*vcftools, *how, _WINDOW], data) for how in (["--window-pi"], ["--TajimaD"], fst)]
    windows = study.table("window_diversity").query("population == 'all'")
    answers = (
        (windows.query("segregating > 0")["pi"], "windowed.pi", "PI"),
        (windows["tajima_d"].dropna(), "Tajima.D", "TajimaD"),
        (study.table("window_fst")["weighted"], "windowed.weir.fst", "WEIGHTED_FST"),
    )
    for values, file, column in answers:
        printed = pd.read_csv(data / f"out.{file}", sep="\t")[column].dropna()
        agree(len(values) == len(printed) and np.allclose(values, printed, rtol=5.01e-6, atol=1e-12), file)
    theirs = Measure(sum(one.seconds for one in runs), max(one.peak_bytes for one in runs))
    work = f"Windowed pi, Tajima's D and Fst: {variants:,} stored variants x 238 samples (simulated)"
    return against(work, ours, "VCFtools, three runs", theirs, 1 / 15, "Every window, to six digits")


def _admixture(bench: Bench) -> Iterator[Result]:
    if (table := real_file("data/embrapa/dosage.tsv.gz")) is None:
        return
    calls = pd.read_csv(table, sep="\t", index_col=0).to_numpy(np.int8)[:: bench.sized(40, 1)]

    def make(folder: Path) -> None:
        codes = np.array([3, 2, 0], np.int8)[calls]  # PLINK's two bits for 0, 1 and 2 copies.
        (folder / "in.bed").write_bytes(b"\x6c\x1b\x01" + pack_calls(np.ascontiguousarray(codes)).tobytes())
        (folder / "in.bim").write_text("".join(f"1 m{i} 0 {i + 1} A C\n" for i in range(len(calls))))
        (folder / "in.fam").write_text("".join(f"s{i} s{i} 0 0 0 -9\n" for i in range(calls.shape[1])))

    data = bench.made("admixture", make)
    for k in bench.sized([3], [3, 6]):
        every_marker = {"k": k, "folds": 0, "maf": 0, "prune": False, "max_markers": "all"}
        study = bench.study(
            "admixture", genotypes=str(data / "in.bed"), population=_only(admixture=every_marker)
        )
        ours = _time_stage(bench, study)
        theirs = bench.command([bench.program("fastmixture"), "-b", "in", "-k", k, "-t", bench.cores], data)
        fit = study.table("admixture_fits").iloc[0]
        loglik = float(re.findall(r"Final log-likelihood: (\S+)", theirs.value)[0])
        holds = fit["markers"] == len(calls) and fit["loglik"] >= 1.0001 * loglik
        check = agree(holds, f"Log-likelihood {fit['loglik']:,.0f} against {loglik:,.0f}")
        work = f"Admixture at K = {k}: Embrapa's {calls.shape[1]} clones x {len(calls):,} markers"
        yield against(work, ours, "fastmixture", theirs, 1, check)


def _write_breeding_panel(simulation: Simulation, threads: int, folder: Path) -> None:
    write_panel(simulation.gbs, folder / "gbs.vcf.gz", threads=threads)
    write_samples(simulation, folder / "samples.csv", ["gbs"])
    write_diagnostic_markers(simulation, folder / "markers.tsv")


def _paper(bench: Bench) -> Result:
    design = bench.sized(replace(Design(), gbs_sites=3000).with_clones(200), Design())
    simulation = Simulation(replace(design, wgs_sites=design.gbs_sites))
    data = bench.made("population_paper", partial(_write_breeding_panel, simulation, bench.cores))
    study = bench.study(
        "population_paper",
        preset="wolfe2019",
        genotypes=str(data / "gbs.vcf.gz"),
        samples=str(data / "samples.csv"),
        markers={"file": str(data / "markers.tsv")},
    )
    ours = _time_stage(bench, study)
    check = agree(study.table("pca_variance")["marker_set"].nunique() == 3, "Three sets of components")
    work = f"The population stage under `wolfe2019`: {len(simulation.gbs.samples):,} clones x {design.gbs_sites:,} SNPs"
    return Result(
        f"{work} (simulated)", ours, "", f"{ours.seconds:.0f} s", "at most 120 s", ours.seconds <= 120, check
    )
