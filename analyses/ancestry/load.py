"""Genetic load: each clone's deleterious alleles, genome-wide and in each region."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.analyses.ancestry.members import chosen_panel, population_order
from ceara.conf.sections.ancestry import LoadSettings
from ceara.execution.frames import collect
from ceara.formats.allele_list import read_allele_list
from ceara.genome.errors import InputError
from ceara.genome.limits import MAX_POSITION
from ceara.jobs.runtime.context import Context
from ceara.models.ancestry.cycles import load_changes
from ceara.transforms.ancestry.alleles import add_totals, allele_totals


def write_load(context: Context, how: LoadSettings, regions: pd.DataFrame) -> None:
    panel, members = chosen_panel(context, how.panel, "ancestry.load.panel")
    if not panel.has_alleles:
        context.warn(f"Genetic load is not counted: the panel {panel.name} has no allele letters.")
        return
    listed, notes = read_allele_list(how.file)
    for note in notes:
        context.note(note)
    whole = pd.DataFrame({"region": "genome", "chrom": panel.chromosomes, "start": 1, "end": MAX_POSITION})
    spans = pd.concat([whole, *([regions[whole.columns]] if len(regions) else [])], ignore_index=True)
    spans["chrom"] = spans["chrom"].map(panel.spelling)
    totals = add_totals(collect(allele_totals(panel, listed, spans)), len(spans), len(members))
    found = int(totals["found"][: len(whole)].sum())
    if not found:
        raise InputError(
            f"None of the {len(listed):,} alleles in {how.file} is a REF or ALT of the panel {panel.name}. "
            "Check that both are on the same assembly, or name another panel in ancestry.load.panel."
        )
    if absent := len(listed) - found:
        context.note(
            f"{absent:,} of {len(listed):,} deleterious alleles are not in the panel {panel.name}.", absent
        )
    pieces = []
    for region, rows in spans.groupby("region", sort=False).indices.items():
        counts = {name: totals[name][rows].sum(axis=0) for name in ("sites", "total", "homozygous")}
        pieces.append(members.assign(clone=members.index, region=region, **counts))
    loads = pd.concat(pieces, ignore_index=True)
    context.write("genetic_load", loads.drop(columns=["sample", "role"]))
    order, generations = population_order(context, members), context.settings.ancestry.generations
    series = [generations, *([name] for name in order if name not in generations)] if generations else [order]
    cultivated = loads[np.asarray(loads["role"] != "donor")]
    context.write("load_changes", [load_changes(cultivated, list(dict.fromkeys(names))) for names in series])
