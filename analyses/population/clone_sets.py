"""The clones that are described, and the named sets among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd

from ceara.analyses.clone_choice import require_known, trait_means, within_limits
from ceara.analyses.clone_names import CloneNames
from ceara.analyses.labels import ByClone, population_labels
from ceara.analyses.results import Results, Skip
from ceara.conf.sections.population import SubsetSettings
from ceara.genome.chromosomes import natural_order
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes
from ceara.genome.regions import Region
from ceara.store.panel import Panel

Label = tuple[str, str]  # A grouping, and the name of one of its sets.
EVERYONE: Label = ("all", "all")
Populations: TypeAlias = "ByClone | CloneSets | None"


@dataclass
class CloneSets:
    """A panel, and sets of its clones as column numbers. ``compare`` is ``population.compare``."""

    panel: Panel
    sets: dict[Label, np.ndarray]
    compare: Sequence[str] | None = None
    left_out: set[str] = field(default_factory=set)  # The optional subsets that could not be made.

    @classmethod
    def of(cls, panel: Panel, populations: Populations, notes: Notes) -> CloneSets:
        """Make the set of all clones, and one for each population, or for each group of an admixture fit."""
        if isinstance(populations, CloneSets):
            return populations
        require_two_clones(panel, notes)
        clone_sets = cls(panel, {EVERYONE: np.arange(len(panel.samples))})
        if populations is not None:
            grouping = "group" if isinstance(populations, Results) else "population"
            clone_sets.add(grouping, _as_labels(populations, panel.samples, notes))
        return clone_sets

    @property
    def clones(self) -> np.ndarray:
        return np.array(self.panel.samples, object)

    def names(self, grouping: str) -> list[str]:
        return [label[1] for label in self.sets if label[0] == grouping]

    def add(self, grouping: str, labels: pd.Series) -> None:
        """Make a set for each value of ``labels``, which is indexed by clone."""
        labels = labels.reindex(self.clones)
        for name in sorted(labels.dropna().unique(), key=lambda name: (natural_order(name), name)):
            self.sets[grouping, name] = np.flatnonzero(labels == name)

    def add_subset(
        self, name: str, subset: SubsetSettings, observations: pd.DataFrame, names: CloneNames, notes: Notes
    ) -> None:
        """Make the set of the clones that meet every condition. See ``trait_means`` for ``observations``."""
        key, chosen = f"population.subsets.{name}", np.arange(len(self.clones))
        for grouping, wanted in (("population", subset.populations), ("group", subset.groups)):
            require_known(wanted, self.names(grouping), f"{key}.{grouping}s")
            if wanted:
                chosen = np.intersect1d(chosen, np.concatenate([self.sets[grouping, x] for x in wanted]))
        if subset.clones:
            listed = names.reconcile(subset.clones, key, notes)
            require_known(list(listed), self.panel.samples, f"{key}.clones")
            chosen = chosen[pd.Index(self.clones[chosen]).isin(listed)]
        if subset.trait:
            values = trait_means(observations, subset.trait, f"{key}.trait").reindex(self.clones[chosen])
            if unmeasured := int(values.isna().sum()):
                notes.note(f"{key}: {unmeasured:,} clones have no value of {subset.trait}.", unmeasured)
            chosen = chosen[within_limits(values, subset.min, subset.max, subset.top, subset.bottom)]
        if len(chosen) < 2:
            raise InputError(
                f"{key} holds {len(chosen)} genotyped clone(s), but needs two. Widen its conditions."
            )
        self.sets["subset", name] = chosen

    def compared(self) -> dict[Label, np.ndarray]:
        """Return the set of all clones, then the sets of the groupings that are compared, then the subsets."""
        groupings = self.compare or ["population" if len(self.names("population")) > 1 else "group"]
        wanted = {"all", "subset", *(name for name in groupings if len(self.names(name)) > 1)}
        return {label: columns for label, columns in self.sets.items() if label[0] in wanted}

    def find(self, name: str, key: str) -> np.ndarray | None:
        """Return the subset, population or group of this name; None for a subset that was left out."""
        if name in self.left_out:
            return None
        by_name = {label[1]: columns for label, columns in self.sets.items()}
        require_known([name], list(by_name), key)
        return by_name[name]

    def within(self, notes: Notes, region: Region, key: str) -> Panel:
        """Return the panel in a region. A preset may name a chromosome that it lacks, so that only warns."""
        if self.panel.spelling(region.chrom) is None:
            known = some_of(self.panel.chromosomes)
            notes.warn(f"{key}: the panel has no chromosome '{region.chrom}'. Choose one of {known}.")
        return self.panel.within(region)

    def members(self) -> pd.DataFrame:
        """Return the rows of ``population_members``."""
        rows = [(*label, clone) for label, columns in self.sets.items() for clone in self.clones[columns]]
        return pd.DataFrame(rows, columns=["grouping", "population", "clone"])


def require_two_clones(panel: Panel, notes: Notes) -> None:
    if len(panel.samples) < 2 or not panel.chromosomes:
        raise Skip(f"the panel {panel.name} has no variants, or fewer than two clones", notes)


def _as_labels(given: ByClone, clones: list[str], notes: Notes) -> pd.Series:
    """Return the populations that are given, as text and indexed by clone, and count the clones that differ."""
    labels = population_labels(given, clones).dropna()
    if len(ungenotyped := labels.index.difference(clones)):
        notes.note(f"Clones with a population have no genotypes: {some_of(ungenotyped)}.", len(ungenotyped))
    if 0 < (unlabelled := len(clones) - len(labels) + len(ungenotyped)) < len(clones):
        notes.note(f"{unlabelled:,} clones have no population, and count only among all clones.", unlabelled)
    return labels
