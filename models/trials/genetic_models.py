"""The six models of Wolfe et al. (2019), by default with independent clones too, and the tests between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from math import comb

import numpy as np
from scipy.special import chdtrc

from ceara.conf.fields import Methods
from ceara.models.reml import FitError, RemlFit, Term, fit_reml
from ceara.models.reml.dense import Rotation
from ceara.models.trials.design import TraitPlots, crossed, estimable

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
# For some models, variances that are near their own.
Starts = dict[str, dict[str, float]]


@dataclass(frozen=True)
class RatioTest:
    """`p_plain` is the chi-square tail, as in the paper. `p` allows for variances being 0 or more."""

    statistic: float
    p: float
    p_plain: float


def ratio_test(full: RemlFit, reduced: RemlFit) -> RatioTest:
    """Twice the gain in log-likelihood from k more variances.

    For one, p = P(chi2_1 > LRT) / 2. For more, p is the sum over j of C(k, j) P(chi2_j > LRT) / 2^k, which is
    exact for uncorrelated estimates and conservative for these. No gain gives p = 1.
    """
    statistic = 2 * (full.loglik - reduced.loglik)
    if statistic < 1e-6:
        return RatioTest(0.0, 1.0, 1.0)
    extra = len(full.variances) - len(reduced.variances)
    boundary = sum(comb(extra, free) * chdtrc(free, statistic) for free in range(1, extra + 1)) / 2**extra
    return RatioTest(statistic, float(boundary), float(chdtrc(extra, statistic)))


def compare(fits: Fits, full: str, reduced: str) -> RatioTest | None:
    """The test between two models, if both were fitted."""
    larger, smaller = fits.get(full), fits.get(reduced)
    if full != reduced and isinstance(larger, RemlFit) and isinstance(smaller, RemlFit):
        return ratio_test(larger, smaller)
    return None


def heritability(fit: RemlFit) -> float:
    """The kinships' variances, or without any the clones', over the sum of all variances, design terms included."""
    kinships: list[str] = [term for term in ("all", "donor", "background") if term in fit.variances]
    return fit.share(*kinships or ["clone"])


def donor_share(fit: RemlFit) -> float:
    """Donor over donor plus background variance. NaN if both are zero."""
    genetic = fit.variances["donor"] + fit.variances["background"]
    return fit.variances["donor"] / genetic if genetic > 0 else np.nan


def models_for(kinships: Mapping[str, object], wanted: Sequence[str]) -> list[str]:
    """Those of `wanted` that these kinships allow."""
    return [model for model in wanted if set(GENETIC_TERMS[model]) <= {"clone", *kinships}]


def repeats_clones(plots: TraitPlots) -> bool:
    """Whether independent clones can be told from the residual."""
    return bool(estimable([Term("clone", plots.clone)]))


def _mean_interaction(plots: TraitPlots) -> list[Term]:
    """The mean of each clone's interactions with its trials, whose variance goes as 1 / its number of trials.

    A level for each clone and trial would make the dense fit far too large. There is no term where the clones
    or the residual already hold it: with as many trials for each clone, or one plot of a clone in each trial.
    """
    cells = np.unique(crossed(plots.clone, plots.trial), return_index=True)[1]
    clones, trials = np.unique(plots.clone[cells], return_counts=True)
    if len(cells) == len(plots) or np.ptp(trials) == 0:
        return []
    variances = np.zeros(clones[-1] + 1)
    variances[clones] = 1 / trials / np.mean(1 / trials)
    return [Term("mean_interaction", plots.clone, np.diag(variances))]


def starts_from(fits: Fits, donor_fraction: float | None = None) -> Starts:
    """Starts for the same records with other kinships: the variances of these fits.

    A random partition with this `donor_fraction` starts from the model `all` instead, since its parts are alike.
    """
    starts = {model: fit.variances for model, fit in fits.items() if isinstance(fit, RemlFit)}
    if donor_fraction is None or "all" not in starts:
        return starts
    whole = starts["all"]
    return {
        **starts,
        "background": whole | {"background": whole["all"]},
        "partitioned": whole
        | {"donor": donor_fraction * whole["all"], "background": (1 - donor_fraction) * whole["all"]},
    }


def fit_genetic_models(
    plots: TraitPlots,
    kinships: Mapping[str, np.ndarray],
    models: Sequence[str],
    *,
    cohorts: Mapping[str, np.ndarray] | None = None,
    methods: Methods = "default",
    starts: Starts | None = None,
) -> Fits:
    """Fit each model to the same records, design terms and `cohorts`. `plots.clone` indexes the kinships.

    Unless `methods` is published, a model with a kinship also has independent clones, if any clone repeats.
    They take the variance that is not additive, which the plots of a clone share and a kinship would claim.
    """
    try:
        records = plots.records()
    except FitError as error:
        return dict.fromkeys(models, str(error))
    design = estimable(plots.design_terms() + [Term(*cohort) for cohort in (cohorts or {}).items()])
    of_clones = {name: Term(name, plots.clone, kinships.get(name)) for name in ("clone", *kinships)}
    own: tuple[str, ...] = ()
    if methods == "default" and repeats_clones(plots):
        interaction = {term.name: term for term in _mean_interaction(plots)}
        of_clones, own = of_clones | interaction, ("clone", *interaction)
    terms_of = {model: terms + own * (model in GENOMIC_MODELS) for model, terms in GENETIC_TERMS.items()}
    fits: Fits = {}
    rotation = cache(lambda: Rotation(records, [of_clones["clone"], *design]))
    for model in sorted(models, key=list(GENETIC_TERMS).index):
        genetic = terms_of[model]
        terms = [of_clones[name] for name in genetic] + design
        nested = [
            fit
            for other, fit in fits.items()
            if isinstance(fit, RemlFit) and set(terms_of[other]) < set(genetic)
        ]
        best = max(nested, key=lambda fit: fit.loglik, default=None)
        start = None if best is None else dict.fromkeys(genetic, 0.0) | best.variances
        # Climbing from a similar model is quick, and from the best nested one it can never end below that.
        near = start if best is not None and best.share(*genetic) > 0 else None
        if model in ("donor", "background") and isinstance(whole := fits.get("all"), RemlFit):
            near = whole.variances | {model: whole.variances["all"]}
        near = (starts or {}).get(model, near)
        climb = partial(fit_reml, records, terms, rotation=rotation if genetic else None)
        try:
            fit = None
            # A likelihood may have a lesser maximum where the genetic variances are all zero.
            if near is not None and any(near[term] for term in genetic):
                with suppress(FitError):
                    fit = climb(start=near)
            fit = fit or climb()
            if best is not None and fit.loglik < best.loglik - 1e-6:
                fit = climb(start=start)
            fits[model] = fit
        except FitError as error:
            fits[model] = str(error)
    return fits
