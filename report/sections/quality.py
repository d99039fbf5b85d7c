"""What quality control removed, and what imputation filled."""

from __future__ import annotations

import pandas as pd

from ceara.report.page import Chart, Facts, Part, Section, StudyResults, Text, table_listing
from ceara.report.style import BLUE, GREY, VERMILION, new_figure, shorten

_STEPS = {
    "min_sample_call_rate": "Sample call rate below {:g}",
    "min_heterozygosity": "Heterozygosity below {:g}",
    "max_heterozygosity": "Heterozygosity above {:g}",
    "min_call_rate": "Call rate below {:g}",
    "min_mean_depth": "Mean depth below {:g}",
    "max_mean_depth": "Mean depth above {:g}",
    "min_allelic_r2": "Allelic R2 below {:g}",
    "min_dosage_r2": "Dosage R2 below {:g}",
    "min_maf": "Minor allele frequency below {:g}",
    "min_hwe_p": "Hardy-Weinberg p below {:g}",
    "thin": "Under {:,.0f} bp after a kept site",
}
_METHODS = {"mean": "each marker's mean", "lasso": "a lasso on neighbouring markers", "beagle": "Beagle"}


def sections(results: StudyResults) -> list[Section]:
    checked = [_quality(results)] if results.has("sample_quality") else []
    return checked + ([_imputation(results)] if results.has("imputation_summary") else [])


def _quality(results: StudyResults) -> Section:
    steps = results.table("quality_steps")
    samples = results.table("sample_quality").merge(
        results.table("dropped_samples"), on=["panel", "sample"], how="left"
    )
    removed = {unit: int(steps["removed"][steps["unit"] == unit].sum()) for unit in ("samples", "variants")}
    parts: list[Part] = [
        Facts(
            {
                "Samples checked": len(samples),
                "Samples removed": removed["samples"],
                "Variants removed": removed["variants"],
                "Median call rate": f"{samples['call_rate'].median():.1%}",
            }
        )
    ]
    if len(steps):
        filters = [
            _STEPS[step].format(at) for step, at in zip(steps["step"], steps["threshold"], strict=True)
        ]
        shown = steps.assign(filter=filters)[["panel", "filter", "unit", "removed", "left", "untested"]]
        caption = (
            "The filters, in the order that they ran. Untested variants pass: their files lack the measure."
        )
        parts.append(table_listing("quality_steps", shown, caption))
    parts.append(_sample_chart(samples, steps))
    if removed["samples"]:
        dropped = samples[samples["step"].notna()].sort_values("call_rate")
        parts.append(table_listing("dropped_samples", dropped, "The samples that were removed."))
    finding = f"Quality control removed {removed['samples']:,} samples and {removed['variants']:,} variants."
    return Section("Quality control", parts, [finding] if any(removed.values()) else [])


def _sample_chart(samples: pd.DataFrame, steps: pd.DataFrame) -> Chart:
    panels = list(samples.groupby("panel", sort=False))
    figure, all_axes = new_figure(1, len(panels), height=3.2)
    for axes, (panel, rows) in zip(all_axes, panels, strict=True):
        failed = rows["step"].notna()
        for chosen, label, colour, mark in (
            (~failed, "Kept", BLUE, "o"),
            (failed, "Removed", VERMILION, "X"),
        ):
            if chosen.any():
                x, y = rows["call_rate"][chosen], rows["heterozygosity"][chosen].fillna(0)
                axes.scatter(x, y, s=16, c=colour, marker=mark, lw=0, alpha=0.7, label=label, rasterized=True)
        for row in steps[(steps["panel"] == panel) & (steps["unit"] == "samples")].itertuples():
            line = axes.axvline if row.step == "min_sample_call_rate" else axes.axhline
            line(row.threshold, color=GREY, linestyle="--", linewidth=0.8)
        axes.set(xlabel="Call rate", ylabel="Heterozygosity", title=shorten(panel))
        if failed.any():
            axes.legend()
    caption = (
        "Each sample's calls before the filters. Few calls point to poor DNA; very high heterozygosity, "
        "to a mixed sample or a wide hybrid."
    )
    return Chart("sample_quality", figure, caption)


def _imputation(results: StudyResults) -> Section:
    summary = results.table("imputation_summary")
    total, method = summary[["variants", "added", "dropped", "filled"]].sum(), summary["method"].iloc[0]
    facts = {
        "Variants": total["variants"],
        "Calls filled": total["filled"],
        "Variants left out": total["dropped"],
    }
    if total["added"]:
        facts["Variants added from the reference"] = total["added"]
    text = (
        f"Missing calls were filled by {_METHODS[method]}. The analyses use the result, the panel "
        f"{summary['panel'].iloc[0]}; the raw calls stay in the lake."
    )
    listing = summary.drop(columns=["panel", "method"])
    parts: list[Part] = [
        Text(text),
        Facts({label: int(count) for label, count in facts.items()}),
        table_listing("imputation_summary", listing, "Imputation on each chromosome."),
    ]
    return Section("Imputation", parts)
