"""The genetic trend, and how clones differ between locations."""

from __future__ import annotations

import pandas as pd

from ceara.report import prediction_figures
from ceara.report.page import Chart, Part, Section, StudyResults
from ceara.report.selection_parts import first_few
from ceara.report.trait_names import TraitNames
from ceara.report.trial_parts import KEY, by_estimate, listing, side_by_side


def trend_section(results: StudyResults) -> Section | None:
    if (trend := results.optional("genetic_trend")).empty:
        return None
    is_predicted = trend["source"] == "predictions"
    trend = trend[is_predicted == is_predicted.groupby([trend[name] for name in KEY]).transform("any")]
    names, several = TraitNames(results), trend["program"].nunique() > 1
    logged = {name for name, how in results.settings.traits.items() if how.transform == "log"}
    caption = (
        "The mean of each year's or cycle's new clones, less the first one's, without the checks. Bars reach two "
        "standard errors. Breeding values are shown where the trait has them, and otherwise clone values."
    )
    parts: list[Part] = [
        Chart("genetic_trend", prediction_figures.trend(trend, logged), caption + names.key(trend["trait"])),
        *listing("genetic_trend", trend, "On the analysed scale. The rate is the gain a year or cycle."),
    ]
    rates = trend.drop_duplicates(KEY)
    clear = rates[rates["rate"].abs() > 2 * rates["rate_se"]]
    changes = [
        f"{names[row.trait]}{f' in {row.program}' * several} by {row.rate:+.2g} ± {row.rate_se:.2g}"
        f"{' natural-log units' * (row.trait in logged)} a {row.basis}"
        for row in clear.itertuples()
    ]
    finding = f"New clones changed in {first_few(changes, 3)}."
    if clear.empty:
        finding = "No trait's genetic trend is over two standard errors from zero."
    return Section("Genetic trend", parts, [finding])


def stability_section(results: StudyResults) -> Section | None:
    if (values := results.optional("location_values")).empty:
        return None
    names, correlations = TraitNames(results), results.table("location_correlations")
    tested = values[values["plots"] > 0]
    wide = side_by_side(
        values.assign(location="at " + values["location"]), [*KEY, "clone"], "location", "own_scale"
    )
    overall = results.table("blups", [*KEY, "clone", "own_scale", "location_sd"])
    counts = tested.groupby([*KEY, "clone"]).size().rename("locations_tested").reset_index()
    shown = overall.rename(columns={"own_scale": "overall"}).merge(counts).merge(wide)
    caption = (
        "Each clone's value at each location, as the trait was measured; where it was not grown, that comes from "
        "the other locations. Location sd is the spread of its differences from the locations' means, on the "
        "analysed scale, and is low in a stable clone."
    )
    parts = [
        *listing(
            "location_correlations",
            by_estimate(correlations, "correlation"),
            "Genetic correlations between locations, the lowest first. Near 1, clones rank alike at both.",
        ),
        *listing(
            "location_values",
            shown.sort_values(["locations_tested", "overall"], ascending=False),
            caption + names.key(values["trait"]),
        ),
    ]
    return Section("Stability across locations", parts, _least_alike(correlations, names))


def _least_alike(correlations: pd.DataFrame, names: TraitNames) -> list[str]:
    """Only locations that share clones: the others' correlation is the model's guess."""
    seen = correlations[correlations["clones"] >= 10].dropna(subset="correlation")
    shown = seen["correlation"].round(2)
    lowest = seen[shown == shown.min()].sort_values("clones", ascending=False, kind="stable")
    others = [
        f"{names[row.trait]} at {row.location_a} and {row.location_b}" for row in lowest[1:].itertuples()
    ]
    as_low = f" It is as low for {first_few(others, 2)}." if others else ""
    return [
        f"The lowest genetic correlation between locations is {row.correlation:.2f}: for {names[row.trait]} at "
        f"{row.location_a} and {row.location_b}, which share {row.clones:,} clones.{as_low}"
        for row in lowest[:1].itertuples()
    ]
