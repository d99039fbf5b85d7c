"""The report on field trials, heritability, clone values and genomic prediction."""

from __future__ import annotations

import pandas as pd

from ceara.report import trial_figures
from ceara.report.cautions import beside_table, stage_warnings
from ceara.report.page import Chart, Facts, Part, Section, StudyResults, Text
from ceara.report.sections.trials_prediction import prediction_section
from ceara.report.sections.trials_trend import stability_section, trend_section
from ceara.report.sections.trials_values import values_section
from ceara.report.trait_names import TraitNames
from ceara.report.trial_figures import analysis_names
from ceara.report.trial_parts import KEY, by_estimate, listing, side_by_side


def sections(results: StudyResults) -> list[Section]:
    """A section for each analysis that has results."""
    builders = {
        "trial_designs": _trials,
        "model_fits": _partition,
        "trait_summaries": values_section,
        "prediction_fits": prediction_section,
    }
    tables = {name: results.table(name) for name in builders if results.has(name)}
    built = [builders[name](results, rows) for name, rows in tables.items() if len(rows)]
    built += [trend_section(results), stability_section(results)]
    return [section for section in built if section is not None]


def _trials(results: StudyResults, designs: pd.DataFrame) -> Section:
    values = results.table("plot_values", [*KEY, "value"])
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
    quality = results.table("trial_summaries")
    checked, findings = _trial_checks(results)
    if len(weighed := results.optional("trial_quality")):
        checked = _weights(results, weighed)
    parts += beside_table(checked, stage_warnings(results, "trials"))
    if len(curation):
        key = [*KEY, "trial"]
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
        # By default the rules decide nothing, and the checks speak instead.
        is_judged = results.settings.trials.curate or not checked
        if is_judged and (failed := int(curation["failed_rule"].notna().sum())):
            fate = "were kept"
            if results.settings.trials.curate:
                fate = (
                    "were left out: of every model under rule 1, and of the kinship models under the others"
                )
            findings.append(
                f"{failed:,} of {len(curation):,} trait-trials fail Wolfe's rules of genetic signal, and {fate}."
            )
        quality = quality.sort_values("failed_rule", kind="stable")
    if len(weighed):
        quality = quality.drop(columns=["model", "heritability"], errors="ignore")
    caption = "Each trial's values of each trait. Any that fail one of Wolfe's rules come first."
    parts += listing(
        "trial_summaries" if len(weighed) else "trial_quality", quality, caption, "trial_summaries"
    )
    parts += listing("trial_designs", designs, "Designs, inferred from the replicate and block columns.")
    dropped["file"] = dropped["file"].map(lambda path: path.rpartition("/")[2])
    dropped = dropped.drop(columns="plot")
    parts += listing("dropped_plots", dropped, "Values that were left out, and where they stand.")
    return Section("Field trials", parts, findings)


def _weights(results: StudyResults, quality: pd.DataFrame) -> list[Part]:
    caption = (
        "Every trial, those with a finding first. Heritability is that of one plot. Agreement correlates its clones' "
        "means with what the other trials predict. Weight is that of one of its plots in the clone values: 1 in the "
        "median trial, and 0 if it is left out. Links are the shared clones that its connection is worth."
    )
    ordered = quality.assign(sound=quality["finding"].isna()).sort_values(["sound", "weight"], kind="stable")
    columns = [*KEY, "trial", "heritability", "agreement", "weight", "finding", "links", "terms"]
    return listing("trial_quality", ordered[columns], caption + TraitNames(results).key(quality["trait"]))


def _trial_checks(results: StudyResults) -> tuple[list[Part], list[str]]:
    """The trials in which the checks found something, and a sentence that counts them."""
    if not results.has("trial_checks") or (checks := results.table("trial_checks")).empty:
        return [], []
    found = checks.dropna(subset="finding").sort_values("used", kind="stable")
    if found.empty:
        return [Text("The checks of values, units, copies and labels found nothing wrong in any trial.")], []
    caption = (
        "What the checks found, and whether the trial still counts. Agreement correlates its clones' means with "
        "what the other trials predict."
    )
    shown = found[[*KEY, "trial", "used", "finding", "heritability", "agreement"]]
    sentence = (
        f"The checks found something to look at in {len(found):,} of {len(checks):,} trait-trials, and "
        f"{(~found['used']).sum():,} of those do not count."
    )
    return listing("trial_checks", shown, caption), [sentence]


def _partition(results: StudyResults, fits: pd.DataFrame) -> Section | None:
    if not (fits["model"] == "all").any():
        return None
    fits = fits[fits["model"].isin(["null", "all", "background", "partitioned"])]
    split = fits[(fits["model"] == "partitioned") & fits["reason"].isna()]
    parts: list[Part] = []
    findings = []
    is_plain = results.settings.report.plain_chi_square
    suffix = "_plain" * is_plain
    if len(split):
        judged = split.assign(partition_p=split[f"partition_p{suffix}"], name=analysis_names(split))
        test = "by the plain chi-square" if is_plain else "allowing for the boundary at zero"
        caption = (
            "Heritability in the donor regions (diagnostic and tag markers) and in the rest of the genome. Stars "
            f"test the donor variance: * p < 0.05, ** p < 0.001, *** p < 0.0001, {test}."
        )
        parts.append(Chart("heritability_partition", trial_figures.heritability_partition(judged), caption))
        columns = ["records", "clones", "heritability", "donor_heritability", "donor_share", "partition_lrt"]
        shown = split[[*KEY, *columns, "partition_p", "partition_p_plain"]]
        parts += listing("heritability_partition", shown, "The plain p-value is the paper's.", "model_fits")
        findings.append(_partition_finding(judged))
        others = results.table("comparison_fits", where={"model": "partitioned"}).dropna(subset="donor_share")
        if len(others):
            caption = (
                "Random sets of as many markers give nearly the kinship of the rest, so their share is poorly "
                "determined. LDAK weights discount markers that are in strong LD."
            )
            figure = trial_figures.share_comparison(split, others)
            parts.append(Chart("donor_share_comparison", figure, caption))
    variances = results.table("variance_components")
    table = fits[[*KEY, "model", "records", "loglik", "aic", "heritability", f"null_p{suffix}", "reason"]]
    if len(variances := variances[variances["model"].isin(fits["model"])]):
        table = table.merge(side_by_side(variances, [*KEY, "model"], "term", "variance"), how="left")
    caption = "Multi-trial models and their variances."
    parts += listing("kinship_models", table.sort_values([*KEY, "aic"]), caption, "variance_components")
    correlations = results.table("kinship_correlations")
    caption = (
        "The less the donor and background kinships agree, the better their variances can be told apart."
    )
    parts += listing("kinship_correlations", correlations, caption)
    return Section("Heritability in donor regions" if len(split) else "Genomic heritability", parts, findings)


def _partition_finding(split: pd.DataFrame) -> str:
    clear = by_estimate(split[split["partition_p"] < 0.05], "donor_share", ascending=False)
    if clear.empty:
        return "No trait has significant genetic variance in the donor regions."
    shares = ", ".join(f"{row.donor_share:.0%} for {row.name}" for row in clear.head(3).itertuples())
    return (
        f"Donor regions hold significant genetic variance in {len(clear)} of {len(split)} analyses. Their share "
        f"of it is {shares}."
    )
