"""The study's plots, under the clones' reconciled names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import pandas as pd

from ceara.analyses.clone_names import under_clone_names
from ceara.conf.sections.names import PlotSettings
from ceara.conf.sections.trials import TraitSettings
from ceara.formats import files
from ceara.formats.plots import Plots, read_plots
from ceara.genome.errors import InputError

if TYPE_CHECKING:
    from ceara.jobs.runtime.context import Context


def load_plots(context: Context, variables: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """One row a plot: program, trial, clone, location, year, replicate, block and entry_type as text (None
    where unknown), file, line, and a float column for each variable. ``optional`` ones may be absent.
    """
    if context.settings.plots is None:
        raise InputError("The study has no plots. Add plots: with their files.")
    plots = open_plots(context.settings.plots)
    frame = plots.frame([*variables, *(variable for variable in optional if plots.has(variable))])
    for note in plots.notes:
        context.note(note)
    return under_clone_names(frame, context.read("names"))


def study_traits(
    settings: PlotSettings | None, traits: Mapping[str, TraitSettings]
) -> dict[str, TraitSettings]:
    """The study's traits. One that names the values of a table in long form stands for each trait in it."""
    plots = open_plots(settings) if settings else None
    found: dict[str, TraitSettings] = {}
    for name, trait in traits.items():
        if plots and trait.formula is None and (inside := plots.traits_in(trait.column or name)):
            found |= {own: trait.model_copy(update={"column": own}) for own in inside if own not in traits}
        else:
            found[name] = trait
    return found


def open_plots(settings: PlotSettings) -> Plots:
    """The files as ``formats.plots`` reads them. Several stages of a run ask, so the last answer is kept."""
    paths = []
    for pattern in settings.files:
        found = [path for path in files.expand(pattern) if not path.rpartition("/")[2].startswith("~$")]
        if not found:
            raise InputError(f"plots.files: nothing is at {pattern}. Paths are relative to the study file.")
        paths += found
    return _read(
        settings.model_dump_json(), tuple((path, files.fingerprint(path)) for path in dict.fromkeys(paths))
    ).anew()


@lru_cache(maxsize=1)
def _read(settings_json: str, versions: tuple[tuple[str, str], ...]) -> Plots:
    settings = PlotSettings.model_validate_json(settings_json)
    return read_plots(
        [path for path, _ in versions],
        columns=settings.columns.model_dump(exclude_none=True) if settings.columns else None,
        trials=settings.trials,
        pool_programs=settings.pool_programs,
        sheet=settings.sheet,
        missing=settings.missing,
    )
