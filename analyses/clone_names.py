"""The clones behind the names in a user's file, and the samples file's row for a sample."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ceara.formats.clone_values import read_clone_values
from ceara.formats.samples import COLUMNS, read_samples
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes
from ceara.models.names.register import Register, clone_of
from ceara.models.names.roster import match_file, rows_for
from ceara.store.panel import Panel


@dataclass(frozen=True)
class CloneNames:
    """The tables ``names`` and ``clones`` (None without genotypes), and ``names.sample_patterns``."""

    known: pd.DataFrame
    clones: pd.DataFrame | None
    patterns: Sequence[str] = ()

    @classmethod
    def of(cls, clones: Sequence[str]) -> CloneNames:
        """For clones that have no other names."""
        return cls(
            pd.DataFrame(columns=["source", "name", "clone"]),
            pd.DataFrame({"sample": clones, "clone": clones}),
        )

    def reconcile(self, names: Iterable[str], source: str, notes: Notes) -> np.ndarray:
        """Return the clone for each name of one file, by the rules that joined the plots. Samples' names serve too.

        A name that fits no clone comes back unchanged, for the caller to count; so does one that fits several,
        with a warning.
        """
        written, known = [str(name) for name in names], self.known
        by_sample = {} if self.clones is None else dict(self.clones[["sample", "clone"]].to_numpy().tolist())
        register = Register([*by_sample.values(), *known["clone"]], self.patterns)
        register.add_aliases(known[known["source"] == "aliases"][["name", "clone"]].values)
        for name, clone in (*known[["name", "clone"]].values, *by_sample.items()):
            if name != clone:
                register.add_synonym(name, clone)
        matches = match_file(register, written, by_sample)
        unsure = [name for name, match in matches.items() if match.method == "own_name" and match.candidates]
        if unsure:
            notes.warn(
                f"{len(unsure):,} name(s) in {source} are not joined. Each fits several clones, or one "
                f"that the file also has: {some_of(unsure)}. Give their clones in the alias table."
            )
        return np.array([clone_of(name, matches[name]) for name in written], dtype=object)

    def read_table(self, path: str, notes: Notes) -> pd.DataFrame:
        """Read a table of values or covariates, with one row for each clone, indexed by its reconciled name."""
        values = read_clone_values(path)
        notes.note_each(values.attrs.pop("notes"))
        clones = pd.Index(self.reconcile(values.index, path, notes), name="clone")
        if clones.has_duplicates:
            clone = clones[clones.duplicated()][0]
            raise InputError(
                f"{path}: {some_of(values.index[clones == clone])} are all the clone {clone!r}. Keep one row."
            )
        return values.set_axis(clones)


def under_clone_names(plots: pd.DataFrame, names: pd.DataFrame) -> pd.DataFrame:
    """Return the plots with each name in ``clone`` replaced by its clone in the table ``names``, if it has one."""
    names = names[names["source"] == "plots"]
    clones = plots["clone"].map(dict(zip(names["name"], names["clone"], strict=True)))
    return plots.assign(clone=clones.where(clones.notna(), plots["clone"]))


def sheet_rows(path: str | None, patterns: Sequence[str], samples: Sequence[str]) -> pd.DataFrame:
    """Return the samples file's row for each of these samples, in their order.

    The columns are sample, clone, population, role and the file's others; all None for a sample that it lacks.
    """
    sheet = read_samples(path) if path else pd.DataFrame(columns=list(COLUMNS))
    return rows_for(sheet, list(samples), patterns).drop(columns="listed_as")


def without_excluded(panel: Panel, path: str | None, patterns: Sequence[str]) -> Panel:
    """Return the panel without the samples that the samples file excludes, so that they enter no frequency."""
    rows = sheet_rows(path, patterns, panel.samples)
    if (kept := rows["sample"][rows["role"] != "exclude"]).empty:
        raise InputError(f"{path} excludes every sample of the panel {panel.name}.")
    return panel.with_samples(kept)
