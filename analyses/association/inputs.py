"""What the scans test, in which clones, and with which covariates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ceara.analyses.ancestry.segments import oriented_markers
from ceara.analyses.clone_choice import trait_means, within_limits
from ceara.analyses.clone_names import CloneNames
from ceara.analyses.directions import Directions
from ceara.analyses.labels import table_by_clone
from ceara.analyses.results import Results, Skip
from ceara.conf.fields import Methods
from ceara.conf.sections.association import MARKER_TABLES, AssociationSettings, ScanSettings, SubsetSettings
from ceara.execution.frames import collect_arrow
from ceara.genome.errors import InputError, some_of
from ceara.store.panel import Panel
from ceara.transforms.association.sources import PanelSource, Source, WindowSource
from ceara.transforms.introgression import donor_sums, marker_windows

_ADD_ADMIXTURE = "Add the population section, with its admixture fits."


@dataclass
class ScanInputs:
    """The arguments of ``scan``, and the ``results`` that take the notes. A file is read once for all scans.

    A method raises ``Skip`` if something that one scan needs is absent.
    """

    panel: Panel
    values: pd.DataFrame
    tables: Mapping[str, pd.DataFrame]
    names: CloneNames
    settings: AssociationSettings
    directions: Directions
    methods: Methods
    results: Results
    given_covariates: pd.Series | pd.DataFrame | None = None  # For every scan.
    _sources: dict[str, Source] = field(default_factory=dict)
    _files: dict[str, pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def clones(self) -> pd.Index:
        return pd.Index(self.panel.samples)

    @cached_property
    def traits(self) -> list[str]:
        return list(dict.fromkeys(self.values["trait"]))

    @cached_property
    def segments(self) -> WindowSource | None:
        """The windows' donor copies by the called segments; None if there are none."""
        dosages = self.tables.get("ancestry_dosages", ())
        return WindowSource.of(dosages, self.panel.samples) if len(dosages) else None

    @cached_property
    def scans(self) -> dict[str, ScanSettings]:
        """The scans of the settings, or else mixed models of the SNPs and of the donor's copies."""
        scans = {"mlm": ScanSettings()}
        if self.methods == "published" and len(self.tables.get("window_dosages", ())):
            scans["windows"] = ScanSettings(markers="windows")
        elif self.methods == "default" and self.segments is not None:
            scans["windows"] = ScanSettings(markers="ancestry", coding="genotype")
        return self.settings.scans or scans

    def counts_segments(self, scan: ScanSettings) -> bool:
        """Whether a scan's threshold is for its independent segments, and not for each of its windows."""
        return self.methods == "default" and scan.markers != "snps"

    def require_traits(self, key: str, names: list[str], error: type[InputError] = Skip) -> None:
        if unknown := [name for name in names if name not in self.traits]:
            raise error(
                f"{key} names {some_of(unknown)}, but the traits with clone values are {some_of(self.traits, 20)}."
            )

    def _require_table(self, table: str, mend: str) -> pd.DataFrame:
        if not len(self.tables.get(table, ())):
            raise Skip(f"the study has no {table}. {mend}")
        return self.tables[table]

    @cached_property
    def responses(self) -> dict[tuple[str, str], np.ndarray]:
        """Each programme and trait's value for every clone of the panel, NaN where it has none."""
        column = "value" if self.settings.response == "blup" else "deregressed"
        known = self.values.dropna(subset=column)
        if absent := sorted(set(known["clone"]) - set(self.clones)):
            self.results.note(
                f"Clones with values but no genotypes are not scanned: {some_of(absent)}.", len(absent)
            )
        return {
            key: rows.set_index("clone")[column].reindex(self.clones).to_numpy(float)
            for key, rows in known.groupby(["program", "trait"], sort=False)
        }

    def source(self, markers: str) -> Source:
        """Return the SNPs or the windows that a scan tests."""
        if markers == "ancestry" and self.segments is not None:
            return self.segments
        if markers not in self._sources and markers == "snps":
            self._sources[markers] = PanelSource.of(self.panel, self.tables.get("diagnostic_markers"))
        elif markers not in self._sources:
            mend = "They need diagnostic markers, and clones with donor alleles."
            if markers == "windows" and (count := self.settings.window_markers):
                dosages = self._marker_runs(self._require_table("diagnostic_markers", mend), count)
            else:
                dosages = self._require_table(MARKER_TABLES[markers], mend)
            self._sources[markers] = WindowSource.of(dosages, self.panel.samples)
        return self._sources[markers]

    def _marker_runs(self, markers: pd.DataFrame, count: int) -> pd.DataFrame:
        """The rows of ``window_dosages``, for windows of ``count`` diagnostic markers."""
        markers = oriented_markers(markers, self.results)
        windows = markers.join(marker_windows(markers, 1, count))
        sums = donor_sums(self.panel, windows, [], np.zeros(len(self.clones), int), 2, {})
        return collect_arrow(sums.window_dosages).to_pandas(strings_to_categorical=True)

    def chosen(self, subset: SubsetSettings) -> np.ndarray:
        """Which clones of the panel are in the subset."""
        chosen = np.ones(len(self.clones), bool)
        for column, wanted in (("population", subset.populations), ("group", subset.groups)):
            if wanted:
                labels = self._labels(column)
                if unknown := [name for name in wanted if name not in set(labels)]:
                    known = some_of(sorted(labels.dropna().unique()), 20) or "none"
                    raise Skip(f"subset.{column}s names {some_of(unknown)}, but the clones have: {known}.")
                chosen &= labels.isin(wanted).to_numpy()
        if subset.trait is not None:
            self.require_traits("subset.trait", [subset.trait])
            means = trait_means(self.tables.get("plot_values", self.values), subset.trait, "subset.trait")
            chosen &= within_limits(means.reindex(self.clones), subset.min, subset.max)
        return chosen

    def _labels(self, column: str) -> pd.Series:
        table = "clones" if column == "population" else "groups"
        rows = self._require_table(table, _ADD_ADMIXTURE)
        return rows.set_index("clone")[column].dropna().astype(str).reindex(self.clones)

    def covariates(self, scan: ScanSettings) -> pd.DataFrame:
        """A row for every clone of the panel, with NaN where one is unknown. The PCs are not among them."""
        parts = [pd.DataFrame(index=self.clones)]
        if scan.structure == "groups":
            groups = self._labels("group")
            indicators = pd.get_dummies(groups, prefix="group", dtype=float).where(groups.notna(), axis=0)
            parts.append(indicators.iloc[:, :-1])
        if scan.structure == "admixture":
            fits = self._require_table("admixture_fits", _ADD_ADMIXTURE)
            shares = self._require_table("admixture", "Give it with admixture_fits.")
            shares = shares[shares["k"] == fits.loc[fits["chosen"], "k"].iloc[0]]
            shares = shares.pivot(index="clone", columns="component", values="share").add_prefix("Q")
            parts.append(shares.iloc[:, :-1].reindex(self.clones))
        if scan.covariates is not None:
            if scan.covariates not in self._files:
                self._files[scan.covariates] = self.names.read_table(scan.covariates, self.results)
            table = self._files[scan.covariates]
            if unknown := [name for name in scan.covariate_columns if name not in table]:
                raise InputError(
                    f"{scan.covariates} has no column of numbers named {some_of(unknown)}. "
                    f"For covariate_columns, choose from {some_of(table.columns, 20)}."
                )
            parts.append(table[scan.covariate_columns or table.columns].reindex(self.clones))
        if self.given_covariates is not None:
            table = table_by_clone(self.given_covariates, self.panel.samples, "covariates").infer_objects()
            if scan.model == "simple":
                raise InputError('The simple model has no covariates. Use model="glm".')
            if text := list(table.select_dtypes(exclude=["number", "bool"])):
                raise InputError(
                    f"The covariates {some_of(text)} are not numbers. Code them with pd.get_dummies."
                )
            parts.append(table.astype(float).replace([np.inf, -np.inf], np.nan).reindex(self.clones))
        return pd.concat(parts, axis=1)
