"""Slow, obvious mixed-model algebra in the space of records, and seeded data to try it on."""

import numpy as np
from scipy.optimize import minimize

from ceara.models.trials.design import TraitPlots


def centred_markers(rng, clones, markers, family=10):
    """Centred dosages of full-sib families, scaled so that W W' is A.mat's kinship."""
    frequency = rng.uniform(0.1, 0.9, markers)
    parents = rng.binomial(2, frequency, (2, clones // family + 1, markers))[:, np.arange(clones) // family]
    dosages = rng.binomial(1, parents / 2).sum(axis=0)
    p = dosages.mean(axis=0) / 2
    return (dosages - 2 * p) / np.sqrt((2 * p * (1 - p)).sum())


def plots_of(value, clone, **factors):
    absent = np.full(len(value), -1)
    columns = dict.fromkeys(("trial", "replicate", "block", "location", "year"), absent)
    return TraitPlots(
        **{"value": value, "clone": clone, "covariates": np.empty((len(value), 0))} | columns | factors
    )


def incidence(term):
    size = term.levels.max() + 1 if term.kernel is None else len(term.kernel)
    return (term.levels[:, None] == np.arange(size)).astype(float)


def covariance(terms, variances, weights):
    total = np.diag(variances[-1] / weights)
    for term, variance in zip(terms, variances, strict=False):
        z = incidence(term)
        total += variance * (z @ z.T if term.kernel is None else z @ term.kernel @ z.T)
    return total


def projector(v, x):
    inverse = np.linalg.inv(v)
    return inverse - inverse @ x @ np.linalg.solve(x.T @ inverse @ x, x.T @ inverse)


def loglik(y, x, terms, variances, weights):
    v = covariance(terms, variances, weights)
    determinants = np.linalg.slogdet(v)[1] + np.linalg.slogdet(x.T @ np.linalg.solve(v, x))[1]
    return -0.5 * (determinants + y @ projector(v, x) @ y + (len(y) - x.shape[1]) * np.log(2 * np.pi))


def maximum(y, x, terms, weights):
    """The variances and log-likelihood that a general optimiser finds."""
    found = minimize(
        lambda variances: -loglik(y, x, terms, variances, weights),
        np.full(len(terms) + 1, y.var() / 2),
        bounds=[(0, None)] * len(terms) + [(1e-4, None)],
        jac="3-point",
        options={"ftol": 1e-13},
    )
    return found.x, -found.fun
