from itertools import product

import numpy as np
import pytest

from ceara.models.ancestry.copying import CopyingModel, CopyingParameters

GIVEN = CopyingParameters(6, 0.3, (0.05, 0.1), (0.2, 0.5), 0.02, (7, 9))


def dense_haploid(panels, cm, given):
    """The model written out state by state: start, transition matrices, P(ALT), and whether it is donor."""
    states = [(a, j, h) for a in range(2) for j in range(2) for h in range(panels[j].shape[1])]
    n, mu = [panel.shape[1] for panel in panels], [given.donor_share, 1 - given.donor_share]

    def q(a, j):
        return (1 - given.miscopying[a] if a == j else given.miscopying[a]) / n[j]

    steps = np.zeros((len(cm) - 1, len(states), len(states)))
    for (site, d), (x, old), (y, new) in product(
        enumerate(np.diff(cm) / 100), *[list(enumerate(states))] * 2
    ):
        s, t = np.exp(-d * given.generations), np.exp(-d * 100 * given.recombination[old[0]] / n[old[0]])
        jump = s * (1 - t) * (old[0] == new[0]) + (1 - s) * mu[new[0]]
        steps[site, x, y] = s * t * (old == new) + jump * q(*new[:2])
    alt = np.zeros((len(cm), len(states)))
    for x, (a, j, h) in enumerate(states):
        theta = given.mutation[a] / (given.mutation[a] + n[a]) if a == j else given.miscopied_mutation
        alt[:, x] = np.array([theta, 1 - theta, 0.5])[panels[j][:, h]]
    start = np.array([mu[a] * q(a, j) for a, j, _ in states])
    return start, steps, alt, np.array([a == 0 for a, _, _ in states], int)


def forward_backward(start, steps, emissions):
    forward, backward = [start * emissions[0]], [np.ones(len(start))]
    for site in range(1, len(emissions)):
        forward.append(forward[-1] @ steps[site - 1] * emissions[site])
        backward.append(steps[-site] @ (backward[-1] * emissions[-site]))
    joint = np.array(forward) * np.array(backward[::-1])
    return joint / joint.sum(axis=1, keepdims=True)


def tiny_case(sites):
    rng = np.random.default_rng(sites)
    panels = [rng.choice([0, 1, -1], (sites, n), p=[0.45, 0.45, 0.1]).astype(np.int8) for n in (2, 3)]
    return rng, panels, np.cumsum(rng.uniform(0.01, 1.5, sites))


@pytest.mark.parametrize("sites", [1, 2, 9, 23])
def test_the_diploid_model_equals_a_dense_forward_backward(sites):
    rng, panels, cm = tiny_case(sites)
    calls = rng.integers(-1, 3, sites).astype(np.int8)
    start, steps, alt, donor = dense_haploid(panels, cm, GIVEN)
    emissions = [
        [np.kron(1 - p, 1 - p), np.kron(p, 1 - p) + np.kron(1 - p, p), np.kron(p, p), np.ones(len(p) ** 2)][
            call
        ]
        for p, call in zip(alt, calls, strict=True)
    ]
    states = forward_backward(np.kron(start, start), [np.kron(step, step) for step in steps], emissions)
    expected = states @ np.eye(3)[np.add.outer(donor, donor).ravel()]
    np.testing.assert_allclose(CopyingModel.of(*panels, cm, GIVEN).posterior(calls), expected, atol=1e-11)


@pytest.mark.parametrize("sites", [1, 23])
def test_the_phased_model_equals_two_dense_haploid_ones(sites):
    rng, panels, cm = tiny_case(sites)
    haplotypes = rng.integers(-1, 2, (sites, 2)).astype(np.int8)
    start, steps, alt, donor = dense_haploid(panels, cm, GIVEN)
    first, second = (
        forward_backward(start, steps, np.where(one < 0, 1, np.where(one == 1, alt, 1 - alt))) @ donor
        for one in (haplotypes[:, :1], haplotypes[:, 1:])
    )
    expected = np.c_[(1 - first) * (1 - second), first + second - 2 * first * second, first * second]
    np.testing.assert_allclose(
        CopyingModel.of(*panels, cm, GIVEN).posterior(haplotypes), expected, atol=1e-11
    )


def test_wolfes_values_are_scaled_by_the_panel_sizes():
    model = CopyingModel.of(np.zeros((2, 16)), np.zeros((2, 20)), np.array([0, 0.01]), CopyingParameters())
    np.testing.assert_allclose(model.flip[[0, 16, 36, 52]], [0.0123, 0.01, 0.01, 0.0099], atol=5e-5)
    np.testing.assert_allclose(-np.log(model.stay[1]) / 1e-4, [4375 + 4, 4500 + 4])


def test_no_miscopying_and_a_flat_map_stay_finite():
    given = CopyingParameters(miscopying=(0, 0))
    model = CopyingModel.of(np.ones((3000, 2)), np.zeros((3000, 2)), np.zeros(3000), given)
    calls = np.repeat([0, 1, 2], 1000).astype(np.int8)
    assert (model.posterior(calls).argmax(axis=1) == calls).all()
