"""Scans of clone values, their thresholds, and the loci that they find."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from math import log10
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ceara.analyses.association.claims import compare_with_segments, judge_leads
from ceara.analyses.association.exact_leads import ExactLeads
from ceara.analyses.association.inputs import ScanInputs
from ceara.analyses.association.kinships import ScanKinships
from ceara.analyses.association.locus_tables import add_loci, numbered_leads
from ceara.analyses.association.null_models import Fitted, fit_scan
from ceara.analyses.clone_names import CloneNames
from ceara.analyses.directions import Directions, trait_directions
from ceara.analyses.given_values import as_clone_values
from ceara.analyses.kinship import kinship as marker_kinship
from ceara.analyses.kinships import Kinships
from ceara.analyses.results import Results, Skip, TableStore, panel_of, settings_of
from ceara.conf.fields import Methods
from ceara.conf.sections.association import AssociationSettings, ScanSettings
from ceara.conf.sections.markers import KinshipSettings
from ceara.genome.errors import InputError, some_of
from ceara.models.association.segments import FEWEST_IN_CLASS, class_terms, independent_tests
from ceara.models.association.summary import ScanSummary
from ceara.store.panel import Panel
from ceara.store.tables import declared
from ceara.transforms.association.loci import Search, describe_leads, find_leads, retest_leads, settle_leads
from ceara.transforms.association.scan import SUMMARISED, Analysis, ScanCohort, scan_kernel, summarise_scans
from ceara.transforms.association.sources import WindowSource

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def scan(
    genotypes: Panel,
    values: pd.Series | pd.DataFrame | Results,
    *,
    kinship: Kinships | Results | pd.DataFrame | str | None = None,
    covariates: pd.Series | pd.DataFrame | str | os.PathLike[str] | None = None,
    better: Directions | Mapping[str, str] | None = None,
    tables: Results | Mapping[str, pd.DataFrame] | None = None,
    settings: AssociationSettings | Mapping[str, Any] | None = None,
    kinship_settings: KinshipSettings | Mapping[str, Any] | None = None,
    methods: Methods = "default",
    names: CloneNames | None = None,
    store: TableStore | None = None,
    spark: SparkSession | None = None,
    **options: Any,
) -> Results:
    """Test every marker against each trait, and group the significant markers into loci.

    ``values`` is a Series by clone, a frame of clones x traits, or the results of ``clone_values``. The default
    model is y = mean + marker + u + e, where u has the covariance of ``kinship``. Its variances are estimated once
    by REML without the marker (P3D), and the marker gets an F test. Without ``kinship``, VanRaden's is made from
    the genotypes with ``kinship_settings``. A missing call takes the marker's mean. The effect is that of one
    donor allele at diagnostic markers, and of one ALT allele elsewhere. Clones without genotypes or a kinship are
    left out and counted in a note. ``covariates`` are numbers by clone, in a Series, a frame or a file; a clone
    that lacks one is left out too. ``better`` says `higher` or `lower` for each trait; without a direction, no
    allele is called favourable.

    With the results of ``segments`` as ``tables``, the donor's copies are scanned too, by copy number, and the
    kinship leaves out the markers in LD with them, unless ``methods`` is `published`. No allele is called the
    donor's without them.

    ``settings`` are the keys of ``association``. Keywords such as ``model="glm", pcs=3`` are the keys of one
    scan, in place of its ``scans``. ``tables`` holds what some scans need, by table name or as the results of
    another function: ``diagnostic_markers``; ``window_dosages`` or ``ancestry_dosages`` to test; ``groups``,
    ``admixture`` and ``admixture_fits`` for structure; ``clones`` and ``plot_values`` for subsets. A study also
    gives ``names``, to match the clones of covariate files, and a ``store`` that holds the tests in its lake.

    A scan of over 8,000 clones forms no kinship matrix. Its leads' tests are nearly exact, and the others have
    a random error of about 9%.

    The tables are ``associations`` (the main one), ``association_scans``, ``loci`` and those for their plots.

    >>> random = np.random.default_rng(1)
    >>> dosages = pd.DataFrame(random.integers(0, 3, (40, 30))).add_prefix("S1_10").rename(index="c{}".format)
    >>> height = 2 * dosages["S1_107"] + random.normal(size=40)
    >>> results = ceara.scan(ceara.Genotypes.from_frame(dosages), height.rename("height"))
    >>> results["loci"][["trait", "marker"]].values.tolist()
    [['height', 'S1_107']]
    """
    panel, results = panel_of(genotypes, spark), Results("associations", store)
    if isinstance(kinship, str):
        options["kinship"], kinship = kinship, None
    if isinstance(covariates, str | os.PathLike):
        options["covariates"], covariates = os.fspath(covariates), None
    settings = settings_of(AssociationSettings, settings)
    if options and settings.scans:
        raise InputError(f"Give {some_of(options)} within the scans of settings, or leave those scans out.")
    if options:
        only = settings_of(ScanSettings, options)
        settings = settings.model_copy(update={"scans": {only.model: only}})
    if isinstance(kinship, pd.DataFrame) and any(how.makes_kinship for how in settings.scans.values()):
        raise InputError(
            "leave_out, kinship_method and kinship_maf make their own kinship. Give them or a frame."
        )
    given = _tables_to_read(tables, settings.tables(methods), results)
    rows, names = as_clone_values(values, results), names or CloneNames.of(panel.samples)
    directions = better if isinstance(better, Directions) else trait_directions(better or {}, settings)
    inputs = ScanInputs(panel, rows, given, names, settings, directions, methods, results, covariates)
    if isinstance(better, Mapping):
        inputs.require_traits("better", list(better), InputError)
    inputs.require_traits("association.traits", settings.traits, InputError)
    inputs.require_traits("association.lower_is_better", settings.lower_is_better, InputError)
    kinship_settings = settings_of(KinshipSettings, kinship_settings)
    if kinship is None and settings.uses_kinships:
        is_split = any(how.kinship == "background" for how in settings.scans.values())
        with suppress(Skip):  # No marker varies, which each scan reports.
            markers = given.get("diagnostic_markers") if is_split else None
            kinship = marker_kinship(panel, markers, settings=kinship_settings)
    stored = None if kinship is None else Kinships.of(kinship)
    kinships = ScanKinships(inputs, stored, kinship_settings.maf, isinstance(kinship, pd.DataFrame))
    _test_markers(inputs, _fit(inputs, kinships))
    return results


def _tables_to_read(
    tables: Results | Mapping[str, pd.DataFrame] | None, wanted: list[str], results: Results
) -> dict[str, pd.DataFrame]:
    if tables is None:
        return {}
    read = {name: tables[name] for name in (*wanted, "plot_values") if name in tables}
    offered = ([] if read else tables.tables) if isinstance(tables, Results) else tables
    if unused := [name for name in offered if name not in read]:
        results.warn(f"No scan reads the tables {some_of(unused)}. Ask with structure, markers or subset.")
    return read


def _test_markers(inputs: ScanInputs, fitted: Fitted) -> None:
    results, settings, executor = inputs.results, inputs.settings, inputs.panel.executor
    cohorts: dict[str, dict[ScanCohort, None]] = {}
    for fit in fitted.values():
        cohorts.setdefault(fit.summary["markers"], {})[fit.cohort] = None
    table = declared("associations")
    exact = ExactLeads({analysis: fit.probed for analysis, fit in fitted.items()})

    def test_all() -> dict[Analysis, ScanSummary]:
        kernels = {
            markers: scan_kernel(executor.share(list(members))) for markers, members in cohorts.items()
        }
        results.add_large(
            table.name, [inputs.source(markers).scan(kernels[markers], table) for markers in kernels]
        )
        return summarise_scans(results.store.batches(table.name, SUMMARISED))

    summaries = test_all()
    rows, thresholds = _scan_rows(inputs, fitted, summaries)
    searches = [
        Search(fitted[analysis].cohort, fitted[analysis].index, peak.chrom, int(peak.pos), -log10(threshold))
        for analysis, threshold in thresholds.items()
        if inputs.scans[analysis.scan].loci
        for peak in summaries[analysis].peaks().itertuples()
        if peak.minus_log10_p >= -log10(threshold)
    ]
    by_source = {
        markers: [search for search in searches if search.cohort in members]
        for markers, members in cohorts.items()
    }
    for markers, source_searches in by_source.items():
        find_leads(inputs.source(markers), executor, source_searches, settings.loci, exact.add_newest)
    exact.add_rivals(searches)
    for search in exact.of(searches):
        retest_leads(search)
    with threadpool_limits(1):  # A lead's matrices are so small that threads only wait for each other.
        for search in searches:
            settle_leads(search, settings.loci)
    for search in exact.of(searches):
        # The probes' error may have lifted a marker over the threshold.
        if len(search.leads) == 1 or not settings.loci.conditional:
            search.leads = [lead for lead in search.leads if lead.row["minus_log10_p"] >= search.threshold]
    if exact.of(searches):
        summaries = test_all()
        rows, thresholds = _scan_rows(inputs, fitted, summaries)
    _add_summaries(inputs, fitted, summaries, rows)
    with threadpool_limits(1):
        compare_with_segments(inputs, searches)
        leads = numbered_leads(searches)
        judge_leads(inputs, searches)
    for markers, source_searches in by_source.items():
        describe_leads(inputs.source(markers), executor, source_searches, settings.loci)
    if cut := [f"{s.analysis.trait} on {s.chrom} in {s.analysis.scan}" for s in searches if s.unfinished]:
        results.note(
            f"Chromosomes have more signals than association.loci.per_chromosome: {some_of(cut)}.", len(cut)
        )
    add_loci(inputs, searches, leads, fitted, thresholds)


def _fit(inputs: ScanInputs, kinships: ScanKinships) -> Fitted:
    fitted: Fitted = {}
    for name, how in inputs.scans.items():
        try:
            inputs.source(how.markers)
            fitted.update(fit_scan(name, inputs, kinships))
        except Skip as reason:
            if inputs.settings.uses_kinships and kinships.given is None:
                inputs.results.warn(
                    f"The scan {name} is skipped, since no marker varies among the clones. "
                    "Check the genotypes, and loosen the filters of quality."
                )
                continue
            if not how.optional:
                raise InputError(f"association.scans.{name}: {reason}") from None
            inputs.results.warn(
                f"The optional scan {name} is skipped: {str(reason).rstrip('.')}. "
                "Add what it lacks, or remove it from association.scans."
            )
    if not fitted and not inputs.values["clone"].isin(inputs.clones).any():
        raise Skip(
            f"no clone has both values and genotypes. The values are of {some_of(inputs.values['clone'].unique())}, "
            f"and the genotypes of {some_of(inputs.clones)}. Use the same names.",
            inputs.results,
        )
    if not fitted:
        raise Skip("no scan has what it needs; the warnings say why.", inputs.results)
    return fitted


def _independent_segments(source: WindowSource, cohort: ScanCohort) -> int:
    of_clones = (dosages[:, cohort.clones] for dosages in source.dosages.values())
    if cohort.spares_rare_classes:
        of_clones = (class_terms(np.floor(dosages + 0.5))[0] for dosages in of_clones)
    return sum(map(independent_tests, of_clones))


def _scan_rows(
    inputs: ScanInputs, fitted: Fitted, summaries: Mapping[Analysis, ScanSummary]
) -> tuple[pd.DataFrame, dict[Analysis, float]]:
    """Return ``association_scans``, and the p-value threshold of each analysis that tested a marker."""
    settings, rows, thresholds = inputs.settings, [], {}
    cohorts = {fit.cohort: inputs.scans[analysis.scan] for analysis, fit in fitted.items()}
    counted = {
        cohort: _independent_segments(source, cohort)
        for cohort, how in cohorts.items()
        if inputs.counts_segments(how) and isinstance(source := inputs.source(how.markers), WindowSource)
    }
    for analysis, fit in fitted.items():
        summary = summaries.get(analysis) or ScanSummary()
        counts = {
            "tests": summary.tests,
            "untested": summary.untested,
            "independent_tests": 0,
            "significant": 0,
        }
        row = analysis._asdict() | fit.summary | counts
        if summary.tests:
            independent = row["independent_tests"] = min(
                counted.get(fit.cohort, summary.tests), summary.tests
            )
            # The default scan of segments runs beside that of the SNPs, which uses part of the error rate.
            alpha = settings.alpha / (2 if fit.cohort in counted and not settings.scans else 1)
            cutoffs = summary.thresholds(alpha, independent)
            threshold = thresholds[analysis] = cutoffs[settings.threshold]
            significant = summary.count_above(-log10(threshold))
            row.update(cutoffs, threshold=threshold, inflation=summary.inflation(), significant=significant)
        rows.append(row)
    return pd.DataFrame(rows, columns=declared("association_scans").names), thresholds


def _add_summaries(
    inputs: ScanInputs, fitted: Fitted, summaries: Mapping[Analysis, ScanSummary], table: pd.DataFrame
) -> None:
    """Add ``association_scans`` as ``table``, its notes, and the points of the plots."""
    results, tested = inputs.results, [key for key in fitted if key in summaries and summaries[key].tests]
    for name, trait in table.loc[table["tests"] == 0, ["scan", "trait"]].to_numpy():
        results.warn(f"Scan {name} could test no marker for {trait}. Lower its maf, or add clones.")
    for name, scan_rows in table.groupby("scan", sort=False):
        spares = any(fit.cohort.spares_rare_classes for key, fit in fitted.items() if key.scan == name)
        rare = f", or that vary in under {FEWEST_IN_CLASS} clones" * spares
        if most := scan_rows["untested"].max():
            results.note(
                f"Scan {name} gives no p-value to markers that do not vary once its covariates are fitted{rare}.",
                most,
            )
        if (maf := inputs.scans[name].maf) and (kept := scan_rows["tests"].min()):
            results.note(f"Scan {name} leaves out markers with a MAF below {maf:g}: {kept:,} or more remain.")
    results.add("association_scans", table)
    results.add("association_points", [summaries[key].points.assign(**key._asdict()) for key in tested])
    results.add(
        "association_quantiles", [summaries[key].quantiles().assign(**key._asdict()) for key in tested]
    )
