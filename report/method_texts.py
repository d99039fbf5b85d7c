"""The methods in words, a paragraph a stage, from the settings and from what the run chose.

A paragraph appears only if its stage left results.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath

from ceara.report.page import StudyResults


def paragraphs(results: StudyResults) -> list[str]:
    writers = (
        _genotypes,
        _markers,
        _donor,
        _kinship,
        _trials,
        _prediction,
        _association,
        _structure,
        _selection,
    )
    return [text for write in writers if (text := " ".join(write(results)))]


def _genotypes(results: StudyResults) -> Iterator[str]:
    if results.has("quality_steps") and len(steps := results.table("quality_steps")):
        applied = dict.fromkeys(f"{row.step} {row.threshold:g}" for row in steps.itertuples())
        yield f"Genotypes were filtered in this order: {', '.join(applied)}."
    if results.has("imputation_summary") and len(filled := results.table("imputation_summary")):
        yield f"{filled.filled.sum():,} missing calls were imputed by the {filled.method.iloc[0]} method."


def _markers(results: StudyResults) -> Iterator[str]:
    if not results.has("diagnostic_markers"):
        return
    how = results.settings.markers
    if how.file:
        yield f"Diagnostic markers came from {PurePath(how.file).name}, matched by position and allele."
    elif how.discover_in:
        yield (
            f"Diagnostic markers were sought in the panel {how.discover_in}: sites where the recipient "
            f"panel is fixed and the donors have the other allele, with at least {how.min_called:.0%} of "
            "each called."
        )
        if how.panel_size == "all":
            yield "Every sample with the role of recipient was in the recipient panel."
        else:
            yield (
                f"The recipient panel was the {how.panel_size} samples most distant from the donors in each "
                f"window of {how.distance_window:,} SNPs, after LD pruning ({how.pruning.window} SNPs, step "
                f"{how.pruning.step}, r² {how.pruning.r2:g}). A window with a mean distance below "
                f"{how.outlier_distance * how.distance_window:g} borrowed the nearest window's panel."
            )


def _donor(results: StudyResults) -> Iterator[str]:
    if results.has("window_dosages"):
        how = results.settings.introgression
        size = f"{how.window_markers:,} markers" if how.window_markers else f"{how.window / 1000:,.10g} kb"
        rule = how.homozygous.replace("_", " ")
        yield f"Donor dosage was averaged in windows of {size}; a dosage {rule} counted as homozygous."
    if results.has("segments"):
        file = results.settings.map.file
        distances = (
            f"the map {PurePath(file).name}" if file else f"{results.settings.map.rate or 1:g} cM per Mb"
        )
        yield f"Donor segments come from a hidden Markov model of the markers, with {distances}."
    if results.has("copying_windows") and (copying := results.settings.ancestry.copying):
        yield (
            f"Ancestry was also inferred by {copying.mode} haplotype copying (HAPMIX's model), with "
            f"{copying.generations:g} generations of admixture and a donor share of {copying.donor_share:g}."
        )


def _kinship(results: StudyResults) -> Iterator[str]:
    if not results.has("kinship_markers"):
        return
    sets = ", ".join(
        f"{row.kinship} {row.markers:,}" for row in results.table("kinship_markers").itertuples()
    )
    yield f"Kinships follow VanRaden's first method, as rrBLUP's A.mat, on these numbers of markers: {sets}."
    how = results.settings.markers
    if results.has("tag_sweep") and len(chosen := results.table("tag_sweep", where={"chosen": True})):
        best = chosen.iloc[0]
        if best.statistic == "none":
            yield "No threshold on LD gave a better partition than none, so no SNP was counted as a tag."
        else:
            yield f"By a sweep, a SNP with {best.statistic} above {best.threshold:.4g} was counted as a tag."
    elif results.has("diagnostic_markers") and not isinstance(how.tag_threshold, str):
        yield f"A SNP with {how.tag_statistic} above {how.tag_threshold:g} was counted as a tag of the donor."


def _trials(results: StudyResults) -> Iterator[str]:
    if not results.has("plot_values"):
        return
    how = results.settings.trials
    if logged := [name for name, trait in results.settings.traits.items() if trait.transform == "log"]:
        yield f"Analysed on the natural-log scale: {', '.join(logged)}."
    if how.outlier_limit:
        yield f"Plots with residuals beyond {how.outlier_limit:g} standard deviations were dropped."
    yield "Trials were screened by Wolfe's three rules." if how.curate else "No trial was screened out."
    if results.has("model_fits") and len(fits := results.table("model_fits", ["model"])):
        yield f"Models fitted across trials, by REML: {', '.join(fits.model.unique())}."
    if results.has("blups"):
        model = results.settings.blups.model
        yield f"Clone values are BLUPs of the {model} model, de-regressed by their reliability."


def _prediction(results: StudyResults) -> Iterator[str]:
    if results.has("prediction_fits") and len(fits := results.table("prediction_fits", ["model"])):
        yield f"Genomic prediction used GBLUP, with the models: {', '.join(fits.model.unique())}."
    if results.has("folds") and len(folds := results.table("folds", ["repeat", "fold"])):
        yield (
            f"Cross-validation used {folds.fold.nunique()} folds and {folds.repeat.nunique()} repeat(s), "
            "with the variances refitted in each fold."
        )


def _association(results: StudyResults) -> Iterator[str]:
    if not (results.has("association_scans") and (how := results.settings.association)):
        return
    scans = results.table("association_scans").drop_duplicates("scan")
    listed = "; ".join(f"{row.scan} ({row.model} on {row.markers})" for row in scans.itertuples())
    rules = {
        "bonferroni": f"p below {how.alpha:g} over the number of tests",
        "reciprocal": "p below 1 over the number of tests",
        "fdr": f"a false discovery rate of {how.alpha:g}",
    }
    yield f"Association scans: {listed}. Significance required {rules[how.threshold]}."


def _structure(results: StudyResults) -> Iterator[str]:
    how = results.settings.population
    if how and how.pca and results.has("pca_scores"):
        yield f"Principal components used {how.pca.scaling} scaling and a MAF above {how.pca.maf:g}."
    if results.has("admixture_fits") and len(fits := results.table("admixture_fits")):
        chosen = ", ".join(map(str, fits.k[fits.chosen]))
        tried = ", ".join(map(str, fits.k))
        yield f"ADMIXTURE's model was fitted for K = {tried}; K = {chosen} made the groups."


def _selection(results: StudyResults) -> Iterator[str]:
    if not (how := results.settings.selection):
        return
    if results.has("rankings") and how.weights:
        weights = ", ".join(f"{trait} {weight:g}" for trait, weight in how.weights.items())
        unit = "standard deviation" if how.standardize else "unit"
        yield f"The selection index weighed each {unit} of the predicted values so: {weights}."
    if results.has("crosses"):
        plan = how.crossing
        cap = "" if plan.max_inbreeding is None else f" and an expected inbreeding of {plan.max_inbreeding:g}"
        yield (
            f"Crosses were chosen on the mean of their best {100 * plan.selected_share:g}% of progeny, "
            f"with at most {plan.max_parent_uses} uses of a parent{cap}."
        )
