"""The six models of Wolfe et al. (2019), and the tests between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ceara.models.reml import FitError, RemlFit, Term, fit_reml
from ceara.models.trials.design import TraitPlots, estimable

# Each model's genetic terms. A model comes after those that are nested in it.
GENETIC_TERMS = {
    "null": (),
    "iid": ("clone",),
    "all": ("all",),
    "donor": ("donor",),
    "background": ("background",),
    "partitioned": ("donor", "background"),
}
GENOMIC_MODELS = ("all", "donor", "background", "partitioned")
# For each model, its fit or the reason why there is none.
Fits = dict[str, RemlFit | str]


@dataclass(frozen=True)
class RatioTest:
    """`p_plain` is the chi-square tail, as in the paper. `p` allows for variances being 0 or more."""

    statistic: float
    p: float
    p_plain: float


def ratio_test(full: RemlFit, reduced: RemlFit) -> RatioTest:
    """Twice the gain in log-likelihood from one or two more variances.

    For one, p = P(chi2_1 > LRT) / 2. For two, p = P(chi2_1 > LRT) / 2 + P(chi2_2 > LRT) / 4, which is
    exact for uncorrelated estimates and conservative for these. No gain gives p = 1.
    """
    statistic = 2 * (full.loglik - reduced.loglik)
    if statistic < 1e-6:
        return RatioTest(0.0, 1.0, 1.0)
    extra = len(full.variances) - len(reduced.variances)
    boundary = chdtrc(1, statistic) / 2 + (chdtrc(2, statistic) / 4 if extra == 2 else 0)
    return RatioTest(statistic, float(boundary), float(chdtrc(extra, statistic)))


def compare(fits: Fits, full: str, reduced: str) -> RatioTest | None:
    """The test between two models, if both were fitted."""
    larger, smaller = fits.get(full), fits.get(reduced)
    if full != reduced and isinstance(larger, RemlFit) and isinstance(smaller, RemlFit):
        return ratio_test(larger, smaller)
    return None


def heritability(fit: RemlFit) -> float:
    """The genetic variances over the sum of all variances, design terms included."""
    return fit.share("clone", "all", "donor", "background")


def donor_share(fit: RemlFit) -> float:
    """Donor over donor plus background variance. NaN if both are zero."""
    genetic = fit.variances["donor"] + fit.variances["background"]
    return fit.variances["donor"] / genetic if genetic > 0 else np.nan


def models_for(kinships: Mapping[str, object], wanted: Sequence[str]) -> list[str]:
    """Those of `wanted` that these kinships allow."""
    return [model for model in wanted if set(GENETIC_TERMS[model]) <= {"clone", *kinships}]


def fit_genetic_models(plots: TraitPlots, kinships: Mapping[str, np.ndarray], models: Sequence[str]) -> Fits:
    """Fit each model to the same records and design terms. `plots.clone` indexes the kinships."""
    try:
        records = plots.records()
    except FitError as error:
        return dict.fromkeys(models, str(error))
    design = estimable(plots.design_terms())
    fits: Fits = {}
    for model in sorted(models, key=list(GENETIC_TERMS).index):
        genetic = GENETIC_TERMS[model]
        terms = [Term(name, plots.clone, kinships.get(name)) for name in genetic] + design
        nested = [
            fit
            for other, fit in fits.items()
            if isinstance(fit, RemlFit) and set(GENETIC_TERMS[other]) < set(genetic)
        ]
        best = max(nested, key=lambda fit: fit.loglik, default=None)
        start = None if best is None else dict.fromkeys(genetic, 0.0) | best.variances
        try:
            # Climbing from the best nested model is quick, and can never end below it.
            near = best is not None and best.share(*genetic) > 0
            fit = fit_reml(records, terms, start=start if near else None)
            if best is not None and fit.loglik < best.loglik - 1e-6:
                fit = fit_reml(records, terms, start=start)
            fits[model] = fit
        except FitError as error:
            fits[model] = str(error)
    return fits
