"""Clone values, their heritability and their correlations."""

from __future__ import annotations

import pandas as pd

from ceara.report import trial_figures
from ceara.report.cautions import beside_table, stage_warnings
from ceara.report.page import Chart, Part, Section, StudyResults, Text
from ceara.report.trait_names import TraitNames
from ceara.report.trial_parts import KEY, by_estimate, listing, side_by_side


def values_section(results: StudyResults, summaries: pd.DataFrame) -> Section:
    model, names = summaries["model"].iloc[0], TraitNames(results)
    table = summaries.drop(columns=["model", "intercept"])
    variances = results.table("variance_components", where={"model": model})
    if len(variances):
        errors = variances["se"].map(lambda se: "" if pd.isna(se) else f" ({se:.2g})")
        variances["shown"] = variances["variance"].map("{:.4g}".format) + errors
        variances["term"] += "_variance"
        table = table.merge(side_by_side(variances, KEY, "term", "shown"), how="left")
    caption = (
        "Values, variances (with standard errors) and broad-sense heritability: of one plot, of a clone's mean, "
        "and by Cullis's method. The ratios divide by the clone variance."
    )
    parts = listing("trait_summaries", table, caption)
    for row in results.table("model_fits", where={"model": model}).dropna(subset="reason").itertuples():
        parts.append(Text(f"{row.trait} ({row.program}) has no clone values: {row.reason}."))
    blups = results.table("blups")
    correlations = results.table("trait_correlations").dropna(subset="correlation")
    findings = []
    if len(correlations):
        top = correlations.loc[correlations["correlation"].abs().idxmax()]
        pair = side_by_side(blups[blups["program"] == top["program"]], ["clone"], "trait", "blup")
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
        parts += listing("trait_correlations", correlations, "Correlations between the traits' BLUPs.")
    if len(fitted := summaries.dropna(subset="heritability")):
        where = (" in " + fitted["program"]) if fitted["program"].nunique() > 1 else ""
        best = by_estimate(fitted.assign(name=fitted["trait"].map(names.__getitem__) + where), "heritability")
        ends = best.iloc[[0, -1]].drop_duplicates()
        levels = " to ".join(f"{row.heritability:.2f} for {row.name}" for row in ends.itertuples())
        findings.append(
            f"The broad-sense heritability of one plot {'runs from' if len(ends) > 1 else 'is'} {levels}."
        )
    values = _values(blups, names) if len(blups) else []
    return Section(
        "Clone values", [*parts, *beside_table(values, stage_warnings(results, "blups"))], findings
    )


def _values(blups: pd.DataFrame, names: TraitNames) -> list[Part]:
    """A row for each clone: each trait as measured and against the checks, and then the BLUPs."""
    kinds = {"own_scale": "as measured", "above_checks": "above checks", "blup": "BLUP"}
    long = blups.melt([*KEY, "clone"], list(kinds), "kind").dropna(subset="value")
    long = long.assign(order=pd.factorize(long["trait"])[0], is_blup=long["kind"] == "blup")
    long = long.sort_values(["is_blup", "order"], kind="stable")
    wide = side_by_side(
        long.assign(trait=long["trait"] + " " + long["kind"].map(kinds)),
        ["program", "clone"],
        "trait",
        "value",
    )
    first = wide.columns[2]
    caption = f"Clone values, by {first}. A BLUP is a difference from the mean, on the analysed scale."
    return listing("blups", wide.sort_values(first, ascending=False), caption + names.key(blups["trait"]))


def _shared_marker(results: StudyResults, pair: pd.Series) -> tuple[str | None, pd.Series]:
    """The strongest lead of either trait, preferably one that they share, and the clones' genotypes there."""
    key, traits = ["scan", *KEY, "locus"], [pair["trait_a"], pair["trait_b"]]
    if results.has("locus_genotypes"):
        where = {"program": pair["program"], "trait": traits}
        genotypes = results.table("locus_genotypes", where=where).dropna(subset="genotype")
        loci = results.table("loci", where=where).merge(genotypes[key].drop_duplicates()).sort_values("p")
        if len(loci):
            shared = results.table("shared_loci", key, where=where | {"other_trait": traits}).merge(loci)
            lead = (shared.sort_values("p") if len(shared) else loci).head(1)
            return lead["marker"].iloc[0], genotypes.merge(lead[key]).set_index("clone")["genotype"]
    return None, pd.Series(dtype=object)
