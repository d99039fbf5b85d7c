"""The tables of diversity, Fst and sweeps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from ceara.analyses.population.cohort import Cohort, Label
from ceara.conf.sections.population import DiversitySettings, SweepSettings
from ceara.execution.frames import collect
from ceara.execution.machine import require_memory
from ceara.jobs.runtime.context import Context
from ceara.models.population import diversity as model
from ceara.models.population.sweeps import diversity_loss, swept_regions
from ceara.store.panel import Panel
from ceara.transforms.population.diversity import Stretches, add_pieces, diversity_pieces, site_diversity

_AUTO_SITE_ROWS = 1_000_000
_BYTES_A_SUM = 64  # A window's sum is held as a piece, as a total, and in the tables made of it.


def _scan(
    panel: Panel, sets: Sequence[np.ndarray], pairs: np.ndarray, window: int, step: int, window_pairs: bool
) -> tuple[Stretches, Stretches] | None:
    most = min(sum(panel.chromosome_lengths.values()), panel.variant_estimate * window) / step
    sums = len(sets) * len(model.SET_SUMS) + window_pairs * len(pairs) * len(model.PAIR_SUMS)
    require_memory(
        most * sums * _BYTES_A_SUM, f"Diversity in up to {most:,.0f} windows", "a longer window or step"
    )
    pieces = collect(diversity_pieces(panel, sets, pairs, window, step, window_pairs))
    return add_pieces(pieces) if len(pieces) else None


def _spans(windows: Stretches, window: int) -> dict[str, np.ndarray]:
    return {"chrom": windows.chrom, "start": windows.start, "end": windows.start + window - 1}


def run(context: Context, cohort: Cohort, settings: DiversitySettings) -> None:
    panel = replace(cohort.panel, filters=()) if settings.unfiltered else cohort.panel
    sets = cohort.compared()
    labels = list(sets)
    pairs = [(a, b) for a, b in combinations(range(len(labels)), 2) if labels[a][0] == labels[b][0]]
    window_pairs = len(pairs) <= settings.max_window_pairs
    step = settings.step or settings.window
    found = _scan(panel, list(sets.values()), np.array(pairs), settings.window, step, window_pairs)
    if found is None:
        context.warn("No site is left, so there is no diversity to describe.")
        return
    windows, chromosomes = found
    _write_diversity(context, sets, windows, chromosomes, settings.window)
    overall, along = [], []
    genome = chromosomes.total("genome")
    for number, (a, b) in enumerate(pairs):
        names = {"population_a": labels[a][1], "population_b": labels[b][1], "grouping": labels[a][0]}
        overall.append(names | {key: x[0] for key, x in model.fst_statistics(genome.of_pair(number)).items()})
        if window_pairs:
            rows = pd.DataFrame(
                names | _spans(windows, settings.window) | model.fst_statistics(windows.of_pair(number))
            )
            along.append(rows[rows["sites"] > 0])
    context.write("fst", pd.DataFrame(overall))
    context.write("window_fst", pd.concat(along) if along else pd.DataFrame())
    if not window_pairs:
        context.note(
            f"Fst is not given in windows: {len(pairs):,} pairs exceed population.diversity.max_window_pairs."
        )
    few_rows = panel.variant_estimate * len(sets) <= _AUTO_SITE_ROWS
    if settings.by_site is True or (settings.by_site and few_rows):
        context.write("site_diversity", site_diversity(panel, sets))
    elif settings.by_site:
        context.note(
            "site_diversity would be large, so it is left out. population.diversity.by_site: true writes it."
        )


def _write_diversity(
    context: Context,
    sets: Mapping[Label, np.ndarray],
    windows: Stretches,
    chromosomes: Stretches,
    window: int,
) -> None:
    along, overall = [], []
    for number, ((grouping, name), columns) in enumerate(sets.items()):
        names, sums = {"grouping": grouping, "population": name}, windows.of_set(number)
        statistics = model.diversity_statistics(sums, len(columns), np.array(window))
        rows = pd.DataFrame(names | _spans(windows, window) | statistics)
        along.append(rows[(sums["sites"] > 0) | (sums["tajima_sites"] > 0)])
        starts = rows[rows["sites"] > 0].groupby("chrom")["start"]
        lengths = (
            starts.agg(model.bases_covered, window)
            .reindex(chromosomes.chrom, fill_value=0)
            .to_numpy(np.int64)
        )
        for stretches, length in (
            (chromosomes.total("genome"), lengths.sum(keepdims=True)),
            (chromosomes, lengths),
        ):
            sums = stretches.of_set(number)
            missing = 1 - model.ratio(sums["called"], sums["sites"] * len(columns))
            about = {
                "chrom": stretches.chrom,
                "clones": len(columns),
                "length": length,
                "missing_rate": missing,
            }
            overall.append(
                pd.DataFrame(names | about | model.diversity_statistics(sums, len(columns), length))
            )
    context.write("window_diversity", pd.concat(along))
    context.write("diversity", pd.concat(overall))


def run_sweeps(context: Context, cohort: Cohort, contrasts: Mapping[str, SweepSettings]) -> None:
    scanned, regions = [], []
    for name, contrast in contrasts.items():
        key = f"population.sweeps.{name}"
        selected, reference = (
            cohort.find(getattr(contrast, role), f"{key}.{role}") for role in ("selected", "reference")
        )
        if selected is None or reference is None:
            continue
        if shared := len(np.intersect1d(selected, reference)):
            context.warn(f"{key}: {shared:,} clones are in both sets, which hides differences.", count=shared)
        sets, step = (
            [selected, reference, np.union1d(selected, reference)],
            contrast.step or contrast.window // 5,
        )
        if (found := _scan(cohort.panel, sets, np.array([0, 1]), contrast.window, step, True)) is None:
            continue
        windows = found[0]
        rows = pd.DataFrame({"sweep": name, **_spans(windows, contrast.window)})
        rows["markers"] = windows.of_set(2)["segregating"].round().astype(np.int64)
        for number, role in enumerate(("selected", "reference")):
            own = model.diversity_statistics(
                windows.of_set(number), len(sets[number]), np.array(contrast.window)
            )
            rows[f"pi_{role}"], rows[f"tajima_d_{role}"] = own["site_pi"], own["tajima_d"]
        rows["fst"] = model.fst_statistics(windows.of_pair(0))["weighted"]
        rows = rows[rows["markers"] > 0].copy()
        usable = rows["markers"].to_numpy() >= contrast.min_markers
        rows["loss"] = diversity_loss(rows["pi_selected"].to_numpy(), rows["pi_reference"].to_numpy(), usable)
        if unjudged := int(rows["loss"].isna().sum()):
            tell = context.warn if 2 * unjudged > len(rows) else context.note
            tell(
                f"{key}: {unjudged:,} of {len(rows):,} windows have too few variable sites to judge.",
                count=unjudged,
            )
        scanned.append(rows)
        regions += swept_regions(rows, contrast.min_loss).assign(sweep=name).to_dict("records")
    context.write("sweep_windows", pd.concat(scanned) if scanned else pd.DataFrame())
    context.write("sweeps", pd.DataFrame(regions))
