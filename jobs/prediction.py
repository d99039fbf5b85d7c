"""The prediction stage: genomic values for every genotyped clone, and their accuracy by cross-validation."""

from __future__ import annotations

from ceara.analyses.prediction.breeding_values import predict
from ceara.analyses.prediction.fold_plans import plan_folds
from ceara.analyses.prediction.training import training_sets
from ceara.analyses.prediction.validation import validate
from ceara.analyses.results import Skip
from ceara.analyses.trials.partitions import random_partitions, real_partition
from ceara.conf.sections.trials import PredictionSettings
from ceara.genome.notes import announce
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_clone_values
from ceara.jobs.study import submit


def run(context: Context) -> None:
    settings = context.settings.prediction or PredictionSettings.model_validate({})
    values = load_clone_values(context)
    if values.empty:
        raise Skip("The study has no clone values.")
    real = real_partition(context)
    if real is None:
        raise Skip(
            "The study has no genotypes." if context.target is None else "No marker varies among the clones."
        )
    sets = training_sets(context, values, real.clones, settings.traits)
    plans = plan_folds(context, settings, sets)
    predict(context, settings, sets, real)
    random = random_partitions(context, real, settings.random_partitions if any(plans) else 0)
    if random:
        fits = 2 * (1 + len(random)) * sum(map(len, plans))
        announce(f"Cross-validating {fits:,} fits. Fewer prediction.random_partitions would be faster.")
    validate(context, sets, plans, [real, *random])


if __name__ == "__main__":
    submit("prediction")
