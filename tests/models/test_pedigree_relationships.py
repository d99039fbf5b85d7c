"""A, its inverse and H on random pedigrees, against the tabular method and dense algebra."""

import pickle

import numpy as np
import pytest

from ceara import InputError
from ceara.models.kinship import Kinship
from ceara.models.pedigree import Pedigree
from ceara.models.single_step import SingleStep


def random_rows(rng, size):
    """Parents before offspring, with selfs, full sibs, unknown parents and overlapping generations."""
    rows, reach = [], rng.integers(3, size)
    for clone in range(size):
        pair = [f"c{rng.integers(max(0, clone - reach), clone)}" if clone else None for _ in range(2)]
        pair = [parent if rng.random() > 0.15 else None for parent in pair]
        kind = rng.random()
        if clone and kind < 0.3:
            pair = [pair[0]] * 2 if kind < 0.1 else rows[-1][1:][::-1]
        rows.append((f"c{clone}", *pair))
    return rows


def tabular(rows):
    place = {row[0]: number for number, row in enumerate(rows)}
    a = np.eye(len(rows))
    for i, (_, *pair) in enumerate(rows):
        known = [place[parent] for parent in pair if parent]
        a[i, :i] = a[:i, i] = a[known, :i].sum(axis=0) / 2
        a[i, i] += a[known[0], known[1]] / 2 if len(known) == 2 else 0
    return a


def case(seed):
    """A generator, the pedigree from shuffled rows that omit some founders, and A in its order."""
    rng = np.random.default_rng(seed)
    rows = random_rows(rng, rng.integers(20, 300))
    given = [rows[i] for i in rng.permutation(len(rows)) if any(rows[i][1:]) or rng.random() < 0.5]
    pedigree = Pedigree.of(given, [row[0] for row in rows])
    order = [int(name[1:]) for name in pedigree.names]
    assert sorted(order) == list(range(len(rows)))
    return rng, pedigree, tabular(rows)[np.ix_(order, order)]


@pytest.mark.parametrize("seed", range(20))
def test_a_and_its_inverse_agree_with_the_tabular_method(seed):
    rng, pedigree, a = case(seed)
    later_parent = np.append(pedigree.generations, -1)[pedigree.parents].max(axis=1)
    np.testing.assert_array_equal(pedigree.generations, later_parent + 1)
    np.testing.assert_allclose(pedigree.inbreeding, np.diag(a) - 1, atol=1e-12)
    np.testing.assert_allclose(pedigree.relationship(pedigree.names), a, atol=1e-12)
    inverse = pedigree.inverse()
    np.testing.assert_allclose(inverse.matrix @ a, np.eye(len(a)), atol=1e-9)
    assert inverse.log_determinant == pytest.approx(np.linalg.slogdet(a)[1], abs=1e-8)
    rows = rng.choice(len(a), 7)
    some = [pedigree.names[row] for row in rows]
    pruned = pedigree.with_ancestors(some).inverse()
    for part in (pedigree.relationship(some), inverse.relationship(some), pruned.relationship(some)):
        np.testing.assert_allclose(part, a[np.ix_(rows, rows)], atol=1e-9)
    values = rng.normal(size=len(a))
    for holder in (pedigree, pickle.loads(pickle.dumps(inverse))):
        np.testing.assert_allclose(holder.times(values), a @ values, atol=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_h_is_the_inverse_of_the_usual_sum(seed):
    rng, pedigree, a = case(seed)
    rows = rng.choice(len(a), 15, replace=False)
    codes = rng.normal(size=(15, 10))
    codes -= codes.mean(axis=0)
    g, a22, blend = codes @ codes.T, a[np.ix_(rows, rows)], rng.uniform(0.01, 0.5)
    tuning = np.linalg.solve([[1, g.mean()], [1, np.diag(g).mean()]], [a22.mean(), np.diag(a22).mean()])
    expected = np.linalg.inv(a)
    blended = (1 - blend) * (tuning[0] + tuning[1] * g) + blend * a22
    expected[np.ix_(rows, rows)] += np.linalg.inv(blended) - np.linalg.inv(a22)
    model = SingleStep.of(pedigree, Kinship([pedigree.names[row] for row in rows], g), blend)
    np.testing.assert_allclose(model.relationship(pedigree.names), np.linalg.inv(expected), atol=1e-7)
    np.testing.assert_allclose(model.inverse().matrix.toarray(), expected, atol=1e-6)
    assert model.inverse().log_determinant == pytest.approx(-np.linalg.slogdet(expected)[1], abs=1e-7)


def test_a_kinship_centred_on_other_clones_gives_the_h_of_their_own_frequencies():
    names = list("abcdefgh")
    codes = np.random.default_rng(0).normal(size=(8, 6)) + 3
    centred = codes - codes.mean(axis=0)
    far, near = (SingleStep.of(Pedigree.of([], names), Kinship(names, w @ w.T)) for w in (codes, centred))
    assert far.recentred and not near.recentred
    np.testing.assert_allclose(far.relationship(names), near.relationship(names), atol=1e-10)


def test_a_line_selfed_until_it_is_fixed_has_a_relationship_but_no_inverse():
    pedigree = Pedigree.of([(f"S{n + 1}", f"S{n}", f"S{n}") for n in range(60)])
    np.testing.assert_allclose(pedigree.inbreeding, 1 - 0.5 ** np.arange(61), atol=1e-14)
    assert pedigree.relationship(["S60"])[0, 0] == pytest.approx(2)
    with pytest.raises(InputError, match="fully inbred"):
        pedigree.inverse()


def test_a_loop_is_refused_with_its_clones_alone():
    with pytest.raises(InputError, match=r"\([ABC] > [ABC] > [ABC] > [ABC]\)"):
        Pedigree.of([("D", "A", "E"), ("A", "B", "E"), ("B", None, "C"), ("C", "A", None)])
