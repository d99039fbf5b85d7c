"""The report on field trials, heritability, clone values and genomic prediction."""

from __future__ import annotations

import pandas as pd

from ceara.report import prediction_figures, trial_figures
from ceara.report.page import Chart, Facts, Listing, Part, Section, StudyResults, Text
from ceara.report.trial_figures import analysis_names

_KEY = ["program", "trait"]
_BOXES = "Boxes hold the middle half of the folds, and whiskers 90%."


def sections(results: StudyResults) -> list[Section]:
    """A section for each analysis that has results."""
    builders = {
        "trial_designs": _trials,
        "model_fits": _partition,
        "trait_summaries": _clone_values,
        "prediction_fits": _prediction,
    }
    tables = {name: results.table(name) for name in builders if results.has(name)}
    built = [builders[name](results, rows) for name, rows in tables.items() if len(rows)]
    return [section for section in built if section is not None]


def _listing(name: str, frame: pd.DataFrame, caption: str, source: str | None = None) -> list[Part]:
    """Without the columns that say nothing; no listing of an empty table."""
    if frame.empty:
        return []
    frame = frame.dropna(axis=1, how="all")
    if "program" in frame and (frame["program"] == "all").all():
        frame = frame.drop(columns="program")
    return [Listing(name, frame, caption, source=source or name)]


def _side_by_side(frame: pd.DataFrame, index: list[str], column: str, value: str) -> pd.DataFrame:
    """A column for each level of `column`, in order of appearance."""
    wide = frame.pivot(index=index, columns=column, values=value)
    return wide[frame[column].unique()].rename_axis(columns=None).reset_index()


def _trials(results: StudyResults, designs: pd.DataFrame) -> Section:
    values = results.table("plot_values", [*_KEY, "value"])
    dropped, curation = results.table("dropped_plots"), results.table("trial_curation")
    facts = {
        "Trials": len(designs),
        "Plots": int(designs["plots"].sum()),
        "Clones": len(results.table("plot_counts")),
        "Values dropped": len(dropped),
    }
    parts: list[Part] = [Facts(facts)]
    if len(values):
        logged = {name for name, how in results.settings.traits.items() if how.transform == "log"}
        figure = trial_figures.distributions(values, logged)
        caption = "Valid plot values, on the scale that is analysed."
        parts.append(Chart("trait_distributions", figure, caption))
    quality, findings = results.table("trial_summaries"), []
    if len(curation):
        key = [*_KEY, "trial"]
        fits = results.table("trial_fits").dropna(subset="heritability")
        fits = fits[fits["model"].isin(["iid", "all"])].sort_values("model").drop_duplicates(key, keep="last")
        quality = quality.merge(fits[[*key, "model", "heritability"]], how="left").merge(curation, how="left")
        if len(fits):
            caption = (
                "Each point is a trial: its heritability with independent clones or, where clones are not "
                "replicated, with the kinship. The rules are those of Wolfe et al. (2019)."
            )
            figure = trial_figures.trial_quality(quality.dropna(subset="heritability"))
            parts.append(Chart("trial_quality", figure, caption))
        if failed := int(curation["failed_rule"].notna().sum()):
            fate = "were kept" if curation["used"].all() else "were left out"
            findings.append(
                f"{failed:,} of {len(curation):,} trait-trials fail the checks of genetic signal, and {fate}."
            )
        quality = quality.sort_values("failed_rule", kind="stable")
    caption = "Each trial and trait, those that fail first."
    parts += _listing("trial_quality", quality, caption, "trial_summaries")
    parts += _listing("trial_designs", designs, "Designs, inferred from the replicate and block columns.")
    dropped["file"] = dropped["file"].map(lambda path: path.rpartition("/")[2])
    dropped = dropped.drop(columns="plot")
    parts += _listing("dropped_plots", dropped, "Values that were left out, and where they stand.")
    return Section("Field trials", parts, findings)


def _partition(results: StudyResults, fits: pd.DataFrame) -> Section | None:
    if not (fits["model"] == "all").any():
        return None
    fits = fits[fits["model"].isin(["null", "all", "background", "partitioned"])]
    split = fits[(fits["model"] == "partitioned") & fits["reason"].isna()]
    parts: list[Part] = []
    findings = []
    if len(split):
        caption = (
            "Heritability in the donor regions (diagnostic and tag markers) and in the rest of the genome. Stars "
            "test the donor variance: * p < 0.05, ** p < 0.001, *** p < 0.0001, allowing for the boundary at zero."
        )
        parts.append(Chart("heritability_partition", trial_figures.heritability_partition(split), caption))
        columns = ["records", "clones", "heritability", "donor_heritability", "donor_share", "partition_lrt"]
        shown = split[[*_KEY, *columns, "partition_p", "partition_p_plain"]]
        parts += _listing("heritability_partition", shown, "The plain p-value is the paper's.", "model_fits")
        findings.append(_partition_finding(split.assign(name=analysis_names(split))))
        others = results.table("comparison_fits", where={"model": "partitioned"}).dropna(subset="donor_share")
        if len(others):
            caption = (
                "Random sets of as many markers give nearly the kinship of the rest, so their share is poorly "
                "determined. LDAK weights discount markers that are in strong LD."
            )
            figure = trial_figures.share_comparison(split, others)
            parts.append(Chart("donor_share_comparison", figure, caption))
    variances = results.table("variance_components")
    table = fits[[*_KEY, "model", "records", "loglik", "aic", "heritability", "null_p", "reason"]]
    if len(variances := variances[variances["model"].isin(fits["model"])]):
        table = table.merge(_side_by_side(variances, [*_KEY, "model"], "term", "variance"), how="left")
    caption = "Multi-trial models and their variances."
    parts += _listing("kinship_models", table.sort_values([*_KEY, "aic"]), caption, "variance_components")
    correlations = results.table("kinship_correlations")
    caption = (
        "The less the donor and background kinships agree, the better their variances can be told apart."
    )
    parts += _listing("kinship_correlations", correlations, caption)
    return Section("Heritability in donor regions" if len(split) else "Genomic heritability", parts, findings)


def _partition_finding(split: pd.DataFrame) -> str:
    clear = split[split["partition_p"] < 0.05].sort_values("donor_share", ascending=False)
    if clear.empty:
        return "No trait has significant genetic variance in the donor regions."
    shares = ", ".join(f"{row.donor_share:.0%} for {row.name}" for row in clear.head(3).itertuples())
    return (
        f"Donor regions hold significant genetic variance in {len(clear)} of {len(split)} analyses. Their share "
        f"of it is {shares}."
    )


def _clone_values(results: StudyResults, summaries: pd.DataFrame) -> Section:
    model = summaries["model"].iloc[0]
    table = summaries.drop(columns=["model", "intercept"])
    variances = results.table("variance_components", where={"model": model})
    if len(variances):
        errors = variances["se"].map(lambda se: "" if pd.isna(se) else f" ({se:.2g})")
        variances["shown"] = variances["variance"].map("{:.4g}".format) + errors
        variances["term"] += "_variance"
        table = table.merge(_side_by_side(variances, _KEY, "term", "shown"), how="left")
    caption = (
        "Values, variances (with standard errors) and broad-sense heritability: of one plot, of a clone's mean, "
        "and by Cullis's method. The ratios divide by the clone variance."
    )
    parts = _listing("trait_summaries", table, caption)
    for row in results.table("model_fits", where={"model": model}).dropna(subset="reason").itertuples():
        parts.append(Text(f"{row.trait} ({row.program}) has no clone values: {row.reason}.", warning=True))
    blups = results.table("blups")
    correlations = results.table("trait_correlations").dropna(subset="correlation")
    findings = []
    if len(correlations):
        top = correlations.loc[correlations["correlation"].abs().idxmax()]
        pair = _side_by_side(blups[blups["program"] == top["program"]], ["clone"], "trait", "blup")
        pair = pair.set_index("clone")[[top["trait_a"], top["trait_b"]]].dropna()
        marker, genotypes = _shared_marker(results, top)
        pair = pair.assign(genotype=genotypes.reindex(pair.index).fillna("unknown"))
        of_program = correlations[correlations["program"] == top["program"]]
        figure = trial_figures.trait_pair(of_program, pair, marker)
        caption = (
            f"The most closely related traits: r = {top['correlation']:.2f} over {top['clones']:,} clones"
        )
        caption += "." if top["program"] == "all" else f" of {top['program']}."
        caption += f" Symbols give the genotype at {marker}, a lead marker of one of them." if marker else ""
        parts.append(Chart("trait_correlations", figure, caption))
        parts += _listing("trait_correlations", correlations, "Correlations between the traits' BLUPs.")
    if len(fitted := summaries.dropna(subset="heritability")):
        best = fitted.assign(name=analysis_names(fitted)).sort_values("heritability")
        ends = best.iloc[[0, -1]].drop_duplicates()
        levels = " to ".join(f"{row.heritability:.2f} for {row.name}" for row in ends.itertuples())
        findings.append(
            f"The broad-sense heritability of one plot {'runs from' if len(ends) > 1 else 'is'} {levels}."
        )
    if len(blups):
        blups["trait"] += " BLUP"
        wide = _side_by_side(blups, ["program", "clone"], "trait", "blup")
        first = wide.columns[2]
        parts += _listing("blups", wide.sort_values(first, ascending=False), f"Clone values, by {first}.")
    return Section("Clone values", parts, findings)


def _shared_marker(results: StudyResults, pair: pd.Series) -> tuple[str | None, pd.Series]:
    """The strongest lead of either trait, preferably one that they share, and the clones' genotypes there."""
    key, traits = ["scan", *_KEY, "locus"], [pair["trait_a"], pair["trait_b"]]
    if results.has("locus_genotypes"):
        where = {"program": pair["program"], "trait": traits}
        genotypes = results.table("locus_genotypes", where=where).dropna(subset="genotype")
        loci = results.table("loci", where=where).merge(genotypes[key].drop_duplicates()).sort_values("p")
        if len(loci):
            shared = results.table("shared_loci", key, where=where | {"other_trait": traits}).merge(loci)
            lead = (shared.sort_values("p") if len(shared) else loci).head(1)
            return lead["marker"].iloc[0], genotypes.merge(lead[key]).set_index("clone")["genotype"]
    return None, pd.Series(dtype=object)


def _prediction(results: StudyResults, fits: pd.DataFrame) -> Section:
    parts: list[Part] = []
    findings = []
    accuracy = results.table("accuracy").dropna(subset="accuracy")
    if len(accuracy):
        figure = prediction_figures.accuracies(accuracy)
        parts.append(Chart("prediction_accuracy", figure, f"Cross-validation. {_BOXES}"))
        means = accuracy.groupby([*_KEY, "model"], sort=False, as_index=False)["accuracy"].mean()
        wide = _side_by_side(means, _KEY, "model", "accuracy")
        parts += _listing("accuracy", wide, "Each model's mean accuracy.")
        if len(overall := means[means["model"] == "all"]["accuracy"]):
            span = " to ".join(dict.fromkeys(f"{value:.2f}" for value in (overall.min(), overall.max())))
            findings.append(f"Markers predict the values of untested clones with an accuracy of {span}.")
    differences = results.table("accuracy_differences")
    differences = differences.dropna(subset=["partitioned_gain", "all_gain"], how="all")
    if len(differences):
        figure = prediction_figures.donor_gains(differences, results.table("accuracy_gains"))
        caption = (
            f"Accuracy gained from donor markers: by fold (A), and against their heritability (B). {_BOXES}"
        )
        parts.append(Chart("prediction_donor_gain", figure, caption))
    parts += _listing("prediction_fits", fits, "The models behind the predictions.")
    predictions = results.table("predictions")
    ranks = predictions.groupby(_KEY)["gebv"].rank(ascending=False, method="first")
    predictions = predictions.loc[ranks.sort_values(kind="stable").index]
    caption = "Predicted values without the mean, each trait's highest first."
    parts += _listing("predictions", predictions, caption)
    return Section("Genomic prediction", parts, findings)
