"""The selection stage: which clones to advance, which to cross, and which markers to assay."""

from __future__ import annotations

from collections.abc import Callable

import pandas as pd

from ceara.analyses.results import Skip
from ceara.analyses.selection.advancement import rank_clones
from ceara.analyses.selection.assays import shortlist_assays
from ceara.analyses.selection.crossing import plan_crosses
from ceara.analyses.selection.pedigree import check_pedigree
from ceara.analyses.selection.recombinants import find_recombinants
from ceara.analyses.selection.targets import follow_targets
from ceara.analyses.selection.values import load_values
from ceara.conf.sections.selection import SelectionSettings
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit


def run(context: Context) -> None:
    settings = context.settings.selection or SelectionSettings()
    values = load_values(context, settings)
    targets = follow_targets(context, settings)
    parts: dict[str, Callable[[], list[str]]] = {
        "advancement": lambda: rank_clones(context, settings, values, targets),
        "recombinants": lambda: find_recombinants(context, settings.recombinants, targets),
        "crossing": lambda: plan_crosses(context, settings.crossing, values, targets),
        "pedigree": lambda: check_pedigree(context, settings.pedigree_check),
        "assays": lambda: shortlist_assays(context, settings.assays, targets),
    }
    outcomes = []
    for name, part in parts.items():
        try:
            done, lacked = True, part()
        except Skip as reason:
            done, lacked = False, [str(reason)]
        for sentence in lacked:
            context.note(sentence)
        outcomes.append({"part": name, "done": done, "lacked": " ".join(lacked) or None})
    if not any(outcome["done"] for outcome in outcomes):
        raise Skip("no part of it has its inputs. Its notes say what each one needs.")
    context.write("selection_parts", pd.DataFrame(outcomes))


if __name__ == "__main__":
    submit("selection")
