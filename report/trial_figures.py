"""Figures of field trials: traits, trial quality, and the heritability that lies in donor segments."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ceara.report import style
from ceara.report.style import legend_above, new_figure, panel_grid, shorten


def analysis_names(frame: pd.DataFrame) -> pd.Series:
    """Each row's trait, with its programme where there are several."""
    traits = frame["trait"].map(shorten)
    return traits + " (" + frame["program"].map(shorten) + ")" if frame["program"].nunique() > 1 else traits


def distributions(values: pd.DataFrame, logged: set[str]) -> Figure:
    """A histogram of plot values for each trait, stacked by programme."""
    figure, axes = panel_grid(values["trait"].nunique(), 3, 2.3, 0.3)
    colour = style.colours(values["program"].unique())
    for panel, (trait, group) in zip(axes, values.groupby("trait", sort=False), strict=True):
        distinct = np.unique(group["value"])
        edges = np.histogram_bin_edges(distinct, 30)
        if np.ptp(distinct) < 30 and (distinct == distinct.round()).all():  # Scores get a bar each.
            edges = np.arange(distinct[0] - 0.5, distinct[-1] + 1)
        below = np.zeros(len(edges) - 1)
        for program, rows in group.groupby("program", sort=False):
            top = below + np.histogram(rows["value"], edges)[0]
            panel.stairs(top, edges, baseline=below, fill=True, color=colour[program], label=shorten(program))
            below = top
        panel.set(xlabel=f"ln {shorten(trait)}" if trait in logged else shorten(trait), ylabel="Plots")
    if len(colour) > 1:
        legend_above(figure)
    return figure


def label_rows(axes: Axes, names: pd.Index) -> None:
    """Name the rows of a panel, from the top down."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)


def trial_quality(trials: pd.DataFrame) -> Figure:
    """Each trial's heritability, in a row for each trait. `trials` has heritability, records, failed_rule."""
    rows, names = pd.factorize(analysis_names(trials))
    figure, (axes,) = new_figure(height=1.2 + 0.33 * len(names))
    x, y = trials["heritability"], rows + np.random.default_rng(0).uniform(-0.25, 0.25, len(rows))
    failed = trials["failed_rule"].notna().to_numpy()
    axes.scatter(x[~failed], y[~failed], 16, style.BLUE, marker="o", label="Passes", alpha=0.8)
    axes.scatter(x[failed], y[failed], 16, style.VERMILION, marker="x", label="Fails a rule", alpha=0.8)
    label_rows(axes, names)
    axes.set(xlim=(-0.02, 1.02), xlabel="Heritability within the trial")
    legend_above(figure)
    return figure


def stars(p: float) -> str:
    """The paper's marks: one below 0.05, two below 0.001 and three below 0.0001."""
    return "*" * sum(p < level for level in (0.05, 0.001, 0.0001))


def heritability_partition(fits: pd.DataFrame) -> Figure:
    """Wolfe's Figure 4, from the `partitioned` rows of `model_fits`."""
    programs = list(fits.groupby("program", sort=False))
    across = len(fits) <= 12
    figure, axes = panel_grid(len(programs), 3 if across else 1, 3.0 if across else 2.2, 0.3)
    traits = pd.Index(fits["trait"].unique())
    for panel, (program, group) in zip(axes, programs, strict=True):
        x, donor = traits.get_indexer(group["trait"]), group["donor_heritability"]
        panel.bar(x, group["heritability"] - donor, 0.7, color=style.BACKGROUND, label="Rest of the genome")
        panel.bar(x, donor, 0.7, group["heritability"] - donor, color=style.DONOR, label="Donor regions")
        for place, top, p in zip(x, group["heritability"], group["partition_p"], strict=True):
            panel.text(place, top, stars(p), ha="center", va="bottom", fontsize=12)
        crowded = len(traits) * (min(len(programs), 3) if across else 1) * traits.str.len().max() > 80
        panel.set_xticks(range(len(traits)), traits.map(shorten), rotation=45 if crowded else 0)
        panel.set(xlim=(-0.7, len(traits) - 0.3), ylim=(0, 1.2 * fits["heritability"].max() + 0.01))
        panel.set_ylabel("Heritability")
        panel.set_title(shorten(program) if len(programs) > 1 else "")
    legend_above(figure)
    return figure


def share_comparison(real: pd.DataFrame, others: pd.DataFrame) -> Figure:
    """The donor share beside those of random partitions and of LDAK-weighted kinships."""
    both = pd.concat([real.assign(weighting="standard", partition="real"), others], ignore_index=True)
    rows, names = pd.factorize(analysis_names(both))
    figure, (axes,) = new_figure(height=1.2 + 0.3 * len(names))
    ldak, random = both["weighting"] == "ldak", both["partition"] != "real"
    kinds = (
        (random, "Random markers", "|", style.GREY),
        (ldak, "Donor regions, LDAK weights", "D", style.GREEN),
        (~ldak & ~random, "Donor regions", "o", style.DONOR),
    )
    for chosen, label, marker, colour in kinds:
        if len(shares := both["donor_share"][chosen]):
            axes.scatter(shares, rows[chosen], 45, colour, marker=marker, label=label, alpha=0.85)
    label_rows(axes, names)
    axes.set(xlim=(-0.02, 1.02), xlabel="Share of the genetic variance")
    axes.grid(axis="y", linewidth=0.3)
    legend_above(figure)
    return figure


def trait_pair(correlations: pd.DataFrame, pair: pd.DataFrame, marker: str | None) -> Figure:
    """Rabbi's Figure 2 (`pair` has two traits' BLUPs, then `genotype`), beside a programme's correlations."""
    traits = pd.Index(pd.unique(correlations[["trait_a", "trait_b"]].to_numpy().ravel()))
    figure, axes = new_figure(1, 2 if len(traits) > 2 else 1, height=4)
    for number, (genotype, group) in enumerate(pair.groupby("genotype")):
        colour = (
            style.GREY if genotype == "unknown" and marker else style.PALETTE[number % len(style.PALETTE)]
        )
        look: dict[str, Any] = {
            "marker": style.SYMBOLS[number % len(style.SYMBOLS)],
            "alpha": 0.6,
            **style.POINTS,
        }
        axes[0].scatter(group.iloc[:, 0], group.iloc[:, 1], 14, colour, label=shorten(genotype), **look)
    axes[0].set(xlabel=f"{shorten(pair.columns[0])} BLUP", ylabel=f"{shorten(pair.columns[1])} BLUP")
    if marker:
        axes[0].legend(
            title=shorten(marker), loc="lower left", bbox_to_anchor=(0, 1), ncols=4, alignment="left"
        )
    if len(traits) > 2:
        matrix = np.full((len(traits), len(traits)), np.nan)
        first, second = (traits.get_indexer(correlations[column]) for column in ("trait_a", "trait_b"))
        matrix[first, second] = matrix[second, first] = correlations["correlation"]
        image = axes[1].imshow(matrix, style.DIVERGING, vmin=-1, vmax=1)
        figure.colorbar(image, shrink=0.7, label="Correlation of BLUPs")
        labels = [shorten(trait, 14) for trait in traits]
        axes[1].set_xticks(range(len(traits)), labels, rotation=90)
        axes[1].set_yticks(range(len(traits)), labels)
        for (row, column), value in np.ndenumerate(matrix):
            if len(traits) <= 9 and np.isfinite(value):
                text, ink = f"{round(value, 2) + 0:.2f}", "white" if abs(value) > 0.6 else style.BLACK
                axes[1].text(column, row, text, ha="center", va="center", fontsize=7, color=ink)
    return figure
