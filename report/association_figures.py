"""Figures of the association section. They draw thinned points, so their size never depends on the markers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ceara.genome.chromosomes import natural_order
from ceara.report import style
from ceara.report.style import GenomeAxis, new_figure, shorten

KEY = ["scan", "program", "trait"]
LOG_P = "-log10 p"
_GREYS = ("#666666", "#AAAAAA")
_FLANK = 1_000_000
_SNP: dict[str, Any] = {"s": 5, "linewidths": 0}
_WINDOW: dict[str, Any] = {"s": 9, "linewidths": 0.6, "marker": "s", "facecolors": "none"}
_LEAD: dict[str, Any] = {"s": 34, "marker": "D", "facecolors": "none", "edgecolors": style.BLACK}
_BY_LD: dict[str, Any] = {"s": 16, "linewidths": 0.2, "cmap": "cividis_r", "vmin": 0, "vmax": 1}


def rows_of(frame: pd.DataFrame, row: Any, columns: Sequence[str] = KEY) -> pd.DataFrame:
    """The rows that agree with ``row`` in these columns."""
    rows = np.arange(len(frame))
    for name in reversed(columns):  # The last tell most rows apart, and text is slow to compare.
        rows = rows[frame[name].to_numpy()[rows] == getattr(row, name)]
    return frame.iloc[rows]


def label(row: Any) -> str:
    return shorten(row.trait) + ("" if row.program == "all" else f", {shorten(row.program)}")


def _grid(count: int, most_columns: int, height: float) -> tuple[Figure, list[Axes]]:
    return style.panel_grid(count, most_columns, height, 0.4, widest=4.5)


def _dashed_line(axes: Axes, height: float, colour: str = style.BLACK) -> None:
    axes.axhline(height, color=colour, linewidth=0.7, linestyle="--")


def _tests(axes: Axes, rows: pd.DataFrame, **look: Any) -> PathCollection:
    """Draw tests along one chromosome, in megabases."""
    return axes.scatter(rows["pos"] / 1e6, rows["minus_log10_p"], rasterized=True, **look)


def manhattan(scans: pd.DataFrame, windows: pd.DataFrame, points: pd.DataFrame, loci: pd.DataFrame) -> Figure:
    """A panel for each row of ``scans``, with the same trait's row of ``windows`` laid over it."""
    figure, panels = new_figure(len(scans), height=1.45 * len(scans) + 0.9, sharex=True)
    genome = GenomeAxis.covering(points["chrom"], points["pos"])

    def draw(axes: Axes, rows: pd.DataFrame, **look: Any) -> None:
        if len(rows):
            axes.scatter(genome.x(rows["chrom"], rows["pos"]), rows["minus_log10_p"], rasterized=True, **look)

    for axes, scan in zip(panels, scans.itertuples(), strict=True):
        for layer in (scan, *rows_of(windows, scan, KEY[1:]).itertuples()):
            tests = rows_of(points, layer)
            if layer.markers == "snps":
                plain = tests[~tests["diagnostic"]]
                shades = genome.alternate(plain["chrom"], _GREYS)
                for grey in _GREYS:  # Points of one colour are drawn many times faster.
                    draw(axes, plain[shades == grey], color=grey, **_SNP)
                draw(axes, tests[tests["diagnostic"]], color=style.DONOR, label="diagnostic marker", **_SNP)
            else:
                draw(axes, tests, edgecolors=style.BLUE, label="donor window", **_WINDOW)
            _dashed_line(
                axes, -np.log10(layer.threshold), style.BLACK if layer.markers == "snps" else style.BLUE
            )
        draw(axes, rows_of(loci, scan), label="lead", **_LEAD)
        axes.set(title=label(scan), ylabel=LOG_P, ylim=(0, axes.get_ylim()[1] * 1.05))
        genome.draw(axes, label=axes is panels[-1])
    style.legend_above(figure, 6, markerscale=1.5)
    return figure


def quantile_plots(scans: pd.DataFrame, quantiles: pd.DataFrame, colours: Mapping[str, str]) -> Figure:
    traits = scans.drop_duplicates(KEY[1:])
    figure, panels = _grid(len(traits), 3, 2.7)
    for axes, trait in zip(panels, traits.itertuples(), strict=True):
        lines, names = [], []
        for scan in rows_of(scans, trait, KEY[1:]).itertuples():
            rows = rows_of(quantiles, scan)
            lines += axes.plot(rows["expected"], rows["observed"], ".", ms=3, color=colours[scan.scan])
            names.append(f"{shorten(scan.scan, 16)} ({scan.inflation:.2f})")
        axes.axline((0, 0), slope=1, color=style.GREY, linewidth=0.7)
        axes.set(title=label(trait), xlabel=f"Expected {LOG_P}", ylabel="Observed")
        axes.legend(lines, names, loc="best", markerscale=2.5, handletextpad=0)
    return figure


def regional_plots(
    loci: pd.DataFrame, markers: pd.DataFrame, points: pd.DataFrame, genes: pd.DataFrame, named: pd.DataFrame
) -> Figure:
    """``loci`` also has each scan's threshold. ``named`` are the candidate genes to label."""
    columns = min(len(loci), 2)
    rows, tracks = -(-len(loci) // columns), 2 if len(genes) else 1
    figure, panels = new_figure(
        rows * tracks, columns, height=rows * (1.8 + 0.6 * tracks), height_ratios=[3, 1][:tracks] * rows
    )
    unused = set(panels)
    for index, locus in enumerate(loci.itertuples()):
        top = index // columns * columns * tracks + index % columns
        stacked = panels[top::columns][:tracks]
        unused -= set(stacked)
        first, last = max(min(locus.start, locus.pos - _FLANK), 0), max(locus.end, locus.pos + _FLANK)
        axes, near = stacked[0], rows_of(markers, locus, [*KEY, "locus"]).sort_values("r2")
        near = near[near["pos"].between(first, last)]
        rest = rows_of(points, locus, [*KEY, "chrom"])
        rest = rest[rest["pos"].between(first, last) & ~rest["pos"].isin(near["pos"])]
        _tests(axes, rest, color=style.PALE, s=8)
        dots = _tests(axes, near, c=near["r2"], edgecolors=style.GREY, **_BY_LD)
        axes.plot(locus.pos / 1e6, locus.minus_log10_p, "D", color=style.BLACK, fillstyle="none", ms=8)
        _dashed_line(axes, -np.log10(locus.threshold))
        axes.set(title=f"{label(locus)}: {shorten(locus.marker)}", ylabel=LOG_P)
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
        if len(genes):
            axes.tick_params(labelbottom=False)
            inside = rows_of(genes, locus, ["chrom"]).query("end >= @first and start <= @last")
            _gene_track(stacked[1], inside, rows_of(named, locus, [*KEY, "locus"]))
        for panel in stacked:
            margin = (last - first) / 50
            panel.set_xlim((first - margin) / 1e6, (last + margin) / 1e6)
        stacked[-1].set_xlabel(f"Position on {shorten(locus.chrom)} (Mb)")
    for panel in unused:
        panel.remove()
    caption = "r2 with the lead (pale: distant and unlinked)"
    figure.colorbar(dots, ax=figure.axes, label=caption, shrink=min(1, 1.2 / rows), aspect=30)
    return figure


def _gene_track(axes: Axes, genes: pd.DataFrame, named: pd.DataFrame) -> None:
    for rows, colour in ((genes, style.GREY), (named, style.VERMILION)):
        lanes, lengths = (rows["strand"] != "-").to_numpy(float), (rows["end"] - rows["start"]) / 1e6
        axes.barh(lanes, lengths, 0.7, rows["start"] / 1e6, color=colour, edgecolor=colour, linewidth=0.6)
    if len(named):
        names = ", ".join(map(shorten, named["gene"][:3]))
        axes.text(0.01, 1, names, transform=axes.transAxes, va="top", fontsize=7, color=style.VERMILION)
    axes.set_yticks([0, 1], ["-", "+"])
    axes.set(ylim=(-0.6, 2.9), ylabel="Genes")


def conditional_plots(
    chromosomes: pd.DataFrame, points: pd.DataFrame, steps: pd.DataFrame, loci: pd.DataFrame
) -> Figure:
    figure, panels = _grid(len(chromosomes), 2, 2.3)
    key = [*KEY, "chrom"]
    for axes, row in zip(panels, chromosomes.itertuples(), strict=True):
        _tests(axes, rows_of(points, row, key), s=7, linewidths=0, color=style.GREY, label="scan")
        for step, rows in rows_of(steps, row, key).groupby("step"):
            colour = style.PALETTE[(step - 1) % len(style.PALETTE)]
            _tests(axes, rows, s=7, linewidths=0, color=colour, label=f"given {step} lead{'s' * (step > 1)}")
        for pos in rows_of(loci, row, key)["pos"]:
            axes.axvline(pos / 1e6, color=style.BLACK, linewidth=0.5, linestyle=":")
        _dashed_line(axes, -np.log10(row.threshold))
        axes.set(title=label(row), xlabel=f"Position on {shorten(row.chrom)} (Mb)", ylabel=LOG_P)
    style.legend_above(figure, 6, markerscale=1.5)
    return figure


def _boxes(axes: Axes, groups: Mapping[str, np.ndarray], colour: str) -> None:
    axes.boxplot(
        list(groups.values()),
        widths=0.6,
        patch_artist=True,
        boxprops={"facecolor": colour},
        medianprops={"color": style.BLACK},
        flierprops={"markersize": 2},
    )
    names = [f"{name}\n({len(values):,})" for name, values in groups.items()]
    axes.set_xticks(range(1, len(groups) + 1), names, fontsize=7 if len(groups) > 5 else 8)


def _short_genotype(genotype: str) -> str:
    return shorten(genotype.replace("recipient", "R").replace("donor", "D"), 9)


def genotype_boxes(traits: pd.DataFrame, loci: pd.DataFrame, genotypes: pd.DataFrame) -> Figure:
    """Each trait's two strongest leads and their combinations, in a row. Traits with one lead share rows."""
    chosen = [list(rows_of(loci, trait)[:2].itertuples()) for trait in traits.itertuples()]
    cells = sum(4 if len(leads) == 2 else 1 for leads in chosen)
    rows, columns = -(-cells // 4), min(cells, 4)
    figure, (whole,) = new_figure(height=2.2 * rows + 0.2, width=min(style.WIDTH, 3.0 * columns))
    whole.remove()
    grid, cell = figure.add_gridspec(rows, columns), 0
    for leads in sorted(chosen, key=len, reverse=True):
        calls = [rows_of(genotypes, lead, [*KEY, "locus"]).round({"dosage": 0}) for lead in leads]
        calls = [
            clones.assign(genotype=clones["genotype"].map(_short_genotype)).sort_values("dosage")
            for clones in calls
        ]
        titles = [shorten(lead.marker) for lead in leads]
        if len(leads) == 2:
            both = calls[0].merge(calls[1], on=["clone", "value"]).sort_values(["dosage_x", "dosage_y"])
            calls.append(both.assign(genotype=both["genotype_x"] + "\n" + both["genotype_y"]))
            titles.append(" and ".join(titles))
        for index, (clones, title, width) in enumerate(zip(calls, titles, (1, 1, 2), strict=False)):
            axes = figure.add_subplot(grid[cell // 4, cell % 4 : cell % 4 + width])
            cell += width
            if len(clones):
                groups = clones.groupby("genotype", sort=False)["value"]
                _boxes(axes, {name: values.to_numpy() for name, values in groups}, style.SKY)
            _dashed_line(axes, calls[0]["value"].mean(), style.GREY)
            axes.set(title=title, ylabel="" if index else label(leads[0]))
    return figure


def donor_effect_boxes(effects: pd.DataFrame) -> Figure:
    """``effects`` are the significant tests of donor alleles, with the kind of ``markers`` that each scan has."""
    traits = effects.drop_duplicates(KEY[1:])
    figure, panels = _grid(len(traits), 3, 2.4)
    for axes, trait in zip(panels, traits.itertuples(), strict=True):
        groups = rows_of(effects, trait, KEY[1:]).groupby(["chrom", "markers"])["effect"]
        boxes = {
            f"{shorten(chrom, 12)}\n{kind.replace('snps', 'SNPs')}": rows.to_numpy()
            for (chrom, kind), rows in sorted(groups, key=lambda group: natural_order(group[0][0]))[:8]
        }
        _boxes(axes, boxes, style.ORANGE)
        axes.axhline(0, color=style.GREY, linewidth=0.7)
        axes.set(title=label(trait), ylabel="Effect of a donor allele")
    return figure


def trait_scatters(pairs: Sequence[tuple[Any, pd.DataFrame]]) -> Figure:
    """Each pair is a row of ``shared_loci`` and its clones, with genotype, dosage, value and other_value."""
    figure, panels = _grid(len(pairs), 3, 2.9)
    for axes, (pair, clones) in zip(panels, pairs, strict=True):
        marks, names = [], []
        by_genotype = clones.sort_values("dosage").groupby("genotype", sort=False)
        for index, (genotype, rows) in enumerate(by_genotype):
            look: dict[str, Any] = {"color": style.PALETTE[index], "marker": style.SYMBOLS[index]}
            axes.scatter(rows["other_value"], rows["value"], s=9, alpha=0.8, **look, **style.POINTS)
            marks.append(Line2D([], [], linestyle="", markersize=4, **look))
            names.append(_short_genotype(genotype))
        axes.set(title=shorten(pair.marker), xlabel=shorten(pair.other_trait), ylabel=label(pair))
        axes.legend(marks, names, handletextpad=0)
    return figure
