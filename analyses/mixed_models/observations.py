"""The records of a model: one for each row of the data and trait that has a value."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ceara.analyses.mixed_models.terms import Columns
from ceara.formats.pedigree import name_text
from ceara.genome.errors import InputError, some_of

TRAIT = "trait"


def text_of(labels: Iterable[object]) -> pd.Index:
    """Labels as text, so that 7, 7.0 and "7" are one name."""
    return pd.Index([name_text(label) for label in labels], dtype=object)


def of_one_type(column: pd.Series) -> pd.Series:
    """A column that mixes numbers and text, as pandas may read a long file, as text."""
    if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
        return column.map(name_text, na_action="ignore")
    return column


def resembling(name: object, choices: Iterable[object]) -> str:
    """A sentence that names the closest of `choices`, if one is close."""
    folded = {str(choice).casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).casefold(), folded, 1, 0.75)
    return f" {name!r} resembles {folded[close[0]]!r}." if close else ""


@dataclass(frozen=True)
class Factor:
    """Each record's place among the `labels` that occur, or -1 where a value is missing."""

    codes: np.ndarray
    labels: pd.Index


@dataclass(frozen=True)
class Observations:
    """Record i is row `rows[i]` of `data`, for the trait `traits[trait[i]]`.

    With several traits, the column `trait` names each record's.
    """

    data: pd.DataFrame
    rows: np.ndarray
    trait: np.ndarray
    traits: list[str]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def has_traits(self) -> bool:
        return len(self.traits) > 1

    def take(self, records: np.ndarray) -> Observations:
        return Observations(self.data, self.rows[records], self.trait[records], self.traits)

    def levels_in_data(self, names: Sequence[str]) -> pd.Index:
        """A factor's labels as text, with those of the rows that were left out."""
        trait, rows = np.divmod(np.arange(len(self.data) * len(self.traits)), len(self.data))
        return text_of(Observations(self.data, rows, trait, self.traits).factor(names).labels)

    def names(self, columns: Columns | None) -> list[str]:
        """The columns of "a", "a:b" or ("a", "b")."""
        if isinstance(columns, str):
            return [columns] if columns in self.data else [name.strip() for name in columns.split(":")]
        return list(columns or [])

    def with_trait(self, columns: Columns | None) -> list[str]:
        """Those columns, and `trait` if there are several."""
        names = self.names(columns)
        return names + [TRAIT] * (self.has_traits and TRAIT not in names)

    def column(self, name: str) -> pd.Series:
        if name == TRAIT and (self.has_traits or name not in self.data):
            return pd.Series(pd.Categorical.from_codes(self.trait, self.traits))
        if name not in self.data:
            raise InputError(
                f"The data have no column {name!r}.{resembling(name, self.data)} "
                f"They have {some_of(self.data, 12)}."
            )
        return self.data[name].iloc[self.rows]

    def where(self, faulty: np.ndarray) -> str:
        """The rows of these records, for a message."""
        rows = np.unique(self.rows[faulty])
        return f"{len(rows):,} row(s), with index {some_of(self.data.index[rows])}"

    def numbers(self, name: str | Mapping[str, str]) -> np.ndarray:
        """A column of numbers, with NaN where one is missing. A mapping has a column for each trait."""
        if isinstance(name, Mapping):
            if absent := [trait for trait in self.traits if trait not in name]:
                raise InputError(f"{dict(name)} names no column for {some_of(absent)}.")
            return np.array([self.numbers(name[trait]) for trait in self.traits])[
                self.trait, np.arange(len(self))
            ]
        given = self.column(name)
        values = pd.to_numeric(given, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        if (faulty := ~np.isfinite(values) & given.notna().to_numpy()).any():
            raise InputError(
                f"The column {name!r} must hold finite numbers, but has {given[faulty].iloc[0]!r}: "
                f"{self.where(faulty)}."
            )
        return values

    def factor(self, names: Sequence[str]) -> Factor:
        """The combinations of these columns, in their order. An interaction's labels are joined by colons."""
        codes, parts = np.zeros(len(self), dtype=np.int64), []
        for name in names:
            own, labels = pd.factorize(of_one_type(self.column(name)), sort=True)
            parts.append((own, pd.Index(np.asarray(labels))))
            present = (codes >= 0) & (own >= 0)
            combined = np.unique((codes * len(labels) + own)[present], return_inverse=True)[1]
            codes = np.full(len(self), -1)
            codes[present] = combined
        if not parts:
            return Factor(codes, pd.Index([None], dtype=object))
        found, first = np.unique(codes, return_index=True)
        columns = [labels[own[first[found >= 0]]] for own, labels in parts]
        if len(columns) == 1:
            return Factor(codes, columns[0])
        return Factor(codes, pd.Index(map(":".join, zip(*map(text_of, columns), strict=True)), dtype=object))

    def complete_factor(self, names: Sequence[str]) -> Factor:
        """A factor that every record must have."""
        factor = self.factor(names)
        if (absent := factor.codes < 0).any():
            raise InputError(
                f"{':'.join(names)} is missing in {self.where(absent)}. Fill it in, or drop them."
            )
        return factor
