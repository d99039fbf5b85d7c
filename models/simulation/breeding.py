"""Cycles of selection, and the pedigree as a breeder would have recorded it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ceara.models.simulation.design import Design
from ceara.models.simulation.founders import Individual, clone_name
from ceara.models.simulation.mosaics import Recombination
from ceara.models.simulation.traits import Architecture


def breed(
    design: Design, founders: Sequence[Individual], architecture: Architecture, recombination: Recombination
) -> list[Individual]:
    """The founders, then each cycle's families. Parents are chosen with an accuracy of 0.7."""
    everyone = list(founders)
    for population in design.populations:
        if population.parents is None:
            continue
        rng = design.random(f"crosses of {population.name}")
        candidates = [one for one in everyone if one.population == population.parents]
        index = architecture.index(candidates)
        judged = index + rng.normal(0, index.std() or 1, len(index))
        best = np.argsort(-judged)[: max(4, round(design.selected_share * len(candidates)))]
        for number in range(population.clones):
            if number % design.family_size == 0:
                female, male = (candidates[i] for i in rng.choice(best, 2, replace=False))
            gametes = (
                recombination.gamete(female.haplotypes, rng),
                recombination.gamete(male.haplotypes, rng),
            )
            name = clone_name(population.name, number)
            everyone.append(Individual(name, population.name, gametes, female=female.name, male=male.name))
    return everyone


def record_pedigree(design: Design, clones: Sequence[Individual]) -> pd.DataFrame:
    """clone, female and male as recorded, and true_male. A wrong male is one of the true one's population."""
    rng = design.random("pedigree errors")
    rows = [(one.name, one.female, one.male, one.male) for one in clones if one.female]
    pedigree = pd.DataFrame(rows, columns=["clone", "female", "male", "true_male"])
    population = pd.Series({one.name: one.population for one in clones})
    for row in rng.choice(len(rows), round(design.pedigree_errors * len(rows)), replace=False):
        _, female, male, _ = rows[row]
        others = population.index[population == population[male]].drop([female, male])
        if len(others):
            pedigree.loc[row, "male"] = others[rng.integers(len(others))]
    return pedigree
