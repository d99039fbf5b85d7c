"""A user's own frame of plots, made into the frame that `read_plots` returns."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence

import pandas as pd

from ceara.analyses.plot_input import DESCRIPTORS, read_plots
from ceara.genome.errors import InputError, some_of


def as_plots(frame: pd.DataFrame, variables: Sequence[str] | None) -> pd.DataFrame:
    """Return the ``DESCRIPTORS`` and these columns of numbers, or all of them. ``attrs["notes"]`` has the notes."""
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError("Give the plots as a DataFrame with a row for each, such as read_plots returns.")
    if not set(DESCRIPTORS) <= set(frame):
        return _read_as_file(frame, variables)
    numbers = list(frame.drop(columns=DESCRIPTORS).select_dtypes(["number", "bool"]))
    if absent := [name for name in variables or () if name not in numbers]:
        raise InputError(
            f"The plots have no column of numbers {some_of(absent)}. They have {some_of(numbers)}."
        )
    if frame[["program", "trial", "clone"]].isna().any(axis=None):
        raise InputError("Some plots have no program, trial or clone. Name them, or drop those rows.")
    labels = {name: frame[name].astype(str).where(frame[name].notna(), None) for name in DESCRIPTORS[:-1]}
    return frame[[*DESCRIPTORS, *numbers]].astype(dict.fromkeys(numbers, float)).assign(**labels)


def _read_as_file(frame: pd.DataFrame, variables: Sequence[str] | None) -> pd.DataFrame:
    """Put the frame through the reader of plot files, so that one set of rules finds its trials and traits."""
    with tempfile.TemporaryDirectory(prefix="ceara-") as folder:
        path = f"{folder}/frame.csv"
        frame.to_csv(path, index=any(name is not None and name not in frame for name in frame.index.names))
        try:
            plots = read_plots(path, traits=variables)
        except InputError as error:
            text = str(error).replace(
                " Name the columns in plots.columns.", " Name the clones' column clone."
            )
            raise InputError(text.replace(path, "The frame")) from None
    plots.attrs["notes"] = [note.replace(path, "The frame") for note in plots.attrs["notes"]]
    return plots.replace({"file": {path: "frame"}})
