"""For later stages: the clones behind the names in a user's file, and the samples file's row for a sample."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ceara.conf.settings import Settings
from ceara.formats.clone_values import read_clone_values
from ceara.formats.samples import COLUMNS, read_samples
from ceara.genome.errors import InputError, some_of
from ceara.models.names.register import Register, clone_of
from ceara.models.names.roster import match_file, rows_for

if TYPE_CHECKING:
    from ceara.jobs.context import Context


def reconcile_names(context: Context, names: Iterable[str], source: str = "a file") -> np.ndarray:
    """The clone for each name of one file, by the rules that joined the plots. Samples' names serve too.

    A name that fits no clone comes back unchanged, for the caller to count; so does one that fits several,
    with a warning.
    """
    written = [str(name) for name in names]
    known = context.read("names")
    clones = context.read("clones") if context.has("clones") else pd.DataFrame(columns=["sample", "clone"])
    register = Register([*clones["clone"], *known["clone"]], context.settings.names.sample_patterns)
    register.add_aliases(known[known["source"] == "aliases"][["name", "clone"]].values)
    by_sample = dict(zip(clones["sample"], clones["clone"], strict=True))
    for name, clone in (*known[["name", "clone"]].values, *by_sample.items()):
        if name != clone:
            register.add_synonym(name, clone)
    matches = match_file(register, written, by_sample)
    unsure = [name for name, match in matches.items() if match.method == "own_name" and match.candidates]
    if unsure:
        context.warn(
            f"{len(unsure):,} name(s) in {source} are not joined. Each fits several clones, or one "
            f"that the file also has: {some_of(unsure)}. Give their clones in the alias table."
        )
    return np.array([clone_of(name, matches[name]) for name in written], dtype=object)


def load_clone_table(context: Context, path: str) -> pd.DataFrame:
    """``read_clone_values`` under the reconciled names, with its notes reported: for values and covariates."""
    values = read_clone_values(path)
    for note in values.attrs.pop("notes"):
        context.note(note)
    clones = pd.Index(reconcile_names(context, values.index, path), name="clone")
    if clones.has_duplicates:
        clone = clones[clones.duplicated()][0]
        raise InputError(
            f"{path}: {some_of(values.index[clones == clone])} are all the clone {clone!r}. Keep one row."
        )
    return values.set_axis(clones)


def sheet_rows(settings: Settings, samples: Sequence[str]) -> pd.DataFrame:
    """The samples file's row for each of these samples, in their order: sample, clone, population, role and
    the file's other columns, all None for a sample that it does not list.
    """
    sheet = read_samples(settings.samples) if settings.samples else pd.DataFrame(columns=list(COLUMNS))
    return rows_for(sheet, list(samples), settings.names.sample_patterns).drop(columns="listed_as")
