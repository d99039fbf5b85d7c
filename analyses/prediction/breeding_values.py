"""Every genotyped clone's predicted values, and the marker effects behind them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ceara.analyses.kinships import Kinships, fit_memory
from ceara.analyses.prediction.training import TrainingSet
from ceara.analyses.trials.fit_rows import stacked, table_of, warn_of_failures
from ceara.analyses.trials.partitions import Partition
from ceara.conf.sections.trials import PredictionSettings
from ceara.execution.operands import Shared
from ceara.models.prediction.gblup import Gblup, fit_gblup
from ceara.models.reml import FitError
from ceara.models.trials.genetic_models import GENETIC_TERMS
from ceara.transforms.kinship import kinships
from ceara.transforms.marker_effects import Solution, marker_effects

if TYPE_CHECKING:
    from ceara.jobs.runtime.context import Context


def predict(
    context: Context, settings: PredictionSettings, sets: Sequence[TrainingSet], real: Partition
) -> None:
    """Write `predictions`, `prediction_fits` and, if asked, `marker_effects`."""
    model = settings.model if real.donor_markers else "all"
    if model != settings.model:
        context.note("The markers are not partitioned, so prediction uses the model of all markers.")
    maf, dominance = context.settings.kinship.maf, None
    if settings.dominance:
        matrix = kinships(context.clone_panel(), method="dominance", maf=maf)["all"].matrix
        dominance = context.executor.share(matrix.astype(np.float32))
    fit = partial(_fit, model=model, additive=real.kinships, dominance=dominance)
    matrices = real.kinships.load()
    fits, predictions, solutions = [], [], []
    fitted = context.executor.map(fit, sets, fit_memory(len(one.rows) for one in sets))
    for one, results in zip(sets, fitted, strict=True):
        fits += [
            one.key | {"model": name, "clones": len(one.rows)} | _fit_row(r) for name, r in results.items()
        ]
        additive, total = results[model], results.get(f"{model}_dominance")
        if isinstance(additive, str):
            continue
        if not additive.total.any():
            context.warn(f"{one.trait} ({one.program}): the markers explain nothing, so every GEBV is 0.")
        if any(isinstance(result, Gblup) and result.without_error for result in results.values()):
            context.note(
                f"{one.trait} ({one.program}): a model in prediction_fits has no residual variance, as happens with "
                "few clones. It takes their values as exact, so its reliabilities are too high."
            )
        solution = _solution(one, additive, real)
        solutions.append(solution)
        rows = pd.DataFrame({**one.key, "clone": real.clones, "gebv": additive.total})
        rows = rows.assign(phenotyped=rows.index.isin(one.rows), reliability=additive.reliability)
        if real.donor_markers:
            variance = solution.donor_variance * real.scales["donor"]
            rows["donor_gebv"] = variance * (additive.coefficients @ matrices["donor"][one.rows])
            rows["background_gebv"] = rows["gebv"] - rows["donor_gebv"]
        if isinstance(total, Gblup):
            rows = rows.assign(total_value=total.total, total_reliability=total.reliability)
        predictions.append(rows)
    warn_of_failures(context, "prediction_fits", fits)
    context.write("prediction_fits", table_of("prediction_fits", fits))
    context.write("predictions", stacked("predictions", predictions))
    if settings.marker_effects and solutions:
        donor = Kinships(context.read_arrow).donor_sites() if model == "partitioned" else None
        context.write("marker_effects", marker_effects(context.clone_panel(), solutions, donor, maf))


def _fit(
    one: TrainingSet,
    model: str,
    additive: Shared[Mapping[str, np.ndarray]],
    dominance: Shared[np.ndarray] | None,
) -> dict[str, Gblup | str]:
    matrices = additive.load()
    models = {model: {term: matrices[term] for term in GENETIC_TERMS[model]}}
    if dominance is not None:
        models[f"{model}_dominance"] = models[model] | {"dominance": dominance.load()}
    results: dict[str, Gblup | str] = {}
    for name, kernels in models.items():
        try:
            results[name] = fit_gblup(one.deregressed, one.weight, one.rows, kernels)
        except FitError as error:
            results[name] = str(error)
    return results


def _fit_row(fit: Gblup | str) -> dict[str, Any]:
    if isinstance(fit, str):
        return {"reason": fit}
    additive = sum(fit.variances.get(term, 0) for term in ("all", "donor", "background"))
    named = {f"{term}_variance": fit.variances.get(term) for term in ("donor", "dominance", "residual")}
    return {"loglik": fit.loglik, "additive_variance": additive, **named}


def _solution(one: TrainingSet, fit: Gblup, real: Partition) -> Solution:
    coefficients = np.zeros(len(real.clones))
    coefficients[one.rows] = fit.coefficients
    terms = ("all", "all") if "all" in fit.variances else ("donor", "background")
    return Solution(one.program, one.trait, coefficients, *(fit.variances[t] / real.scales[t] for t in terms))
