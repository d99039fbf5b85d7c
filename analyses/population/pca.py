"""The tables of principal components."""

from __future__ import annotations

from functools import reduce
from operator import add

import numpy as np
import pandas as pd

from ceara.analyses.population.cohort import Cohort, trait_values
from ceara.conf.sections.population import PcaSettings
from ceara.genome.sites import Sites
from ceara.jobs.runtime.context import Context
from ceara.models.kinship import Method
from ceara.models.pca import principal_components
from ceara.transforms.kinship import InSites, Weights, every_marker, kinship_sums
from ceara.transforms.population.loadings import Projection, marker_loadings

_SITE = ["chrom", "pos", "ref", "alt"]
_LABELS = ("population", "group", "subset")


def _classed_markers(context: Context, cohort: Cohort) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The panel's diagnostic markers, with their donor alleles, and the tag markers."""
    discovered = cohort.panel.name == context.settings.markers.discover_in and context.has(
        "discovered_markers"
    )
    table, columns = "discovered_markers" if discovered else "diagnostic_markers", [*_SITE, "donor_allele"]
    diagnostic = context.read(table, columns) if context.has(table) else pd.DataFrame(columns=columns)
    tags = (
        context.read("markers", _SITE, {"kind": "tag"}) if context.has("markers") else diagnostic[_SITE][:0]
    )
    return diagnostic, tags


def run(context: Context, cohort: Cohort, settings: PcaSettings) -> None:
    _write_traits(context, cohort, settings)
    diagnostic, tags = _classed_markers(context, cohort)
    wanted = list(dict.fromkeys(settings.markers))
    if diagnostic.empty and wanted != ["all"]:
        context.warn("The study has no diagnostic markers, so the PCA is made of all markers only.")
        wanted = ["all"]
    members: dict[str, Weights] = {"all": every_marker}
    disjoint = dict(members)
    if wanted != ["all"]:
        # Three parts that add up to the whole cost one cross-product, not two.
        only_tags = pd.concat([tags, diagnostic[_SITE], diagnostic[_SITE]]).drop_duplicates(keep=False)
        members["diagnostic"] = InSites(Sites(diagnostic))
        members["background"] = InSites(Sites(pd.concat([diagnostic[_SITE], only_tags])), inside=False)
        parts: dict[str, Weights] = {**members, "all": InSites(Sites(only_tags))}
        disjoint = {name: part for name, part in parts.items() if name in wanted or "all" in wanted}
    method: Method = "gcta" if settings.scaling == "gcta" else "scaled"
    sums = kinship_sums(cohort.panel, disjoint, method, settings.maf, settings.hard_calls)
    scores, variances = [], []
    projections: dict[str, Projection] = {}
    for name in wanted:
        kinship = (reduce(add, sums.values()) if name == "all" else sums[name]).kinship(cohort.panel.samples)
        found = principal_components(kinship.matrix, settings.components)
        if not len(found.values):
            context.warn(f"There is no PCA of {name} markers: none varies and passes population.pca.maf.")
            continue
        values, points = (
            found.as_prcomp(kinship.markers) if method == "scaled" else (found.values, found.vectors)
        )
        numbers = np.arange(1, len(values) + 1)
        variance = {
            "markers": kinship.markers,
            "eigenvalue": values,
            "variance_explained": found.variance_explained,
        }
        variances.append(pd.DataFrame({"marker_set": name, "component": numbers, **variance}))
        wide = pd.DataFrame(points, columns=numbers).assign(marker_set=name, clone=cohort.clones)
        scores.append(wide.melt(["marker_set", "clone"], var_name="component", value_name="score"))
        matrix = found.projection(kinship.markers)[:, : settings.loadings]
        projections[name] = Projection(members[name], kinship.markers, matrix)
    if not scores:
        return
    context.write("pca_scores", pd.concat(scores).astype({"component": int}))
    context.write("pca_variance", pd.concat(variances))
    if settings.loadings:
        rows = marker_loadings(
            cohort.panel, projections, diagnostic, method, settings.maf, settings.hard_calls
        )
        context.write("pca_loadings", rows)


def _write_traits(context: Context, cohort: Cohort, settings: PcaSettings) -> None:
    if traits := [name for name in dict.fromkeys(settings.colour_by) if name not in _LABELS]:
        values = {name: trait_values(context, name, "population.pca.colour_by") for name in traits}
        rows = pd.concat(values, names=["trait", "clone"]).reset_index(name="value")
        context.write("pca_traits", rows[rows["clone"].isin(cohort.clones)])
