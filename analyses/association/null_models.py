"""From a scan's settings to its fitted null models."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ceara.analyses.association.exact_leads import ProbedTrait
from ceara.analyses.association.inputs import ScanInputs
from ceara.analyses.association.kinships import ScanKinship, ScanKinships
from ceara.analyses.kinships import fit_memory
from ceara.analyses.results import Skip
from ceara.analyses.route import is_large
from ceara.conf.sections.association import ScanSettings
from ceara.execution.executor import Executor
from ceara.execution.machine import require_memory
from ceara.execution.operands import Shared
from ceara.genome.errors import some_of
from ceara.models.association import compression
from ceara.models.association.null import NullModel, fit_nulls, independent_columns, structure_scores
from ceara.models.association.probed_null import PROBES
from ceara.models.association.scan import Method
from ceara.models.pca import leading_components
from ceara.transforms.association.scan import Analysis, ScanCohort
from ceara.transforms.implicit_kinship import ImplicitKinship

_FEWEST_DEGREES = 8
_FAN_OUT_FROM = 600  # Clones from which trying every compression is worth tasks.


@dataclass(frozen=True)
class FittedAnalysis:
    """An analysis, its values for the cohort's clones, and its columns of ``association_scans``."""

    cohort: ScanCohort
    index: int
    values: np.ndarray
    summary: dict[str, Any]
    probed: Mapping[str | None, ProbedTrait]  # A large analysis's fits, by left-out chromosome.


Fitted = dict[Analysis, FittedAnalysis]


def fit_scan(name: str, inputs: ScanInputs, kinships: ScanKinships) -> Fitted:
    """Fit one scan's null model for each programme and trait. Traits with the same clones share a cohort."""
    scan = inputs.scans[name]
    inputs.require_traits("traits", scan.traits)
    default_traits = inputs.settings.traits or inputs.traits
    traits = scan.traits or [trait for trait in default_traits if trait != scan.subset.trait]
    chosen, covariates = inputs.chosen(scan.subset), inputs.covariates(scan)
    covered = covariates.notna().all(axis=1).to_numpy() & kinships.covers(scan)
    responses = {Analysis(name, *key): values for key, values in inputs.responses.items() if key[1] in traits}
    valued = np.any([~np.isnan(values) for values in responses.values()], axis=0)
    if (uncovered := chosen & valued & ~covered).any():
        inputs.results.note(
            f"Scan {name} leaves out clones without a covariate or kinship: {some_of(inputs.clones[uncovered])}.",
            uncovered.sum(),
        )

    alike: dict[bytes, dict[Analysis, np.ndarray]] = defaultdict(dict)
    needed, skipped = 1 + covariates.shape[1] + scan.pcs + _FEWEST_DEGREES, []
    for analysis, values in responses.items():
        used = chosen & covered & ~np.isnan(values)
        label = f"{analysis.trait} in {analysis.program}"
        if used.sum() < needed:
            skipped.append(f"{label} has {used.sum()} clones, and needs {needed}")
        elif np.ptp(values[used]) <= 1e-12 * np.abs(values[used]).max():
            skipped.append(f"{label} is the same in every clone")
        else:
            alike[used.tobytes()][analysis] = values[used]
    if not alike and (scan.subset.restricts or uncovered.any()):
        why = "; ".join(skipped) or "no trait is left"
        raise Skip(f"there is nothing to scan: {why}. Check the subset, and the names in the scan's files.")
    for reason in skipped:
        inputs.results.warn(
            f"Scan {name} skips a trait: {reason}. Check the trait's values, or widen the scan's subset."
        )

    fitted: Fitted = {}
    scan = _within_memory(name, max((np.frombuffer(mask, bool).sum() for mask in alike), default=0), inputs)
    for mask, members in alike.items():
        clones = np.flatnonzero(np.frombuffer(mask, bool))
        design = _design(name, covariates.iloc[clones], clones, kinships)
        for fit in _fit(scan, members, clones, np.flatnonzero(chosen), design, kinships):
            fitted[fit.cohort.analyses[fit.index]] = fit
    if probed := [len(fit.cohort.clones) for fit in fitted.values() if fit.probed]:
        inputs.results.note(
            f"Scan {name} of {max(probed):,} clones forms no kinship matrix. Its leads' tests are nearly exact; other "
            f"markers' statistics and effects have a random error of up to about {(2 / PROBES) ** 0.5:.0%}."
        )
    if capped := [
        key.trait for key, fit in fitted.items() if fit.probed and fit.summary["heritability"] > 0.989
    ]:
        inputs.results.warn(
            f"Scan {name} holds the heritability of {some_of(dict.fromkeys(capped))} at 0.99, so its p-values are "
            "rough. Use the clones' own values, if these are genomic predictions."
        )
    return {analysis: fitted[analysis] for analysis in responses if analysis in fitted}


def _dense_choice(scan: ScanSettings) -> str | None:
    """The key that only a whole clones x clones matrix can serve, if the scan has one."""
    choices = {
        f"model: {scan.model}": scan.model in ("exact_mlm", "compressed_mlm"),
        "missing: drop": scan.missing == "drop",
        "kinship_method: gcta": scan.kinship_method == "gcta",
        "kinship_file": scan.kinship_file is not None,
    }
    return next((key for key, is_chosen in choices.items() if is_chosen), None)


def _within_memory(name: str, clones: int, inputs: ScanInputs) -> ScanSettings:
    """Return the scan as it runs with so many clones. Raises InputError if it asks for a matrix that cannot fit."""
    scan = inputs.scans[name]
    if not is_large(clones, inputs.methods):
        return scan
    if choice := _dense_choice(scan):
        purpose = f"The scan {name} of {clones:,} clones, with {choice},"
        require_memory(fit_memory([clones]), purpose, "remove that key, or scan a subset")
    elif scan.drops_missing:
        inputs.results.note(
            f"Scan {name} of {clones:,} clones gives a missing call the mean, and drops no clone."
        )
        return scan.model_copy(update={"missing": "mean"})
    return scan


def _matrix(kinship: ScanKinship) -> np.ndarray:
    return kinship.matrix() if isinstance(kinship, ImplicitKinship) else kinship


def _structure_scores(kinship: ScanKinship, count: int) -> np.ndarray:
    if not isinstance(kinship, ImplicitKinship) or not is_large(len(kinship.rows)):
        return structure_scores(_matrix(kinship), count)

    def centred_times(columns: np.ndarray) -> np.ndarray:
        product = kinship.times(columns - columns.mean(axis=0))
        return product - product.mean(axis=0)

    return leading_components(centred_times, kinship.diagonal(), count)[0].vectors


def _design(name: str, covariates: pd.DataFrame, clones: np.ndarray, kinships: ScanKinships) -> np.ndarray:
    """Return the mean's column, and the centred covariates and PCs that the others do not determine."""
    columns, names = covariates.to_numpy(float), list(covariates.columns)
    if pcs := kinships.inputs.scans[name].pcs:
        scores = _structure_scores(kinships.of_all_markers(clones), pcs)
        columns, names = np.hstack([columns, scores]), names + [f"PC{k + 1}" for k in range(scores.shape[1])]
    kept = independent_columns(columns)
    if dropped := [column for index, column in enumerate(names) if index not in kept]:
        kinships.inputs.results.note(
            f"Scan {name} of {len(clones):,} clones leaves out covariates that the others determine: "
            f"{some_of(dropped)}.",
            len(dropped),
        )
    return np.column_stack([np.ones(len(clones)), columns[:, kept] - columns[:, kept].mean(axis=0)])


def _fit(
    scan: ScanSettings,
    members: dict[Analysis, np.ndarray],
    clones: np.ndarray,
    chosen: np.ndarray,
    design: np.ndarray,
    kinships: ScanKinships,
) -> Iterator[FittedAnalysis]:
    method = Method(scan.model == "exact_mlm", scan.statistic, scan.drops_missing, scan.coding == "dominance")
    executor, tree = kinships.panel.executor, None
    may_probe = is_large(len(clones), kinships.inputs.methods) and not _dense_choice(scan)
    by_groups: dict[int | None, list[Analysis]] = {None: list(members)}
    if scan.model == "compressed_mlm":
        whole, by_groups = _matrix(kinships.whole(scan, clones)), defaultdict(list)
        tree, traits = compression.cluster(whole), np.array(list(members.values()))
        for analysis, best in zip(
            members, _group_counts(scan, whole, tree, design, traits, executor), strict=True
        ):
            by_groups[best].append(analysis)

    for count, analyses in by_groups.items():
        groups = None if tree is None or count is None else compression.groups_of(tree, count)
        traits = np.array([members[analysis] for analysis in analyses])
        # Traits share a cohort if they share a rotation. A probed trait has one of its own.
        handles: dict[tuple[int, ...], dict[str | None, Shared[list[NullModel]]]] = defaultdict(dict)
        probed: list[dict[str | None, ProbedTrait]] = [{} for _ in analyses]
        variances: list[list[tuple[float, float, float]]] = []
        triangular, is_long = None, _is_long_p3d(scan, len(clones), kinships)
        for chrom, kinship in kinships.each(scan, clones):
            if isinstance(kinship, ImplicitKinship) and may_probe:
                variances.append([])
                for number, trait in enumerate(ProbedTrait.of_each(kinship, design, traits)):
                    probed[number][chrom], null = trait, trait.null_model()
                    variances[-1].append(_variances(null))
                    handles[(number,)][chrom] = executor.share([null])
                continue
            matrix = None if kinship is None else _matrix(kinship)
            if matrix is not None and groups is not None:
                matrix = compression.compress(matrix, groups)
            nulls = fit_nulls(design, matrix, traits, method.exact)
            variances.append(list(map(_variances, nulls)))
            handles[tuple(range(len(analyses)))][chrom] = executor.share(nulls)
            if chrom is None and len(nulls) == 1 and is_long:
                triangular = executor.share([nulls[0].with_triangular_rotation()])
        basis = chosen if scan.statistic == "gcta" else None
        classes = scan.coding != "additive"
        spares = classes and kinships.inputs.counts_segments(scan)
        may_round = is_long and not method.drop_missing
        places = []
        for numbers, shared in handles.items():
            own = [analyses[number] for number in numbers]
            cohort = ScanCohort(
                own, clones, shared, method, classes, scan.maf, basis, spares, triangular, may_round
            )
            places += [(cohort, index) for index in range(len(own))]
        for number, (genetic, residual, heritability) in enumerate(np.mean(variances, axis=0)):
            summary = {
                "model": scan.model,
                "markers": scan.markers,
                "subgroup": scan.subset.restricts,
                "clones": len(clones),
                "covariates": design.shape[1] - 1,
                "groups": count,
                "genetic_variance": genetic if scan.mixed else None,
                "residual_variance": residual,
                "heritability": heritability if scan.mixed else None,
            }
            yield FittedAnalysis(*places[number], traits[number], summary, probed[number])


def _is_long_p3d(scan: ScanSettings, clones: int, kinships: ScanKinships) -> bool:
    """Whether it repays a quicker rotation, which costs as much to make as a few markers for each clone."""
    is_p3d = scan.mixed and scan.model != "exact_mlm"
    return is_p3d and scan.markers == "snps" and kinships.panel.variant_estimate > 8 * clones


def _variances(null: NullModel) -> tuple[float, float, float]:
    return null.genetic_variance, null.residual_variance, null.heritability


def _group_counts(
    scan: ScanSettings,
    kinship: np.ndarray,
    tree: np.ndarray,
    design: np.ndarray,
    traits: np.ndarray,
    executor: Executor,
) -> list[int]:
    if scan.groups:
        return [min(scan.groups, len(kinship))] * len(traits)
    counts, shared = compression.group_counts(len(kinship)), executor.share((kinship, tree))

    def logliks(count: int) -> np.ndarray:
        matrix, tree = shared.load()
        return compression.compressed_logliks(matrix, compression.groups_of(tree, count), design, traits)

    if len(kinship) >= _FAN_OUT_FROM:
        by_count = executor.map(logliks, counts, fit_memory([len(kinship)]))
    else:
        by_count = list(map(logliks, counts))
    # Where the kinship explains nothing every grouping ties, and the first, no compression, wins.
    return [counts[best] for best in np.argmax(np.array(by_count) >= np.max(by_count, axis=0) - 1e-3, axis=0)]
