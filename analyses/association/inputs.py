"""What the scans need from the lake and from the user's files. Each is read once, however many scans ask."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from ceara.conf.sections.association import AssociationSettings, ScanSettings, SubsetSettings
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_clone_values, load_names
from ceara.transforms.association.sources import PanelSource, Source, WindowSource

_WINDOW_TABLES = {"windows": "window_dosages", "ancestry": "ancestry_dosages"}


class Absent(InputError):
    """The study lacks something that one scan needs. An optional scan is then skipped."""


class ScanInputs:
    def __init__(self, context: Context, settings: AssociationSettings) -> None:
        self.context, self.settings = context, settings
        self.panel = context.clone_panel()
        self.clones = pd.Index(self.panel.samples)
        self.values = load_clone_values(context)
        self.traits = list(dict.fromkeys(self.values["trait"]))
        self._sources: dict[str, Source] = {}
        self._tables: dict[str, pd.DataFrame] = {}

    def require_traits(self, key: str, names: list[str]) -> None:
        if unknown := [name for name in names if name not in self.traits]:
            raise Absent(
                f"{key} names {some_of(unknown)}, but the traits with clone values are {some_of(self.traits, 20)}."
            )

    def _require_table(self, table: str, mend: str) -> pd.DataFrame:
        found = self.context.read(table) if self.context.has(table) else pd.DataFrame()
        if not len(found):
            raise Absent(f"the study has no {table}. {mend}")
        return found

    @cached_property
    def responses(self) -> dict[tuple[str, str], np.ndarray]:
        """Each programme and trait's value for every clone of the panel, NaN where it has none."""
        column = "value" if self.settings.response == "blup" else "deregressed"
        known = self.values.dropna(subset=column)
        if absent := sorted(set(known["clone"]) - set(self.clones)):
            self.context.note(
                f"Clones with values but no genotypes are not scanned: {some_of(absent)}.", len(absent)
            )
        return {
            key: rows.set_index("clone")[column].reindex(self.clones).to_numpy(float)
            for key, rows in known.groupby(["program", "trait"], sort=False)
        }

    def source(self, markers: str) -> Source:
        if markers in self._sources:
            return self._sources[markers]
        if markers == "snps":
            diagnostic = (
                self.context.read("diagnostic_markers") if self.context.has("diagnostic_markers") else None
            )
            self._sources[markers] = PanelSource.of(self.panel, diagnostic)
        else:
            dosages = self._require_table(
                _WINDOW_TABLES[markers], "They need diagnostic markers, and clones with donor alleles."
            )
            self._sources[markers] = WindowSource.of(dosages, self.panel.samples)
        return self._sources[markers]

    def chosen(self, subset: SubsetSettings) -> np.ndarray:
        """Which clones of the panel are in the subset."""
        chosen = np.ones(len(self.clones), bool)
        for column, wanted in (("population", subset.populations), ("group", subset.groups)):
            if wanted:
                labels = self._labels(column)
                if unknown := [name for name in wanted if name not in set(labels)]:
                    known = some_of(sorted(labels.dropna().unique()), 20) or "none"
                    raise Absent(f"subset.{column}s names {some_of(unknown)}, but the clones have: {known}.")
                chosen &= labels.isin(wanted).to_numpy()
        if subset.trait is not None:
            low, high = (
                bound if given is None else given
                for given, bound in ((subset.min, -np.inf), (subset.max, np.inf))
            )
            chosen &= self._observed(subset.trait).between(low, high).to_numpy()
        return chosen

    def _labels(self, column: str) -> pd.Series:
        table = "clones" if column == "population" else "groups"
        rows = self._require_table(table, "Add the population section, with its admixture fits.")
        return rows.set_index("clone")[column].dropna().astype(str).reindex(self.clones)

    def _observed(self, trait: str) -> pd.Series:
        """On the trait's own scale, which a BLUP is not."""
        self.require_traits("subset.trait", [trait])
        from_plots = self.context.settings.clone_values is None
        rows = self.context.read("plot_values", where={"trait": trait}) if from_plots else self.values
        return rows[rows["trait"] == trait].groupby("clone")["value"].mean().reindex(self.clones)

    def covariates(self, scan: ScanSettings) -> pd.DataFrame:
        """A row for every clone of the panel, with NaN where one is unknown. The PCs are not among them."""
        parts = [pd.DataFrame(index=self.clones)]
        if scan.structure == "groups":
            groups = self._labels("group")
            parts.append(
                pd.get_dummies(groups, prefix="group", dtype=float).where(groups.notna(), axis=0).iloc[:, :-1]
            )
        if scan.structure == "admixture":
            fits = self._require_table(
                "admixture_fits", "Add the population section, with its admixture fits."
            )
            shares = self.context.read("admixture", where={"k": int(fits.loc[fits["chosen"], "k"].iloc[0])})
            shares = shares.pivot(index="clone", columns="component", values="share").add_prefix("Q")
            parts.append(shares.iloc[:, :-1].reindex(self.clones))
        if scan.covariates is not None:
            if scan.covariates not in self._tables:
                self._tables[scan.covariates] = load_names(self.context).read_table(
                    scan.covariates, self.context
                )
            table = self._tables[scan.covariates]
            if unknown := [name for name in scan.covariate_columns if name not in table]:
                raise InputError(
                    f"{scan.covariates} has no column of numbers named {some_of(unknown)}. "
                    f"For covariate_columns, choose from {some_of(table.columns, 20)}."
                )
            parts.append(table[scan.covariate_columns or table.columns].reindex(self.clones))
        return pd.concat(parts, axis=1)
