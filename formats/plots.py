"""Field plots: Breedbase's downloads as they come, or any table with a row for each plot."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from ceara.formats import headers
from ceara.formats.tables import TextTable, column_key, read_table
from ceara.formats.tables.cells import clean_text, lookalikes
from ceara.genome.errors import InputError, some_of

# What each column is called when the study has no column map, best first.
DESIGN_HEADERS: dict[str, tuple[str, ...]] = {
    "program": ("programName", "breedingProgramName", "breeding program", "programme"),
    "trial": ("studyName", "trial name", "study", "experiment", "environment", "env"),
    "clone": headers.CLONE,
    "location": ("locationName", "site", "loc", "local", "localidad"),
    "year": ("studyYear", "season", "ano", "año", "année"),
    "replicate": ("rep", "rep number", "replication", "replicate number", "repetição", "répétition"),
    "block": ("blockNumber", "blk", "bloc", "bloco", "bloque"),
    "entry_type": (),
}
LABELS = tuple(DESIGN_HEADERS)
_LEVEL, _UNIT, _SYNONYMS = "observationLevel", "observationUnitDbId", "germplasmSynonyms"
_IDENTIFIER = re.compile(r"[|.\s]([A-Z][A-Z0-9_]*[:.]\d{7})")

ColumnMap = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class PlotFile:
    """One file's plots: ``design`` has their labels, row for row with ``table``."""

    table: TextTable
    design: pd.DataFrame

    def values(self, variable: str) -> np.ndarray | None:
        header = find_variable(self.table, variable)
        return None if header is None else self.table.numbers(header, repeated=True)


@dataclass(frozen=True)
class Plots:
    """The plots of all of a study's files. Names are as written; numbers are parsed when asked for."""

    files: tuple[PlotFile, ...]
    remarks: list[str]

    @property
    def notes(self) -> list[str]:
        """Every row left out and everything assumed, so far."""
        return list(
            dict.fromkeys([*(note for file in self.files for note in file.table.notes), *self.remarks])
        )

    def anew(self) -> Plots:
        """The same plots with notes of their own, to which reading numbers adds."""
        tables = [replace(file.table, notes=list(file.table.notes)) for file in self.files]
        files = (PlotFile(table, file.design) for table, file in zip(tables, self.files, strict=True))
        return Plots(tuple(files), list(self.remarks))

    def clones(self) -> list[str]:
        return list(dict.fromkeys(name for file in self.files for name in file.design["clone"].unique()))

    def has(self, variable: str) -> bool:
        return any(find_variable(file.table, variable) for file in self.files)

    def synonyms(self) -> dict[str, tuple[str, ...]]:
        """Breedbase's other names for each clone of the files that have that column."""
        found: dict[str, tuple[str, ...]] = {}
        for file in self.files:
            if _SYNONYMS in file.table:
                for clone, cell in dict.fromkeys(
                    zip(file.design["clone"], file.table.names(_SYNONYMS), strict=True)
                ):
                    listed = (name.strip() for name in (cell or "").split(","))
                    found[clone] = tuple(dict.fromkeys(filter(None, (*found.get(clone, ()), *listed))))
        return found

    def frame(self, variables: Sequence[str] = ()) -> pd.DataFrame:
        """One row a plot: the ``LABELS`` (None where unknown), file, line, and each variable as float."""
        variables = list(dict.fromkeys(variables))
        for variable in variables:
            self._require(variable)
        parts = []
        for file in self.files:
            values = {variable: file.values(variable) for variable in variables}
            if lacking := [variable for variable, column in values.items() if column is None]:
                self.remarks.append(f"{file.table.path} has no column for {some_of(lacking)}.")
            parts.append(
                file.design.assign(**{name: np.nan if v is None else v for name, v in values.items()})
            )
        return self._each_plot_once(pd.concat(parts, ignore_index=True), variables)

    def _require(self, variable: str) -> None:
        if variable in (*LABELS, "file", "line", _UNIT):
            raise InputError(f"A trait or covariate cannot be named {variable!r}, which labels the plots.")
        if not self.has(variable):
            known = {
                header.split("|")[0].casefold(): header
                for file in self.files
                for header in file.table.columns
            }
            near = [key for key in known if variable.casefold() in key][:3]
            near = near or difflib.get_close_matches(variable.casefold(), list(known), n=3)
            hint = "The nearest are" if near else "The columns are"
            raise InputError(
                f"{some_of((file.table.path for file in self.files), 3)}: no column is named {variable!r}. "
                f"{hint} {some_of((repr(known[key]) for key in near or known), 15)}."
            )

    def _each_plot_once(self, plots: pd.DataFrame, variables: list[str]) -> pd.DataFrame:
        """Overlapping downloads hold some plots twice; Breedbase's identifier shows which."""
        key = ["trial", "clone", _UNIT]
        repeated = plots[_UNIT].notna() & plots.duplicated(key, keep=False)
        if repeated.any():
            copies = plots[repeated].groupby(key)
            for variable in variables:
                clash = copies[variable].transform("min") < copies[variable].transform("max")
                if clash.any():
                    same = (plots[key] == plots.loc[clash.idxmax(), key]).all(axis=1)
                    rows = plots[same].dropna(subset=variable).drop_duplicates(variable).iloc[:2]
                    places = " and ".join(
                        f"{file}, line {line}" for file, line in rows[["file", "line"]].values
                    )
                    raise InputError(
                        f"{places} give one plot two values of {variable!r}. Keep the right one."
                    )
                plots.loc[repeated, variable] = copies[variable].transform("first")
            again = repeated & plots.duplicated(key)
            self.remarks.append(f"{again.sum():,} row(s) repeat a plot ({_UNIT}); each plot counts once.")
            plots = plots[~again].reset_index(drop=True)
        unidentified = plots[plots[_UNIT].isna()].drop_duplicates(["trial", "file"])
        if len(split := unidentified["trial"][unidentified.duplicated("trial")].unique()):
            self.remarks.append(
                f"The trial(s) {some_of(split)} are in several files. Every row counts as a plot of its own, "
                "so make sure that no plot is there twice."
            )
        return plots.drop(columns=_UNIT)


def read_plots(
    paths: Sequence[str],
    *,
    columns: ColumnMap | None = None,
    trials: Sequence[str] | None = None,
    pool_programs: bool = False,
    sheet: str | None = None,
    missing: Sequence[str] = (),
) -> Plots:
    """Read plot files. A ``columns`` map is complete: labels that it does not name stay unknown."""
    files = [_read_file(path, columns, sheet, missing) for path in paths]
    remarks: list[str] = []
    for label in ("program", "trial", "location", "replicate"):
        labels = (name for file in files for name in file.design[label].dropna().unique())
        if label != "program" or not pool_programs:
            remarks += lookalikes(labels, label)
    if trials:
        files = _only_trials(files, trials, remarks)
    if pool_programs:
        files = [replace(file, design=file.design.assign(program="all")) for file in files]
    return Plots(tuple(files), remarks)


def find_variable(table: TextTable, variable: str) -> str | None:
    """A trait's header: as written, or by the name or identifier in ``dry yield|CO_334:0000014``."""
    if (header := table.find(variable)) is not None:
        return header
    wanted, by_identifier, by_name = column_key(variable), [], []
    asked = [column_key(found) for found in _IDENTIFIER.findall("|" + variable)[-1:]]
    for header in table.columns:
        # A composed trait lists its parts' identifiers, and its own last.
        if identifiers := list(_IDENTIFIER.finditer(header)):
            if column_key(identifiers[-1].group(1)) in (wanted, *asked):
                by_identifier.append(header)
            elif column_key(header[: identifiers[-1].start()]) == wanted:
                by_name.append(header)
    matches = by_identifier or by_name
    if len(matches) > 1:
        raise InputError(
            f"{table.path}: the columns {some_of(map(repr, matches))} could each be {variable!r}. "
            "Give the whole header."
        )
    return matches[0] if matches else None


def _read_file(path: str, columns: ColumnMap | None, sheet: str | None, missing: Sequence[str]) -> PlotFile:
    if columns:
        sources = {label: [name] if isinstance(name, str) else list(name) for label, name in columns.items()}
        table = read_table(path, [name for names in sources.values() for name in names], sheet=sheet)
    else:
        try:
            table = read_table(path, ["clone"], synonyms=DESIGN_HEADERS, sheet=sheet)
        except InputError as error:
            hint = " Name the columns in plots.columns." if "has no column" in str(error) else ""
            raise InputError(f"{error}{hint}") from None
        sources = {label: [label] for label in LABELS if label in table}
    table.also_missing = frozenset(clean_text(code).casefold() for code in missing)
    table = _plots_only(table, sources["clone"][0])
    design = {label: _labels(table, label, sources.get(label, [])) for label in LABELS}
    if "trial" not in sources:
        design["trial"] = _inferred_trials(table, sources)
    elif (blank := pd.isna(design["trial"])).any():
        raise table.error(int(blank.argmax()), sources["trial"][0], "the plot has no trial. Fill it in.")
    if "program" not in sources:
        design["program"] = np.full(len(table), "all", dtype=object)
    elif (blank := pd.isna(design["program"])).any():
        design["program"][blank] = "unknown"
        table.notes.append(f"{path}: {blank.sum():,} plot(s) have no programme, and are put in 'unknown'.")
    design[_UNIT] = _labels(table, _UNIT, [_UNIT] if _UNIT in table else [])
    return PlotFile(table, pd.DataFrame(design, dtype=object).assign(file=path, line=table.lines))


def _plots_only(table: TextTable, clone: str) -> TextTable:
    if _LEVEL in table:
        levels = pd.Series(table.text(_LEVEL)).str.casefold()
        other = ~levels.isin(["plot", ""]).to_numpy()
        if other.all():
            raise table.error(0, _LEVEL, f"the rows are of level {levels[0]!r}. Download the plot level.")
        if other.any():
            kinds = some_of(levels[other].unique())
            table.notes.append(f"{table.path}: left out {other.sum():,} row(s) that are not plots ({kinds}).")
            table = table.take(~other)
    unnamed = pd.isna(table.names(clone))
    if unnamed.all():
        raise table.error(0, clone, "no plot names a clone. Is it the right column?")
    if unnamed.any():
        lines = some_of(table.lines[unnamed])
        table.notes.append(f"{table.path}: left out {unnamed.sum():,} row(s) without a clone (line {lines}).")
        table = table.take(~unnamed)
    return table


def _labels(table: TextTable, label: str, sources: Sequence[str]) -> np.ndarray:
    """One label for each row; several columns are joined by ``_``, and a missing part makes it missing."""
    if not sources:
        return np.full(len(table), None, dtype=object)
    parts = []
    for source in sources:
        codes, names = pd.factorize(table.names(source) if label == "clone" else table.labels(source))
        parts.append(np.array([*(_tidy_label(name, label) for name in names), None], dtype=object)[codes])
    if len(parts) == 1:
        return parts[0]
    return np.array(
        [None if None in row else "_".join(row) for row in zip(*parts, strict=True)], dtype=object
    )


def _tidy_label(name: str, label: str) -> str:
    if label == "entry_type":
        return column_key(name)
    if label in ("replicate", "block") and name.isdecimal():
        return name.lstrip("0") or "0"
    return re.sub(r"^([12])[,. ](\d{3})$", r"\1\2", name) if label in ("year", "trial") else name


def _inferred_trials(table: TextTable, sources: Mapping[str, Sequence[str]]) -> np.ndarray:
    parts = [name for label in ("location", "year") for name in sources.get(label, [])]
    if not parts:
        table.notes.append(f"{table.path} has no trial column, so the file is taken as one trial.")
        name = PurePosixPath(table.path.removesuffix(".gz")).stem
        return np.full(len(table), name, dtype=object)
    for part in parts:
        table.names(part, required=True)
    table.notes.append(
        f"{table.path} has no trial column, so each {' and '.join(parts)} is taken as a trial."
    )
    return _labels(table, "trial", parts)


def _only_trials(files: list[PlotFile], trials: Sequence[str], remarks: list[str]) -> list[PlotFile]:
    present = list(dict.fromkeys(trial for file in files for trial in file.design["trial"].unique()))
    wanted = [clean_text(trial) for trial in trials]
    if absent := [trial for trial in wanted if trial not in present]:
        near = difflib.get_close_matches(absent[0], present, n=3) or present
        raise InputError(
            f"plots.trials names {some_of(map(repr, absent))}, which no plot file has. "
            f"They have {some_of(map(repr, near))}."
        )
    masks = [file.design["trial"].isin(wanted).to_numpy() for file in files]
    remarks.append(f"Left out {sum((~mask).sum() for mask in masks):,} plot(s) that are not in plots.trials.")
    return [
        PlotFile(file.table.take(mask), file.design[mask].reset_index(drop=True))
        for file, mask in zip(files, masks, strict=True)
        if mask.any()
    ]
