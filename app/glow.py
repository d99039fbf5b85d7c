"""Panels and clone values as Glow takes them. It needs neither the glow package nor its jar."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

import pandas as pd
import pyarrow as pa

from ceara.formats.genotypes.glow import GLOW_SCHEMA, glow_rows
from ceara.genome.errors import InputError
from ceara.genome.notes import Notes
from ceara.genome.regions import Region

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from ceara.study import Study


def genotype_frame(
    study: Study, panel: str | None = None, region: str | None = None, clones: Iterable[str] | None = None
) -> DataFrame:
    """A panel, by default the target's clones, in Glow's schema. ``.write.format("delta")`` stores it.

    ``region`` is a name from the study's ``regions``, or text such as ``"1:25000000-"``. ``clones`` gives the
    samples and their order: for ``glow.gwas``, the index of ``phenotype_frame``.
    """
    chosen = study.snapshot().clone_panel(panel)
    if clones is not None:
        chosen = chosen.with_samples(clones)
    if region is not None:
        chosen = chosen.within(study.settings.regions.get(region) or Region.parse(region))
    samples = pa.array(chosen.samples, pa.string())
    frame = chosen.on(study.spark).scan(
        lambda blocks: (glow_rows(block, samples) for block in blocks), GLOW_SCHEMA
    )
    return cast("DataFrame", frame)


def phenotype_frame(
    study: Study, traits: Iterable[str] | None = None, program: str | None = None
) -> pd.DataFrame:
    """The genotyped clones' values, one column a trait: their BLUPs, or those of the ``clone_values`` file."""
    from ceara.jobs.runtime.loaders import clone_values_in

    snapshot = study.snapshot()
    values = clone_values_in(snapshot, study.settings, Notes())
    programs = sorted(values["program"].unique())
    if program not in programs and (program is not None or len(programs) != 1):
        raise InputError(f"Name a program with clone values: {', '.join(programs) or 'the study has none'}.")
    wide = values[values["program"] == (program or programs[0])].pivot(
        index="clone", columns="trait", values="value"
    )
    wanted = list(wide.columns if traits is None else traits)
    if unknown := [trait for trait in wanted if trait not in wide]:
        raise InputError(
            f"There are no clone values of {', '.join(unknown)}. The traits: {', '.join(wide.columns)}."
        )
    return wide.reindex(snapshot.clone_panel().samples)[wanted].dropna(how="all").rename_axis(columns=None)
