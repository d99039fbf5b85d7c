"""Genetic load: each clone's deleterious alleles, genome-wide and in each region."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ceara.analyses.ancestry.members import LabelledPanel, ordered_populations
from ceara.analyses.results import Results
from ceara.formats.allele_list import read_allele_list
from ceara.genome.errors import InputError
from ceara.genome.limits import MAX_POSITION
from ceara.models.ancestry.cycles import load_changes
from ceara.transforms.ancestry.alleles import allele_totals


def add_load(
    results: Results,
    labelled: LabelledPanel,
    path: str,
    regions: pd.DataFrame,
    generations: Sequence[str],
    population_order: Sequence[str],
) -> None:
    """Count the alleles listed in ``path``, and compare each of the ``generations`` with the one before."""
    panel, members = labelled.panel, labelled.members
    if not panel.has_alleles:
        results.warn(f"Genetic load is not counted: the panel {panel.name} has no allele letters.")
        return
    listed, notes = read_allele_list(path)
    for note in notes:
        results.note(note)
    whole = pd.DataFrame({"region": "genome", "chrom": panel.chromosomes, "start": 1, "end": MAX_POSITION})
    spans = pd.concat([whole, *([regions[whole.columns]] if len(regions) else [])], ignore_index=True)
    spans["chrom"] = spans["chrom"].map(panel.spelling)
    totals = allele_totals(panel, listed, spans)
    present = int(totals["found"][: len(whole)].sum())
    if not present:
        raise InputError(
            f"None of the {len(listed):,} alleles in {path} is a REF or ALT of the panel {panel.name}. "
            "Check that both are on the same assembly, or name another panel in ancestry.load.panel."
        )
    if absent := len(listed) - present:
        results.note(
            f"{absent:,} of {len(listed):,} deleterious alleles are not in the panel {panel.name}.", absent
        )
    pieces = []
    for region, rows in spans.groupby("region", sort=False).indices.items():
        counts = {name: totals[name][rows].sum(axis=0) for name in ("sites", "total", "homozygous")}
        pieces.append(members.assign(clone=members.index, region=region, **counts))
    loads = pd.concat(pieces, ignore_index=True)
    results.add("genetic_load", loads.drop(columns=["sample", "role"]))
    order = ordered_populations(members["population"], [*generations, *population_order])
    series = [generations, *([name] for name in order if name not in generations)] if generations else [order]
    cultivated = loads[np.asarray(loads["role"] != "donor")]
    results.add("load_changes", [load_changes(cultivated, list(dict.fromkeys(names))) for names in series])
