"""Who a panel's columns are, and the order of their populations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from ceara.store.panel import Panel


@dataclass(frozen=True)
class LabelledPanel:
    """A panel, and ``members``: sample, clone, population and role, indexed by the panel's name for each column."""

    panel: Panel
    members: pd.DataFrame

    @classmethod
    def of(cls, panel: Panel, rows: pd.DataFrame) -> LabelledPanel:
        """Put the rows in the panel's order. A column without a population is in ``all``."""
        members = rows.reindex(panel.samples).rename_axis(None)
        return cls(panel, members.assign(population=members["population"].fillna("all")))


def ordered_populations(populations: Iterable[str], first: Sequence[str]) -> list[str]:
    """Return the distinct populations: those that are in ``first`` in its order, then the rest as they come."""
    present = dict.fromkeys(populations)
    return [name for name in dict.fromkeys([*first, *present]) if name in present]
