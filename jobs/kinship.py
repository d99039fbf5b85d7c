"""The kinship stage: tag the diagnostic markers' neighbours in LD, then build the three kinships."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa

from ceara.analyses.kinships import kinship_rows
from ceara.analyses.results import Skip
from ceara.execution.frames import collect
from ceara.genome.errors import duration
from ceara.genome.notes import announce
from ceara.genome.site_keys import ALLELE_BITS
from ceara.genome.sites import Sites, keyed
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit
from ceara.models import tag_sweep
from ceara.models.kinship import KinshipSum
from ceara.store.panel import Panel
from ceara.store.site_table import SiteTable
from ceara.transforms.kinship import InSites, every_marker, kinship_sums
from ceara.transforms.marker_classes import CLASS_COLUMNS, marker_table
from ceara.transforms.tagging import PRODUCTS_A_SECOND, ld_with_markers

_SWEEP_CLONES = 1000  # Half a million pairs fix a correlation well enough to choose by.


def run(context: Context) -> None:
    if context.target is None:
        raise Skip("The study has no genotypes.")
    panel, maf = context.clone_panel(), context.settings.kinship.maf
    if len(panel.samples) < 2:
        raise Skip("A kinship needs two clones or more.")
    if context.has("diagnostic_markers"):
        donor = Sites(_tag(context, panel, keyed(context.read_arrow("diagnostic_markers"))))
        sums = kinship_sums(
            panel, {"donor": InSites(donor), "background": InSites(donor, inside=False)}, maf=maf
        )
        sums = {"all": sums["donor"] + sums["background"], **sums}
    else:
        sums = kinship_sums(panel, {"all": every_marker}, maf=maf)
    _write(context, panel, sums)


def _tag(context: Context, panel: Panel, diagnostic: pd.DataFrame) -> pd.DataFrame:
    """Rewrite ``markers`` with the LD columns and tags. Returns the donor kinship's markers."""
    settings, untagged = context.settings.markers, context.written("markers")
    if settings.tag_threshold == "none":
        return diagnostic
    products = (untagged.rows - len(diagnostic)) * len(diagnostic) * len(panel.samples)
    if (seconds := products / PRODUCTS_A_SECOND / context.executor.parallelism) > 60:
        announce(f"Tagging should take about {duration(seconds)}. markers.tag_threshold: none skips it.")
    others = collect(ld_with_markers(panel, Sites(diagnostic), context.settings.kinship.maf))
    statistic, threshold = str(settings.tag_statistic), settings.tag_threshold
    if threshold == "auto":
        statistic, threshold = _sweep(context, panel, diagnostic, others)
    tags = others[statistic] > threshold if statistic != "none" else np.zeros(len(others), bool)
    known = pd.concat([diagnostic, others.assign(kind=np.where(tags, "tag", "other"))], ignore_index=True)
    rows = known[["chrom", "site", *CLASS_COLUMNS]].assign(pos=known["site"].to_numpy() >> ALLELE_BITS)
    context.write("markers", marker_table(panel, SiteTable.of_rows(context.executor, pa.table(rows))))
    rule = "" if statistic == "none" else f", with {statistic} above {threshold:.4g}"
    context.note(
        f"{tags.sum():,} of {untagged.rows:,} variants tag the diagnostic markers{rule}.", tags.sum()
    )
    return known[known["kind"] != "other"]


def _sweep(
    context: Context, panel: Panel, diagnostic: pd.DataFrame, others: pd.DataFrame
) -> tuple[str, float]:
    if len(panel.samples) > _SWEEP_CLONES:
        drawn = np.random.default_rng(context.settings.seed).choice(
            sorted(panel.samples), _SWEEP_CLONES, replace=False
        )
        panel = panel.with_samples(drawn.tolist())
    cuts = tag_sweep.thresholds(len(diagnostic))
    groups = {"diagnostic": InSites(Sites(diagnostic))}
    for statistic, values in cuts.items():
        bands = np.searchsorted(values, others[statistic])
        groups.update(
            {f"{statistic} {i}": InSites(Sites(others[bands == i])) for i in range(len(values) + 1)}
        )
    sums = kinship_sums(panel, groups, maf=context.settings.kinship.maf)
    rows: list[dict] = []
    for statistic, values in cuts.items():
        parts = [sums[f"{statistic} {i}"] for i in range(len(values) + 1)]
        rows += tag_sweep.sweep(statistic, values, sums["diagnostic"], parts)[bool(rows) :]
    table = pd.DataFrame(rows)
    best = tag_sweep.choose(table, sum(part.markers for part in parts))
    context.write("tag_sweep", table.assign(chosen=table.index == best))
    return rows[best]["statistic"], rows[best]["threshold"]


def _write(context: Context, panel: Panel, sums: dict[str, KinshipSum]) -> None:
    # Markers at which every clone is heterozygous have two alleles, and yet tell no clones apart.
    if not sums["all"].markers or not np.ptp(sums["all"].triangle):
        raise Skip("No marker varies among the clones.")
    if empty := [name for name, total in sums.items() if not total.markers]:
        context.warn(f"No {empty[0]} marker varies among the clones, so the kinship cannot be partitioned.")
        sums = {"all": sums["all"]}
    if left := context.written("markers").rows - sums["all"].markers:
        context.note(
            f"{left:,} variants are in no kinship: too rare, or a further ALT allele of a site.", left
        )
    context.write(
        "kinships", [kinship_rows(name, panel.samples, total.divided()) for name, total in sums.items()]
    )
    summary = [
        {"kinship": name, "markers": total.markers, "scale": total.scale} for name, total in sums.items()
    ]
    context.write("kinship_markers", pd.DataFrame(summary))


if __name__ == "__main__":
    submit("kinship")
