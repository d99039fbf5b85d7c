"""Predictions together with their cross-validation."""

from __future__ import annotations

import pandas as pd

from ceara.analyses.prediction.breeding_values import predict
from ceara.analyses.prediction.validation import cross_validate
from ceara.analyses.results import Results
from ceara.analyses.trials.kinship_sets import KinshipSource
from ceara.conf.sections.trials import PredictionSettings


def validated_predictions(
    source: KinshipSource,
    values: pd.DataFrame,
    settings: PredictionSettings,
    groups: pd.Series | pd.DataFrame | None,
    duplicates: pd.Series | None,
    heritabilities: pd.DataFrame | None,
    seed: int,
) -> Results:
    """Return the tables of `cross_validate` and `predict`.

    `heritabilities` has the rows of the trials' partitioned models, with their `partition`, for `accuracy_gains`.
    """
    results = cross_validate(
        source, values, groups=groups, duplicates=duplicates, settings=settings, seed=seed
    )
    results.include(predict(source, values, settings=settings))
    results.notes = list(dict.fromkeys(results.notes))  # Both count the clones without genotypes.
    if heritabilities is not None:
        gains = results["accuracy_gains"].drop(columns="donor_heritability")
        key = ["program", "trait", "partition"]
        results.add("accuracy_gains", gains.merge(heritabilities[[*key, "donor_heritability"]], "left", key))
    return results
