"""What the sections on trials, clone values and prediction share: the layout of their tables."""

from __future__ import annotations

import pandas as pd

from ceara.report.page import Listing, Part

KEY = ["program", "trait"]


def listing(name: str, frame: pd.DataFrame, caption: str, source: str | None = None) -> list[Part]:
    """Without the columns that say nothing; no listing of an empty table."""
    if frame.empty:
        return []
    frame = frame.dropna(axis=1, how="all")
    if "program" in frame and (frame["program"] == "all").all():
        frame = frame.drop(columns="program")
    return [Listing(name, frame, caption, source=source or name)]


def by_estimate(frame: pd.DataFrame, column: str, ascending: bool = True) -> pd.DataFrame:
    """Sort by four decimals. Estimates at a bound tie, and their last digits differ between machines."""
    return frame.sort_values(column, key=lambda values: values.round(4), ascending=ascending, kind="stable")


def side_by_side(frame: pd.DataFrame, index: list[str], column: str, value: str) -> pd.DataFrame:
    """A column for each level of `column`, in order of appearance."""
    wide = frame.pivot(index=index, columns=column, values=value)
    return wide[frame[column].unique()].rename_axis(columns=None).reset_index()
