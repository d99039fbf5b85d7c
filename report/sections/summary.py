"""The opening page: the size of the study. The page adds every section's findings beneath."""

from __future__ import annotations

from ceara.report.page import Facts, Part, Section, StudyResults, Text


def summary(results: StudyResults) -> Section:
    facts: dict[str, int] = {}
    if results.has("clones"):
        facts["Genotyped clones"] = len(results.table("clones", ["clone"]))
    if results.has("markers"):
        facts["Markers"] = len(results.table("markers", ["pos"]))
    if results.has("diagnostic_markers"):
        facts["Diagnostic markers"] = len(results.table("diagnostic_markers", ["pos"]))
    if results.has("trial_designs"):
        trials = results.table("trial_designs", ["plots"])
        facts.update(Trials=len(trials), Plots=int(trials.plots.sum()))
    facts["Traits"] = sum(trait.analyse for trait in results.settings.traits.values())
    parts: list[Part] = [Facts({label: count for label, count in facts.items() if count})]
    if results.has("notes") and (count := (results.table("notes").level == "warning").sum()):
        warnings = "There is 1 warning" if count == 1 else f"There are {count} warnings"
        parts.append(Text(f"{warnings} to read in the next section before you act on this.", warning=True))
    return Section("Summary", parts)
