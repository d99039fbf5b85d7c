"""Tables as the page carries them: plain values in JSON, which its script sorts, searches and saves."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ceara.report.page import Listing


def show(value: Any) -> str:
    """A cell as the reader sees it. ``show`` in assets/report.js is the same rule.

    >>> [show(value) for value in (2015, 24121306, 0.123456, 3.2e-9, 123.45, True, None)]
    ['2,015', '24,121,306', '0.123', '3.2e-9', '123', 'yes', '']
    """
    value = plain(value)
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    if abs(value) < 0.001:
        digits, exponent = f"{value:.1e}".split("e")
        return f"{digits}e{int(exponent)}"
    return f"{value:.3g}"


def plain(value: Any) -> None | bool | int | float | str:
    """A value that JSON can hold. Fractions keep six digits."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return round(value) if 1e5 <= abs(value) < 1e15 or value == 0 else float(f"{value:.6g}")
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(show(item) for item in value)
    return value if isinstance(value, int | str) else str(value)


def script_json(value: Any) -> str:
    """JSON that is safe inside a script element: without ``<``, nothing in it can end the element."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


@dataclass(frozen=True)
class PageTable:
    """A listing's cells, column by column."""

    anchor: str
    caption: str
    source: str | None
    names: list[str]
    headings: list[str]
    columns: list[list[Any]]
    numeric: list[bool]
    clone_columns: list[int]
    total: int
    shown: int

    @classmethod
    def of(cls, listing: Listing, anchor: str, most_rows: int) -> PageTable:
        frame = listing.frame.head(most_rows)
        names = [str(name) for name in frame.columns]
        columns = [[plain(value) for value in values.tolist()] for _, values in frame.items()]
        return cls(
            anchor=anchor,
            caption=listing.caption,
            source=listing.source,
            names=names,
            headings=[listing.headings.get(name, name.replace("_", " ")) for name in names],
            columns=columns,
            numeric=[not any(isinstance(value, str | bool) for value in column) for column in columns],
            clone_columns=[index for index, name in enumerate(names) if name in listing.clone_columns],
            total=len(listing.frame),
            shown=listing.shown,
        )

    def held(self, most_rows: int) -> int:
        return min(most_rows, len(self.columns[0]) if self.columns else 0)

    def first_rows(self, most_rows: int) -> list[list[str]]:
        """What the page shows before its script runs, or without it."""
        count = min(self.shown, self.held(most_rows))
        return [[show(column[row]) for column in self.columns] for row in range(count)]

    def data(self, most_rows: int) -> str:
        return script_json(
            {
                "names": self.names,
                "headings": self.headings,
                "columns": [column[:most_rows] for column in self.columns],
                "numeric": self.numeric,
                "clones": self.clone_columns,
                "shown": self.shown,
                "cut": self.held(most_rows) < self.total,
            }
        )
