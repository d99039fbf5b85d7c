"""Field trials, in the columns of a Breedbase download."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.models.simulation.design import Design, Programme, Trait

HARVESTED = "plant stands harvested counting|CO_334:0000010"
_PLANTS, _BLOCK_PLOTS, _LOCATIONS = 10, 20, ("Hill", "Valley", "Coast")
_FEWEST_ENTRIES = 20
# Standard deviations of the design's terms, relative to a trait's own.
_TRIAL_SD, _REPLICATE_SD, _BLOCK_SD = 0.5, 0.2, 0.1


def field_plots(design: Design, clones: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """One row a plot. ``clones`` has clone and population; ``values`` is clones x traits of total values."""
    trials: list[pd.DataFrame] = []
    for programme in design.programmes:
        rng = design.random(f"trials of {programme.name}")
        members = clones.clone[clones.population.isin(programme.populations)].to_numpy()
        checks, entries = members[: design.checks], members[design.checks :]
        uses = np.zeros(len(entries))
        best = _best_first(design, values.loc[entries], design.random(f"advancement in {programme.name}"))
        for number in range(programme.trials):
            # The least tested go first, give or take one trial, so that trials overlap.
            chosen = np.argsort(uses + rng.uniform(0, 1.5, len(uses)))[: design.trial_clones - len(checks)]
            stage = max(0, number - (programme.trials - programme.advanced_trials) + 1)
            if stage:
                chosen = best[: max(design.trial_clones // 2**stage, _FEWEST_ENTRIES)]
            uses[chosen] += 1
            replicates = design.replicates * (1 + 2 * stage)
            trial = _layout(programme, number, np.concatenate([checks, entries[chosen]]), replicates, rng)
            trial.insert(2, "studyDbId", len(trials) + 1)
            trial["entryType"] = np.where(trial.germplasmName.isin(checks), "check", "test")
            trial[HARVESTED] = np.maximum(rng.binomial(_PLANTS, 0.85, len(trial)), 1)
            for trait in design.traits:
                scored = trait.programmes is None or programme.name in trait.programmes
                trial[trait.column] = (
                    _measure(design, trait, trial, values[trait.name], rng) if scored else np.nan
                )
            trials.append(trial)
    return pd.concat(trials, ignore_index=True)


def _best_first(design: Design, values: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    index = sum(
        (trait.weight / trait.sd * values[trait.name] for trait in design.traits), np.zeros(len(values))
    )
    return np.argsort(-np.asarray(index) + rng.normal(0, np.std(index) / 2, len(values)))


def _layout(
    programme: Programme, number: int, clones: np.ndarray, replicates: int, rng: np.random.Generator
) -> pd.DataFrame:
    year, location = 2015 + number // len(_LOCATIONS) % 8, f"{programme.name} {_LOCATIONS[number % 3]}"
    name = f"{year % 100}.{programme.name}.{number + 1:02}"
    replicate, plot = np.divmod(np.arange(replicates * len(clones)), len(clones))
    numbers = np.arange(len(plot)) + 1
    return pd.DataFrame(
        {
            "studyYear": year,
            "programName": programme.name,
            "studyName": name,
            "studyDesign": "Alpha",
            "locationName": location,
            "germplasmName": np.concatenate([rng.permutation(clones) for _ in range(replicates)]),
            "observationLevel": "plot",
            "observationUnitName": [f"{name}_{n}" for n in numbers],
            "replicate": replicate + 1,
            "blockNumber": replicate * -(-len(clones) // _BLOCK_PLOTS) + plot // _BLOCK_PLOTS + 1,
            "plotNumber": numbers,
        }
    )


def _measure(
    design: Design, trait: Trait, trial: pd.DataFrame, values: pd.Series, rng: np.random.Generator
) -> np.ndarray:
    def term(column: str, sd: float) -> np.ndarray:
        codes, levels = pd.factorize(trial[column])
        return rng.normal(0, sd * trait.sd, len(levels))[codes]

    explained = trait.heritability + design.interaction_variance + design.load_variance * trait.logged
    value = trait.mean + values.loc[trial.germplasmName].to_numpy()
    value += term("studyName", _TRIAL_SD) + term("replicate", _REPLICATE_SD) + term("blockNumber", _BLOCK_SD)
    value += term("germplasmName", np.sqrt(design.interaction_variance))
    value += term("plotNumber", np.sqrt(max(1 - explained, 0.01)))
    if trait.logged:
        value = np.exp(value + 0.12 * (trial[HARVESTED].to_numpy() - 0.85 * _PLANTS))
    value[rng.random(len(value)) < design.missing_plots] = np.nan
    return np.round(np.clip(value, *trait.limits), 3)
