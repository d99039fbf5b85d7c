"""Every genotyped clone's predicted values, and the marker effects behind them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ceara.analyses.kinships import fit_memory
from ceara.analyses.prediction.training import TrainingSet, training_inputs
from ceara.analyses.results import Results, settings_of
from ceara.analyses.trials.datasets import fit_or_reason
from ceara.analyses.trials.fit_rows import warn_of_failures
from ceara.analyses.trials.kinship_sets import KinshipSet, KinshipSource
from ceara.conf.sections.trials import PredictionSettings
from ceara.execution.operands import Shared
from ceara.models.prediction.gblup import Gblup, fit_gblup
from ceara.models.trials.genetic_models import GENETIC_TERMS
from ceara.store.panel import Panel
from ceara.transforms.kinship import kinships
from ceara.transforms.marker_effects import Solution, marker_effects

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def predict(
    genotypes: Panel | Results | pd.DataFrame | KinshipSource,
    values: pd.Series | pd.DataFrame | Results,
    *,
    markers: Results | pd.DataFrame | None = None,
    settings: PredictionSettings | Mapping[str, Any] | None = None,
    maf: float = 0.0,
    spark: SparkSession | None = None,
    **options: Any,
) -> Results:
    """Predict every genotyped clone's breeding value by GBLUP, for each trait and breeding programme.

    ``values`` is a Series by clone, a frame of clones x traits, or the results of ``clone_values``, whose
    de-regressed values and weights are then used. Clones without a value are predicted and do not train; those
    without genotypes are counted in a note. The model is y = mean + g + e, with Var(g) = Vg K and
    Var(e) = Ve / weight, fitted by REML. K is ``ceara.kinship`` of the genotypes, with these ``markers`` and
    ``maf``. A GEBV is g, without the mean, and its reliability is 1 - PEV / Var(g).

    With diagnostic ``markers``, each GEBV is split into its donor and background parts, and
    ``model="partitioned"`` gives each part its own variance. A second model adds a dominance
    kinship, for ``total_value``. A marker's effect is that of one ALT allele, with a missing call at the mean.
    A kinship can take the place of ``genotypes``, as a square frame or the results of ``ceara.kinship``; there
    are then no dominance and no marker effects. ``settings``, or keywords, are the keys of ``prediction``.

    ``to_frame()`` returns ``predictions``. The other tables are ``prediction_fits`` and ``marker_effects``.

    >>> dosages = pd.DataFrame(np.random.default_rng(1).integers(0, 3, (40, 10))).rename(index="c{}".format)
    >>> values = dosages.sum(axis=1).rename("DM")
    >>> genotypes = ceara.Genotypes.from_frame(dosages.add_prefix("snp"))
    >>> predicted = ceara.predict(genotypes, values[:30]).to_frame().set_index("clone")
    >>> int(predicted["phenotyped"].sum()), round(float(predicted["gebv"][30:].corr(values)), 2)
    (30, 1.0)
    """
    settings = settings_of(PredictionSettings, dict(settings or {}, **options))
    results = Results(main="predictions", genotypes=genotypes if isinstance(genotypes, Panel) else None)
    source, sets = training_inputs(results, genotypes, values, settings.traits, markers, maf, spark)
    additive, panel, dominance = source.given, source.genotypes, None
    model = settings.model if additive.donor_markers else "all"
    if model != settings.model:
        results.note("The markers are not partitioned, so prediction uses the model of all markers.")
    if panel is None and (settings.dominance or settings.marker_effects):
        results.note("Dominance and marker effects need genotypes, and only a kinship was given.")
    if panel is not None and settings.dominance:
        matrix = kinships(panel, method="dominance", maf=source.maf)["all"].matrix
        dominance = source.executor.share(matrix.astype(np.float32))
    fit = partial(_fit, model=model, additive=additive.matrices, dominance=dominance)
    fitted = source.executor.map(fit, sets, fit_memory(len(training.rows) for training in sets))
    solutions = _add_predictions(results, sets, fitted, model, additive)
    if panel is not None and settings.marker_effects and solutions:
        donor = source.kinships.donor_sites() if model == "partitioned" else None
        results.add("marker_effects", marker_effects(panel, solutions, donor, source.maf))
    return results


def _add_predictions(
    results: Results,
    sets: Sequence[TrainingSet],
    fitted: Sequence[Mapping[str, Gblup | str]],
    model: str,
    given: KinshipSet,
) -> list[Solution]:
    """Add `predictions` and `prediction_fits`, and return what marker effects are made from."""
    matrices, fit_rows, predictions, solutions = given.matrices.load(), [], [], []
    for training, fits in zip(sets, fitted, strict=True):
        for name, fit in fits.items():
            fit_rows.append(training.key | {"model": name, "clones": len(training.rows)} | _fit_row(fit))
        additive, total = fits[model], fits.get(f"{model}_dominance")
        if isinstance(additive, str):
            continue
        if not additive.total.any():
            results.warn(f"{training.label}: the markers explain nothing, so every GEBV is 0.")
        if any(isinstance(fit, Gblup) and fit.without_error for fit in fits.values()):
            results.note(
                f"{training.label}: a model in prediction_fits has no residual variance, as happens with "
                "few clones. It takes their values as exact, so its reliabilities are too high."
            )
        solutions.append(_solution(training, additive, given))
        rows = pd.DataFrame({**training.key, "clone": given.clones, "gebv": additive.total})
        rows = rows.assign(phenotyped=rows.index.isin(training.rows), reliability=additive.reliability)
        if given.donor_markers:
            variance = solutions[-1].donor_variance * given.scales["donor"]
            rows["donor_gebv"] = variance * (additive.coefficients @ matrices["donor"][training.rows])
            rows["background_gebv"] = rows["gebv"] - rows["donor_gebv"]
        if isinstance(total, Gblup):
            rows = rows.assign(total_value=total.total, total_reliability=total.reliability)
        predictions.append(rows)
    warn_of_failures(results, "prediction_fits", fit_rows)
    results.add_rows("prediction_fits", fit_rows)
    results.add_frames("predictions", predictions)
    return solutions


def _fit(
    training: TrainingSet,
    model: str,
    additive: Shared[Mapping[str, np.ndarray]],
    dominance: Shared[np.ndarray] | None,
) -> dict[str, Gblup | str]:
    matrices = additive.load()
    models = {model: {term: matrices[term] for term in GENETIC_TERMS[model]}}
    if dominance is not None:
        models[f"{model}_dominance"] = models[model] | {"dominance": dominance.load()}
    fit = partial(fit_or_reason, fit_gblup, training.deregressed, training.weight, training.rows)
    return {name: fit(kernels) for name, kernels in models.items()}


def _fit_row(fit: Gblup | str) -> dict[str, Any]:
    if isinstance(fit, str):
        return {"reason": fit}
    additive = sum(fit.variances.get(term, 0) for term in ("all", "donor", "background"))
    named = {f"{term}_variance": fit.variances.get(term) for term in ("donor", "dominance", "residual")}
    return {"loglik": fit.loglik, "additive_variance": additive, **named}


def _solution(training: TrainingSet, fit: Gblup, given: KinshipSet) -> Solution:
    coefficients = np.zeros(len(given.clones))
    coefficients[training.rows] = fit.coefficients
    terms = ("all", "all") if "all" in fit.variances else ("donor", "background")
    return Solution(
        training.program, training.trait, coefficients, *(fit.variances[t] / given.scales[t] for t in terms)
    )
