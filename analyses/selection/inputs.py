"""What the parts of selection work from, and what each returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from ceara.analyses.clone_names import CloneNames
from ceara.analyses.kinships import Kinships
from ceara.analyses.results import Results
from ceara.conf.sections.selection import SelectionSettings
from ceara.models.genetic_map import GeneticMap
from ceara.store.panel import Panel
from ceara.store.row_filters import Where


@dataclass(frozen=True)
class SelectionInputs:
    """Any of these may be absent or empty: each part of selection says what it lacks."""

    genotypes: Panel | None  # By clone.
    tables: Mapping[str, pd.DataFrame]  # Those of ``tables_to_read`` that there are.
    given_values: pd.DataFrame | None  # The user's clone values, which take the place of BLUPs.
    traits: Sequence[str]  # The names that a weight or a limit may have.
    marker_effects: Callable[[Where], pd.DataFrame] | None  # Reads some rows of that large table.
    kinships: Kinships | None
    genetic_map: GeneticMap
    names: CloneNames | None
    lower_is_better: Sequence[str]  # The traits for which the scans took less to be better.
    genome: str | None  # The assembly's FASTA file.


def selected_traits(settings: SelectionSettings) -> list[str]:
    """Return the traits that have a weight or a limit."""
    return list({**settings.weights, **settings.limits})


def tables_to_read(
    settings: SelectionSettings, *, has_given_values: bool
) -> dict[str, tuple[list[str] | None, Where | None]]:
    """Return the columns and the rows that selection needs of each result table, with None for all."""
    ends = ["start", "end", "start_low", "start_high", "end_low", "end_high"]
    parts: dict[str, tuple[list[str] | None, Where | None]] = {
        "segments": (["clone", "chrom", "copies", *ends], None),
        "donor_regions": (None, None),
        "region_status": (["clone", "region", "copies", "dosage"], None),
        "genetic_load": (["clone", "region", "total"], None),
        "association_scans": (["scan", "model"], None),
        "loci": (None, {"scan": settings.scans} if settings.scans else None),
        "pedigree": (["clone", "female", "male"], None),
    }
    of_traits = {"trait": selected_traits(settings)}
    if selected_traits(settings) and not has_given_values:
        parts["blups"] = (["program", "trait", "clone", "blup", "reliability"], of_traits)
        parts["trait_summaries"] = (["program", "trait", "intercept"], None)
    if settings.weights:
        parts["predictions"] = (None, of_traits)
        if settings.checks is None:
            parts["plot_values"] = (["clone", "entry_type"], None)
    return parts


class PartResults(Results):
    """Results with ``caveats``: the notes on what was absent or calls for care, which the report puts first."""

    caveats: Sequence[str] = ()

    def with_caveats(self, caveats: Sequence[str]) -> Self:
        self.caveats = caveats
        for caveat in caveats:
            self.note(caveat)
        return self
