"""Each algebra of the engine against dense algebra, on seeded models of every structure."""

import itertools

import numpy as np
import pytest
from scipy import sparse

from ceara.models.reml import cholesky, equations
from ceara.models.reml.cholesky import SparseCholesky
from ceara.models.reml.equations import Equations
from ceara.models.reml.fields import Axis
from ceara.models.reml.model import Effect, Model, Section
from ceara.models.reml.optimise import maximise
from ceara.models.reml.record_space import RecordSpace
from ceara.models.reml.spectral import TraitSpectrum
from tests.structured_models import (
    STRUCTURES,
    Dense,
    covariance,
    random_model,
    random_parameters,
    singular_kernel,
)

RESIDUALS = ("groups", "field", "traits", "traits in a field")
CASES = list(enumerate(itertools.product(STRUCTURES, ("none", "dense", "pedigree"), RESIDUALS)))


def assert_matches_dense_algebra(algebras, model, theta):
    v, terms = covariance(model, theta)
    dense = Dense(model.response, model.fixed.toarray(), v)
    steps = 1e-5 * np.eye(len(theta))
    changes = [
        (covariance(model, theta + step)[0] - covariance(model, theta - step)[0]) / 2e-5 for step in steps
    ]
    projected = dense.p @ dense.y
    working = np.array([change @ projected for change in changes])
    gradient = (working @ projected - [np.vdot(dense.p, change) for change in changes]) / 2
    for algebra in algebras:
        found, solution = algebra.evaluate(theta), algebra.solve(theta)
        assert found.loglik == pytest.approx(model.constant - dense.deviance / 2, abs=1e-5)
        np.testing.assert_allclose(found.gradient, gradient, rtol=1e-5, atol=1e-4)
        np.testing.assert_allclose(found.information, working @ dense.p @ working.T / 2, rtol=1e-5, atol=1e-4)
        np.testing.assert_allclose(solution.fixed, dense.fixed, atol=1e-5)
        np.testing.assert_allclose(solution.fixed_covariance, dense.fixed_covariance, atol=1e-5)
        for term, blups, errors in zip(terms, solution.blups, solution.error_variances, strict=True):
            np.testing.assert_allclose([blups.ravel(), errors.ravel()], dense.blups(*term), atol=2e-5)


@pytest.mark.parametrize(("seed", "case"), CASES, ids=[" ".join(case) for _, case in CASES])
def test_likelihood_derivatives_and_blups(seed, case, monkeypatch):
    # Small models take the routes of large ones in turn.
    monkeypatch.setattr(cholesky, "LARGE_WORK", [1e9, 300][seed // 2 % 2])
    monkeypatch.setattr(equations, "DENSE_WORKING", 0)
    model = random_model(seed, *case)
    algebras = [Equations(model)] + ([] if case[1] == "pedigree" else [RecordSpace(model)])
    assert_matches_dense_algebra(algebras, model, random_parameters(model, seed, at_boundary=seed % 5 < 2))


def one_record_a_clone(seed, genetic, residual, traits):
    rng = np.random.default_rng(seed)
    trait, clone = np.nonzero(rng.random((traits, 22)) < 0.85)
    every, weights = np.arange(len(clone)), rng.uniform(0.5, 2, len(clone)) ** (traits == 1)
    effect = Effect(
        "clone", every, clone + 2, trait, np.ones(len(clone)), 25, genetic, singular_kernel(rng, 25)
    )
    section = Section("residual", every, trait, Axis.of(clone, False), Axis.of(0 * clone, False), residual)
    fixed = sparse.csr_matrix(np.column_stack([np.eye(traits)[trait], rng.normal(size=len(clone))]))
    return Model.of(rng.normal(size=len(clone)) * (1 + trait), fixed, [effect], [section], weights)


@pytest.mark.parametrize("seed", range(len(STRUCTURES) + 1))
def test_one_eigendecomposition_serves_traits_with_missing_cells(seed):
    model = one_record_a_clone(seed, STRUCTURES[seed - 1], STRUCTURES[-seed], traits=3 if seed else 1)
    assert TraitSpectrum.suits(model)
    assert not TraitSpectrum.suits(random_model(seed, "unstructured", "dense", "traits"))
    theta = random_parameters(model, seed, at_boundary=seed % 2)
    assert_matches_dense_algebra([TraitSpectrum(model)], model, theta)


@pytest.mark.parametrize("structure", ["corh", "unstructured", "fa2"])
def test_the_bend_is_the_curvature_of_the_structure_itself(structure):
    model = random_model(0, structure, "none", "groups")
    shape, theta = model.structures[0], random_parameters(model, 0, at_boundary=False)[model.spans[0]]
    sensitivity = -np.cov(np.random.default_rng(0).normal(size=(4, 6)))
    up, down = (
        [shape.derivatives(theta + h * step, sensitivity)[0] for step in np.eye(len(theta))]
        for h in (1e-5, -1e-5)
    )
    np.testing.assert_allclose(
        shape.derivatives(theta, sensitivity)[1], (np.array(down) - up) / 2e-5, atol=1e-6
    )
    for turn in shape.rotations(theta):
        np.testing.assert_allclose(shape.matrix(theta + 1e-5 * turn), shape.matrix(theta), atol=1e-8)


def test_a_start_without_loadings_is_a_saddle_and_is_left():
    model = random_model(3, "unstructured", "none", "groups")
    evaluate, start = Equations(model).evaluate, model.start()
    best = maximise(evaluate, start, model.limits).evaluation.loglik
    start[model.spans[0]] = 0
    assert maximise(evaluate, start, model.limits).evaluation.loglik == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_the_sparse_factor_gives_determinant_solutions_and_inverse(seed, monkeypatch):
    monkeypatch.setattr(cholesky, "LARGE_WORK", [1e9, 2000, 0][seed % 3])
    monkeypatch.setattr(cholesky, "STRETCH", 16)
    rng = np.random.default_rng(seed)
    design = sparse.random(200, 150, density=0.004 * (1 + seed), random_state=seed)
    matrix = sparse.csr_matrix(design.T @ design + sparse.identity(150))
    factor, entries = SparseCholesky(matrix, rng.random(150) < 0.05 * (seed % 2)), matrix.tocoo()
    places, order = (
        factor.locate(factor.place[entries.row], factor.place[entries.col]),
        np.argsort(factor.place),
    )
    values, inverse = np.zeros(factor.entries), np.linalg.inv(matrix.toarray())
    values[places] = entries.data
    assert factor.factorise(values) == pytest.approx(np.linalg.slogdet(matrix.toarray())[1])
    sums = sparse.random(150, 5, density=0.05 if seed < 3 else 0.004, random_state=seed, format="csr")
    np.testing.assert_allclose(
        factor.quadratic_form(values, sums[order]), sums.T @ inverse @ sums, atol=1e-12
    )
    vector = rng.normal(size=150)
    np.testing.assert_allclose(
        factor.solve(values, vector[order])[factor.place], inverse @ vector, atol=1e-12
    )
    factor.invert(values)
    np.testing.assert_allclose(values[places], inverse[entries.row, entries.col], atol=1e-12)


def test_many_fields_take_sparse_working_variables_and_match_dense_algebra(monkeypatch):
    monkeypatch.setattr(equations, "DENSE_WORKING", 0)
    monkeypatch.setattr(cholesky, "STRETCH", 8)
    rng, every = np.random.default_rng(0), np.arange(240)
    trial, row, column = np.unravel_index(every, (40, 3, 2))
    clone = Effect("clone", every, 2 * trial + every % 6 % 4, 0 * every, np.ones(240), 82)
    sections = [
        Section("residual", own, 0 * own, Axis.of(row[own], True), Axis.of(column[own], False))
        for own in every.reshape(40, 6)
    ]
    model = Model.of(
        rng.normal(size=240), sparse.csr_matrix(np.ones((240, 1))), [clone], sections, np.ones(240)
    )
    assert_matches_dense_algebra([Equations(model)], model, random_parameters(model, 0, at_boundary=False))
