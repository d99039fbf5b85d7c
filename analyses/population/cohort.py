"""The clones that the population stage describes, and the named sets among them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ceara.conf.sections.population import PopulationSettings, SubsetSettings
from ceara.genome.chromosomes import natural_order
from ceara.genome.errors import InputError, some_of
from ceara.genome.regions import Region
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_clone_values, load_names
from ceara.store.panel import Panel

Label = tuple[str, str]  # A grouping, and the name of one of its sets.
EVERYONE: Label = ("all", "all")


@dataclass
class Cohort:
    """A panel, and sets of its clones as column numbers."""

    panel: Panel
    settings: PopulationSettings
    sets: dict[Label, np.ndarray] = field(default_factory=dict)

    @property
    def clones(self) -> np.ndarray:
        return np.array(self.panel.samples, object)

    def names(self, grouping: str) -> list[str]:
        return [name for own, name in self.sets if own == grouping]

    def label(self, grouping: str, labels: pd.Series) -> None:
        """Make a set of each label, given for the clones in order."""
        for name in sorted(labels.dropna().unique(), key=lambda name: (natural_order(name), name)):
            self.sets[grouping, name] = np.flatnonzero(labels == name)

    def add_groups(self, groups: pd.Series) -> None:
        self.label("group", groups)

    def add_subsets(self, context: Context) -> None:
        for name, subset in self.settings.subsets.items():
            try:
                self.sets["subset", name] = self._choose(context, subset, f"population.subsets.{name}")
            except InputError as error:
                if not subset.optional:
                    raise
                context.warn(f"{error} The subset is left out, with all that uses it.")

    def _choose(self, context: Context, subset: SubsetSettings, key: str) -> np.ndarray:
        chosen = np.arange(len(self.clones))
        for grouping, names in (("population", subset.populations), ("group", subset.groups)):
            _require_known(names, self.names(grouping), f"{key}.{grouping}s")
            if names:
                chosen = np.intersect1d(chosen, np.concatenate([self.sets[grouping, name] for name in names]))
        if subset.clones:
            listed = load_names(context).reconcile(subset.clones, key, context)
            _require_known(list(listed), self.panel.samples, f"{key}.clones")
            chosen = chosen[pd.Index(self.clones[chosen]).isin(listed)]
        if subset.trait:
            values = trait_values(context, subset.trait, f"{key}.trait").reindex(self.clones[chosen])
            if lacking := int(values.isna().sum()):
                context.note(f"{key}: {lacking:,} clones have no value of {subset.trait}.", count=lacking)
            lowest = [subset.min, values.quantile(1 - subset.top) if subset.top else None, -np.inf]
            highest = [subset.max, values.quantile(subset.bottom) if subset.bottom else None, np.inf]
            limits = max(x for x in lowest if x is not None), min(x for x in highest if x is not None)
            chosen = chosen[values.between(*limits).to_numpy()]
        if len(chosen) < 2:
            raise InputError(
                f"{key} holds {len(chosen)} genotyped clone(s), but needs two. Widen its conditions."
            )
        return chosen

    def compared(self) -> dict[Label, np.ndarray]:
        """Every clone, then the sets of the groupings that are compared, then the subsets."""
        groupings = self.settings.compare or ["population" if len(self.names("population")) > 1 else "group"]
        wanted = {"all", "subset", *(name for name in groupings if len(self.names(name)) > 1)}
        return {label: columns for label, columns in self.sets.items() if label[0] in wanted}

    def find(self, name: str, key: str) -> np.ndarray | None:
        """The subset, population or group of this name. None for a subset that was left out."""
        if name in self.settings.subsets:
            return self.sets.get(("subset", name))
        _require_known([name], [own for _, own in self.sets], key)
        return next(columns for (_, own), columns in reversed(self.sets.items()) if own == name)

    def within(self, context: Context, region: Region, key: str) -> Panel:
        """The panel in a region. A preset may name a chromosome that it lacks, so that is only a warning."""
        if self.panel.spelling(region.chrom) is None:
            known = some_of(self.panel.chromosomes)
            context.warn(f"{key}: the panel has no chromosome '{region.chrom}'. Choose one of {known}.")
        return self.panel.within(region)

    def members(self) -> pd.DataFrame:
        """The rows of `population_members`."""
        rows = [(*label, clone) for label, columns in self.sets.items() for clone in self.clones[columns]]
        return pd.DataFrame(rows, columns=["grouping", "population", "clone"])


def load_cohort(context: Context, settings: PopulationSettings) -> Cohort:
    """The study's chosen panel and clones, with the populations of the samples file."""
    if settings.panel in (None, context.settings.target_panel, context.target):
        panel = context.clone_panel()
        populations = context.read("clones").set_index("clone")["population"].reindex(panel.samples)
    else:
        _require_known([str(settings.panel)], context.panel_names, "population.panel")
        panel = context.clone_panel(settings.panel)
        rows = context.read("samples", where={"panel": panel.name}).set_index("sample").reindex(panel.samples)
        clones, samples = rows["clone"], rows.index.to_series()
        # A clone with several samples keeps them apart, under the samples' own names.
        own = clones.isna() | clones.duplicated(keep=False) | clones.isin(samples)
        panel = panel.with_samples(samples, clones.mask(own, samples))
        populations = rows["population"].set_axis(panel.samples)
    if settings.populations:
        _require_known(settings.populations, list(populations.dropna().unique()), "population.populations")
        kept = populations.isin(settings.populations)
        context.note(f"{(~kept).sum():,} clones of other populations are left out.", count=(~kept).sum())
        panel, populations = panel.with_samples(populations.index[kept]), populations[kept]
    if 0 < (unlabelled := int(populations.isna().sum())) < len(populations):
        context.note(
            f"{unlabelled:,} clones have no population, and count only among all clones.", count=unlabelled
        )
    cohort = Cohort(panel, settings, {EVERYONE: np.arange(len(panel.samples))})
    cohort.label("population", populations)
    return cohort


def trait_values(context: Context, trait: str, key: str) -> pd.Series:
    """Each clone's `clone_values` entry, or else its mean over its plots."""
    from_plots = context.settings.clone_values is None and context.has("plot_values")
    values = (
        context.read("plot_values", ["trait", "clone", "value"]) if from_plots else load_clone_values(context)
    )
    _require_known([trait], list(values["trait"].unique()), key)
    return values[values["trait"] == trait].groupby("clone")["value"].mean()


def _require_known(names: list[str], known: list[str], key: str) -> None:
    if unknown := sorted(set(names) - set(known)):
        choices = f"Choose among: {some_of(known, 12)}." if known else "Add it, or remove the key."
        raise InputError(f"{key} names {some_of(unknown)}, which the study does not have. {choices}")
