"""Seeded models of every structure, and their likelihood and BLUPs by dense algebra on the records."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from ceara.models.relationship import SparseInverse
from ceara.models.reml.fields import Axis
from ceara.models.reml.model import Effect, Model, Section
from tests.mixed_models import projector

STRUCTURES = ("identity", "diagonal", "compound", "corh", "unstructured", "fa1", "fa2")


def singular_kernel(rng, count):
    markers = rng.normal(size=(count, count - 3))
    markers -= markers.mean(axis=0)
    return markers @ markers.T / count


def pedigree_matrix(rng, count):
    """A by the tabular method. The first five are founders."""
    matrix = np.eye(count)
    for child in range(5, count):
        mother, father = rng.integers(child, size=2)
        matrix[child, :child] = matrix[:child, child] = (matrix[mother, :child] + matrix[father, :child]) / 2
        matrix[child, child] = 1 + matrix[mother, father] / 2
    return matrix


def sparse_inverse(matrix, names=None):
    inverse = np.linalg.inv(matrix)
    inverse[np.abs(inverse) < 1e-10] = 0
    names = [str(number) for number in range(len(matrix))] if names is None else list(names)
    return SparseInverse(names, sparse.csc_array(inverse), np.linalg.slogdet(matrix)[1])


def dense_kernel(effect):
    if isinstance(effect.kernel, SparseInverse):
        return np.linalg.inv(effect.kernel.matrix.toarray())
    return np.eye(effect.count) if effect.kernel is None else effect.kernel


def random_model(seed, structure, kernel, residual):
    """Four sites of 5 x 4 plots with gaps, weights and a covariate, or four traits of one such site."""
    rng = np.random.default_rng(seed)
    group, row, column = (
        a.ravel() for a in np.meshgrid(range(4), [1, 2, 3, 5, 8], [1, 2, 4, 5], indexing="ij")
    )
    has_traits = residual.startswith("traits")
    clone = np.tile(rng.integers(2, 14, 20), 4) if has_traits else rng.integers(2, 14, 80)
    kept = rng.random(80) < 0.85
    group, row, column, clone = group[kept], row[kept], column[kept], clone[kept]
    count, every = len(group), np.arange(len(group))
    kernels = {
        "none": None,
        "dense": singular_kernel(rng, 16),
        "pedigree": sparse_inverse(pedigree_matrix(rng, 16)),
    }
    some = every[group > 0]
    effects = [
        Effect("clone", every, clone, group, np.ones(count), 16, structure, kernels[kernel]),
        Effect("row", some, row[some], 0 * some, rng.normal(size=len(some)), 9),
        Effect("known", every, every, 0 * every, rng.random(count) * (row > 1), count, np.ones((1, 1))),
    ]
    is_field = residual.endswith("field")
    if has_traits:
        form = STRUCTURES[seed % len(STRUCTURES)]
        sections = [
            Section("residual", every, group, Axis.of(row, is_field), Axis.of(column, is_field), form)
        ]
    else:
        sections = [
            Section(
                "residual",
                own,
                0 * own,
                Axis.of(row[own], is_field and g != 1),
                Axis.of(column[own], is_field and g < 2),
            )
            for g, own in enumerate(every[group == g] for g in range(4))
        ]
    fixed = np.column_stack([np.eye(4)[group], rng.normal(size=count)])
    values = (rng.normal(size=16)[clone] + rng.normal(size=count)) * (1 + group) + 50
    return Model.of(values, sparse.csr_matrix(fixed), effects, sections, rng.uniform(0.5, 2, count))


def random_parameters(model, seed, *, at_boundary):
    """Correlations of either sign. At the boundary, half of the first term's parameters are zero."""
    rng, limits = np.random.default_rng(seed), model.limits
    theta = rng.uniform(np.clip(limits.lower + 0.1, -0.9, None), np.minimum(limits.upper, 0.9))
    if at_boundary:
        first = model.spans[0]
        theta[(first.start + first.stop) // 2 : first.stop] = 0
    return theta


def covariance(model, theta):
    """V, and for each term its design and the covariance of its effects."""
    total, terms = np.zeros((len(model.response),) * 2), []
    for effect, structure, own in model.effects_at(theta):
        design = np.zeros((len(total), effect.count * effect.width))
        design[effect.records, effect.levels * effect.width + effect.groups] = effect.multipliers
        terms.append((design, np.kron(dense_kernel(effect), structure.matrix(own))))
        total += design @ terms[-1][1] @ design.T
    for section, structure, own, *along in model.sections_at(theta):
        block = structure.matrix(own)[np.ix_(section.traits, section.traits)]
        for axis, parameter in zip((section.rows, section.columns), along, strict=True):
            place = axis.places[axis.index]
            block = block * (np.tanh(parameter[0]) if len(parameter) else 0.0) ** abs(place[:, None] - place)
        total[np.ix_(section.records, section.records)] += block
    return total, terms


@dataclass
class Dense:
    """y ~ N(xb, v)."""

    y: np.ndarray
    x: np.ndarray
    v: np.ndarray

    def __post_init__(self):
        self.p = projector(self.v, self.x)
        weighted = linalg.solve(self.v, self.x)
        self.fixed_covariance = np.linalg.inv(self.x.T @ weighted)
        self.fixed = self.fixed_covariance @ weighted.T @ self.y
        determinants = np.linalg.slogdet(self.v)[1] - np.linalg.slogdet(self.fixed_covariance)[1]
        self.deviance = determinants + self.y @ self.p @ self.y
        self.loglik = -0.5 * (self.deviance + (len(self.y) - self.x.shape[1]) * np.log(2 * np.pi))

    def blups(self, design, prior):
        """The BLUPs and their error variances."""
        cross = prior @ design.T
        return cross @ self.p @ self.y, np.diag(prior - cross @ self.p @ cross.T)


def trial_plots(seed, clones=24, sites=4):
    """Two replicates a site on 8 x 6 plots with gaps, two traits, and a kinship with four untested clones."""
    rng = np.random.default_rng(seed)
    names = [f"c{number:02}" for number in range(clones + 4)]
    kinship = singular_kernel(rng, len(names))
    values, vectors = np.linalg.eigh(kinship)
    genetic = vectors * np.sqrt(values.clip(0)) @ rng.normal(size=(len(names), sites + 2))
    site, plot = np.divmod(np.arange(sites * 2 * clones), 2 * clones)
    clone = np.concatenate([rng.permutation(clones) for _ in range(2 * sites)])
    plots = pd.DataFrame(
        {"site": [f"S{s}" for s in site], "clone": np.array(names)[clone], "rep": plot // clones}
    )
    plots["row"], plots["column"] = np.divmod(plot, 6)
    plots["x"], plots["w"] = rng.normal(size=len(plots)), rng.uniform(0.5, 2, len(plots))
    noise = rng.normal(size=(2, len(plots)))
    trend = np.sin(plots["row"] / 2 + site) + rng.normal(size=2 * sites)[2 * site + plots["rep"]] / 2
    plots["DM"] = 30 + site + genetic[clone, -1] + genetic[clone, site] + trend + noise[0] * (1 + site / 3)
    plots["height"] = 200 + 20 * (genetic[clone, -1] + genetic[clone, -2] + noise.sum(axis=0))
    plots.loc[rng.random(len(plots)) < 0.2, "height"] = np.nan
    return plots.sample(frac=0.92, random_state=seed), pd.DataFrame(kinship, names, names)
