"""The association stage: scans of clone values, their thresholds, and the loci that they find."""

from __future__ import annotations

from collections.abc import Mapping
from math import log10

import pandas as pd

from ceara.analyses.association.cohorts import Fitted, fit_scan
from ceara.analyses.association.inputs import Absent, ScanInputs
from ceara.analyses.association.kinships import ScanKinships
from ceara.analyses.association.locus_tables import numbered_leads, stacked, write_loci
from ceara.analyses.results import Skip
from ceara.conf.sections.association import AssociationSettings, ScanSettings
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_kinships
from ceara.jobs.study import submit
from ceara.models.association.digest import Digest
from ceara.store.tables import declared
from ceara.transforms.association.loci import Search, describe_leads, find_leads
from ceara.transforms.association.scan import DIGESTED, Analysis, Cohort, digest, scan_kernel


def run(context: Context) -> None:
    if context.target is None:
        raise Skip("the study has no genotypes.")
    settings = context.settings.association or AssociationSettings()
    inputs = ScanInputs(context, settings)
    if not inputs.traits:
        raise Skip("there are no clone values: give plots and traits, or clone_values.")
    inputs.require_traits("association.traits", settings.traits)
    inputs.require_traits("association.lower_is_better", settings.lower_is_better)
    scans = settings.scans or _default_scans(context)
    fitted = _fit(inputs, scans)

    cohorts: dict[str, dict[Cohort, None]] = {}
    for found in fitted.values():
        cohorts.setdefault(found.summary["markers"], {})[found.cohort] = None
    table = declared("associations")
    kernels = {markers: scan_kernel(context.executor.share(list(own))) for markers, own in cohorts.items()}
    context.write(table.name, [inputs.source(markers).scan(kernels[markers], table) for markers in kernels])

    digests = digest(context.batches(table.name, DIGESTED))
    thresholds = _write_summaries(inputs, scans, fitted, digests)
    searches = [
        Search(fitted[analysis].cohort, fitted[analysis].index, peak.chrom, int(peak.pos), -log10(threshold))
        for analysis, threshold in thresholds.items()
        if scans[analysis.scan].loci
        for peak in digests[analysis].peaks().itertuples()
        if peak.minus_log10_p >= -log10(threshold)
    ]
    by_source = {
        markers: [search for search in searches if search.cohort in own] for markers, own in cohorts.items()
    }
    for markers, own_searches in by_source.items():
        find_leads(inputs.source(markers), context.executor, own_searches, settings.loci)
    leads = numbered_leads(searches, settings.lower_is_better)
    for markers, own_searches in by_source.items():
        describe_leads(inputs.source(markers), context.executor, own_searches, settings.loci)
    if cut := [f"{s.analysis.trait} on {s.chrom} in {s.analysis.scan}" for s in searches if s.unfinished]:
        context.note(
            f"Chromosomes have more signals than association.loci.per_chromosome: {some_of(cut)}.", len(cut)
        )
    write_loci(inputs, searches, leads, fitted, thresholds)


def _default_scans(context: Context) -> dict[str, ScanSettings]:
    windows = context.has("window_dosages") and context.written("window_dosages").rows
    return {"mlm": ScanSettings(), **({"windows": ScanSettings(markers="windows")} if windows else {})}


def _fit(inputs: ScanInputs, scans: Mapping[str, ScanSettings]) -> dict[Analysis, Fitted]:
    fitted: dict[Analysis, Fitted] = {}
    kinships = ScanKinships(inputs.context, inputs.panel)
    for name, scan in scans.items():
        try:
            inputs.source(scan.markers)
            fitted.update(fit_scan(name, scan, inputs, kinships))
        except Absent as reason:
            if not getattr(load_kinships(inputs.context), "names", []):
                inputs.context.warn(f"The scan {name} is skipped, since no marker varies among the clones.")
                continue
            if not scan.optional:
                raise InputError(f"association.scans.{name}: {reason}") from None
            inputs.context.warn(f"The optional scan {name} is skipped: {reason}")
    if not fitted:
        raise Skip("no scan has what it needs; the warnings say why.")
    return fitted


def _write_summaries(
    inputs: ScanInputs,
    scans: Mapping[str, ScanSettings],
    fitted: Mapping[Analysis, Fitted],
    digests: Mapping[Analysis, Digest],
) -> dict[Analysis, float]:
    """Returns the p-value threshold of each analysis that tested a marker."""
    context, settings, rows, thresholds = inputs.context, inputs.settings, [], {}
    for analysis, found in fitted.items():
        own = digests.get(analysis) or Digest()
        row = {
            **analysis._asdict(),
            **found.summary,
            "tests": own.tests,
            "untested": own.untested,
            "significant": 0,
        }
        if own.tests:
            cutoffs = own.thresholds(settings.alpha)
            threshold = thresholds[analysis] = cutoffs[settings.threshold]
            row.update(
                cutoffs,
                threshold=threshold,
                inflation=own.inflation(),
                significant=own.count_above(-log10(threshold)),
            )
        else:
            context.warn(
                f"Scan {analysis.scan} could test no marker for {analysis.trait}. Lower its maf, or add clones."
            )
        rows.append(row)
    summaries = pd.DataFrame(rows, columns=declared("association_scans").names)
    for name, own_rows in summaries.groupby("scan", sort=False):
        if most := own_rows["untested"].max():
            context.note(
                f"Scan {name} gives no p-value to markers that do not vary once its covariates are fitted.",
                most,
            )
        if scans[name].maf and own_rows["tests"].min():
            kept = own_rows["tests"].min()
            context.note(
                f"Scan {name} leaves out markers with a MAF below {scans[name].maf:g}: {kept:,} or more remain."
            )
    context.write("association_scans", summaries)
    context.write(
        "association_points", stacked(digests[key].points.assign(**key._asdict()) for key in thresholds)
    )
    context.write(
        "association_quantiles",
        stacked(digests[key].quantiles().assign(**key._asdict()) for key in thresholds),
    )
    return thresholds


if __name__ == "__main__":
    submit("association")
