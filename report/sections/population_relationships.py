"""Distances, the neighbour-joining tree and IBD sharing."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from ceara.genome.chromosomes import natural_order
from ceara.models.population.tree import Tree
from ceara.report.page import Chart, Download, Part, Section, StudyResults, table_listing
from ceara.report.sections.population_sets import colours_of, labels_of
from ceara.report.style import GREY, PALE, SYMBOLS, new_figure, panel_grid, shorten

_MOST_NAMED = 120
_CLOSEST_PAIRS = 200


def relationship_section(results: StudyResults) -> Section | None:
    summary = results.table("distance_summary")
    if summary.empty:
        return None
    caption = "The share of alleles at which two clones differ (1 - IBS), within each set of clones."
    parts: list[Part] = [table_listing("distance_summary", summary, caption)]
    for table, build in (("group_origins", _origins), ("tree", _tree)):
        if results.has(table) and len(rows := results.table(table)):
            parts += build(results, rows)
    if results.has("ibd") and (regions := list(results.table("ibd", ["region"])["region"].unique())):
        parts += _ibd(results, regions)
    return Section("Relationships", parts)


def _origins(results: StudyResults, origins: pd.DataFrame) -> list[Part]:
    counts = origins.pivot(index="population", columns="group", values="clones")
    counts = counts[sorted(counts.columns, key=natural_order)]
    chi_square = ((origins["clones"] - origins["expected"]) ** 2 / origins["expected"]).sum()
    caption = "Clones of each population in each admixture group."
    if min(counts.shape) > 1:
        strength = np.sqrt(chi_square / origins["clones"].sum() / (min(counts.shape) - 1))
        caption += f" Cramér's V is {strength:.2f}: 0 means unrelated, and 1 that one determines the other."
    return [table_listing("group_origins", counts.reset_index(), caption)]


def _tree(results: StudyResults, nodes: pd.DataFrame) -> list[Part]:
    parents, leaves = nodes["parent"].to_numpy(), nodes["clone"].dropna()
    depth, place = Tree(parents, nodes["length"].to_numpy()).layout()
    angle = 2 * np.pi * place / len(leaves)
    figure, (axes,) = new_figure(height=7.5)

    def points(radius: np.ndarray, turn: np.ndarray) -> np.ndarray:
        return np.stack([radius * np.cos(turn), radius * np.sin(turn)], axis=-1)

    above = parents[:-1]
    arcs = points(depth[above, None], np.linspace(angle[above], angle[:-1], 24, axis=1))
    lines = np.concatenate([arcs, points(depth, angle)[:-1, None]], axis=1)
    crowded = len(leaves) >= 600
    axes.add_collection(LineCollection(list(lines), colors=GREY, linewidths=0.25 if crowded else 0.6))
    labels = labels_of(results, "population")
    labels = labels if labels.nunique() > 1 else labels_of(results, "group")
    names, rim = colours_of(labels), 1.03 * max(depth.max(), 1e-9)
    for i, (name, tint) in enumerate(names.items()):
        tips = points(np.array(rim), angle[leaves.index[leaves.map(labels) == name]]).T
        symbol = SYMBOLS[i % len(SYMBOLS)]
        axes.plot(*tips, symbol, color=tint, ms=2 if crowded else 4, label=shorten(name, 16))
    if 0 < len(names) <= 25:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    named = len(leaves) <= _MOST_NAMED
    if named:
        leaders = points(np.column_stack([depth, np.full(len(depth), rim)]), angle[:, None])[leaves.index]
        axes.add_collection(
            LineCollection(list(leaders), colors=PALE, linewidths=0.5, linestyles=":", zorder=0)
        )
    for node, clone in leaves.items() if named else ():
        degrees = np.degrees(angle[node])
        flipped = 90 < degrees < 270
        x, y = points(np.array(1.04 * rim), angle[node])
        turn = {"rotation": degrees - 180 * flipped, "rotation_mode": "anchor"}
        axes.text(x, y, shorten(clone, 18), size=6, va="center", ha="right" if flipped else "left", **turn)
    reach = rim * (1.4 if named else 1.05)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()
    caption = "The neighbour-joining tree of IBS distances. It is unrooted: the centre has no meaning."
    newick = results.table("tree_newick")["newick"].iloc[0] + "\n"
    return [Chart("tree", figure, caption), Download("tree.nwk", newick, "The tree in Newick format.")]


def _sharing(results: StudyResults, region: str) -> tuple[pd.Index, np.ndarray, pd.DataFrame]:
    """A region's clones, their matrix of PI_HAT, and the whole rows of its closest pairs."""
    names = ["clone_a", "clone_b"]
    # There are millions of pairs, so the other columns are read for the closest alone.
    pairs = results.table("ibd", [*names, "pi_hat"], {"region": region})
    clones = pd.Index(np.concatenate([pairs[name].unique() for name in names])).unique()
    first, second = (clones.get_indexer(pairs[name]) for name in names)
    matrix = np.eye(len(clones))
    matrix[first, second] = matrix[second, first] = pairs["pi_hat"]
    closest = pairs.loc[pairs["pi_hat"].nlargest(_CLOSEST_PAIRS).index, names]
    del pairs, first, second
    rows = results.table(
        "ibd", where={"region": region, **{name: list(closest[name].unique()) for name in names}}
    )
    return clones, matrix, closest.merge(rows, how="left", on=names)[rows.columns]


def _ibd(results: StudyResults, regions: list[str]) -> list[Part]:
    columns = min(len(regions), 2)
    figure, grid = panel_grid(len(regions), columns, 6.5 if columns == 1 else 4)
    closest = []
    for axes, region in zip(grid, regions, strict=True):
        clones, matrix, pairs = _sharing(results, region)
        closest.append(pairs)
        order = leaves_list(linkage(squareform(1 - np.nan_to_num(matrix), checks=False), "average"))
        matrix = matrix[np.ix_(order, order)].astype(np.float32)
        # Shrinking the values, not their colours, spares four more numbers for each pair.
        image = axes.imshow(matrix, vmin=0, vmax=1, interpolation_stage="data")
        ticks = np.arange(len(clones) if len(clones) <= 60 // columns else 0)
        axes.set_yticks(ticks, [shorten(clone, 18) for clone in clones[order[ticks]]], size=6)
        axes.set(xticks=[], xlabel=f"{len(clones):,} clones, clustered", title=shorten(region, 40))
    figure.colorbar(image, ax=grid, label="Share identical by descent (PI_HAT)", shrink=0.7)
    caption = (
        "IBD sharing, in the order of average-linkage clustering. The estimate assumes one randomly mating "
        "population: clones of the same subpopulation look more related than they are."
    )
    rows = pd.concat(closest, ignore_index=True)
    listing = table_listing("ibd", rows, "The closest pairs.", clone_columns=("clone_a", "clone_b"))
    return [Chart("ibd", figure, caption), listing]
