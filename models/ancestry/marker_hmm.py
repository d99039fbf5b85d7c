"""A hidden Markov model of 0, 1 or 2 donor copies along a chromosome.

A haplotype carries a marker's donor allele with probability ``donor_frequency`` if it is a donor's and
``recipient_frequency`` if not; the genotype is then called through a 3 x 3 error matrix. Missing calls
emit 1. The number of copies changes as a reversible Markov chain in genetic distance.

Markers within one locus share their reads and their history, so together they weigh as one.

Each chromosome has a model of its own, but many small ones can be fitted at once: positions are then places
(``genome.places``) on chromosomes numbered from 0, and no chromosome's result depends on the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import comb

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ceara.genome.places import chromosome_of, position_of, run_edges
from ceara.models.ancestry.groups import group_medians, group_ranges
from ceara.models.ancestry.kernels import Floats, filter_states, locus_emissions

_INFORMATIVE = 0.02
_CELLS = 250_000  # loci x clones worked on at once


@dataclass(frozen=True)
class HmmOptions:
    """``locus_span`` is in bp. A marker is false if recipients carry it above ``false_frequency``."""

    locus_span: int = 1000
    false_frequency: float = 0.1
    training_clones: int = 600
    seed: int = 0

    def training(self, clones: int) -> NDArray[np.int64]:
        """The clones to learn from, in order: beyond ``training_clones``, a seeded sample."""
        return np.sort(np.random.default_rng(self.seed).permutation(clones)[: self.training_clones])

    def markers_at_once(self, clones: int) -> int:
        """The most markers of several chromosomes that give, fitted together, the same sums as apart."""
        return _CELLS // max(min(clones, self.training_clones), 1)


@dataclass(frozen=True)
class MarkerPriors:
    """The diagnostic markers, in order. ``donor_frequency`` is NaN where unknown."""

    pos: NDArray[np.int64]
    cm: Floats
    strict: NDArray[np.bool_]
    donor_frequency: Floats


@dataclass(frozen=True)
class Loci:
    """Groups of close markers, which are the steps of the chain."""

    of_marker: NDArray[np.int64]
    pos: NDArray[np.int64]
    cm: Floats

    @classmethod
    def group(cls, markers: MarkerPriors, span: int) -> Loci:
        """Start a new locus at each marker that lies ``span`` bp or more past the last start."""
        following = np.searchsorted(markers.pos, markers.pos + max(span, 1)).tolist()
        firsts = [0]
        while following[firsts[-1]] < len(following):
            firsts.append(following[firsts[-1]])
        sizes = np.diff(np.r_[firsts, len(following)])
        middle = np.asarray(firsts) + (sizes - 1) // 2
        pos, cm = markers.pos[middle], markers.cm[middle]
        # Maps have flat stretches, where old segments end all the same.
        own = chromosome_of(pos)
        genetic, bases = (group_ranges(values, run_edges(own)[:-1]) for values in (cm, pos))
        mean_rate = np.where(genetic > 0, genetic / np.maximum(bases, 1), 1e-6)[own]
        return cls(
            np.repeat(np.arange(len(sizes)), sizes), pos, 0.9 * cm + 0.1 * mean_rate * position_of(pos)
        )

    @cached_property
    def chromosome(self) -> NDArray[np.int64]:
        """The number of each locus's chromosome."""
        return chromosome_of(self.pos)

    @cached_property
    def edges(self) -> NDArray[np.int64]:
        """Each chromosome's first locus, and then the number of loci."""
        return run_edges(self.chromosome)

    @cached_property
    def marker_edges(self) -> NDArray[np.int64]:
        """Each chromosome's first marker, and then the number of markers."""
        return np.searchsorted(self.of_marker, self.edges)

    @cached_property
    def ends(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each locus, the first and the last of its chromosome."""
        return self.edges[self.chromosome], self.edges[self.chromosome + 1] - 1

    @cached_property
    def cm_to_next(self) -> Floats:
        """Each locus's distance from the next; 0 for a chromosome's last."""
        return self.cm[np.minimum(np.arange(len(self.cm)) + 1, self.ends[1])] - self.cm

    @cached_property
    def neighbours(self) -> NDArray[np.int64]:
        """The two loci either side of each (4 x loci), mirrored at a chromosome's ends."""
        first, last = self.ends
        period = np.maximum(2 * (last - first), 1)
        away = (np.arange(len(first)) - first + np.array([[-2], [-1], [1], [2]])) % period
        return first + np.minimum(away, period - away)

    def marker_sums(self, values: np.ndarray) -> np.ndarray:
        """Each chromosome's sum of values that have a row for each marker."""
        return np.add.reduceat(values, self.marker_edges[:-1])

    def shorter_of(self, loci: int, bases: int) -> Floats:
        """On each chromosome, the usual genetic length of this many loci or bases, whichever is less."""
        firsts, gaps = self.edges[:-1], np.diff(self.edges) - 1
        share = np.minimum(loci / np.maximum(gaps, 1), bases / np.maximum(group_ranges(self.pos, firsts), 1))
        return np.where(gaps > 0, group_ranges(self.cm, firsts) * share, 1.0)


@dataclass(frozen=True)
class Chain:
    """Each chromosome's reversible chain: ``flux[c, a, b]`` changes from a to b copies in a cM, when stationary."""

    stationary: Floats
    flux: Floats

    @classmethod
    def outbred(cls, shares: ArrayLike, segment_cm: ArrayLike) -> Chain:
        """Two nearly independent haplotypes, each with donor segments of this share and mean length."""
        share = np.atleast_1d(np.asarray(shares, float))
        up, across = 2 * share / segment_cm * np.array([1 - share, share])
        both, none = 0.01 * up, 0 * up
        flux = np.array([[none, up, both], [up, none, across], [both, across, none]]).transpose(2, 0, 1)
        return cls(np.c_[(1 - share) ** 2, 2 * share * (1 - share), share**2], flux)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        root = np.sqrt(self.stationary)[:, :, None]
        generator = self.flux - np.eye(3) * self.flux.sum(axis=2, keepdims=True)
        rates, vectors = np.linalg.eigh(generator / (root * root.transpose(0, 2, 1)))
        return np.minimum(rates, -1e-300), np.einsum("cak,cbk->kcab", vectors / root, vectors * root)

    def transitions(self, cm: Floats, chromosome: NDArray[np.int64]) -> Floats:
        """exp(Q d) for each distance d on its chromosome; an infinite one gives the stationary state."""
        rates, terms = self._spectrum
        fast, slow = np.exp(cm * rates[chromosome, :2].T)[..., None, None] * terms[:2, chromosome]
        return np.maximum(fast + slow + terms[2, chromosome], 1e-15)


@dataclass(frozen=True)
class MarkerHmm:
    """A fitted model. ``reliability`` is each marker's probability of not being false.

    ``errors`` is chromosomes x genotype x call.
    """

    loci: Loci
    chain: Chain
    errors: Floats
    donor_frequency: Floats
    recipient_frequency: Floats
    reliability: Floats

    @property
    def information(self) -> Floats:
        """What each marker tells: 1 for a reliable fixed difference, 0 for nothing."""
        return self.reliability * np.maximum(self.donor_frequency - self.recipient_frequency, 0.0)

    @property
    def useful(self) -> NDArray[np.bool_]:
        """The markers that segments are called from."""
        return is_useful(self.reliability, self.donor_frequency, self.recipient_frequency)

    @cached_property
    def _marker_errors(self) -> Floats:
        """Genotype x markers x call."""
        return self.errors[self.loci.chromosome[self.loci.of_marker]].transpose(1, 0, 2)

    def call_table(self) -> Floats:
        """P(call | copies) as markers x copies x call."""
        table = np.zeros((len(self.donor_frequency), 3, 3))
        for copies, from_donor, from_recipient, chance in self._origins():
            table[:, copies] += chance[:, None] * self._marker_errors[from_donor + from_recipient]
        return table

    def weighted_table(self) -> Floats:
        """``call_table`` to the power of each marker's weight, which sums to at most 1 in a locus."""
        crowd = np.maximum(np.bincount(self.loci.of_marker, self.information), 1.0)
        return self.call_table() ** (self.reliability / crowd[self.loci.of_marker])[:, None, None]

    def posteriors(self, codes: NDArray[np.uint8]) -> Iterator[Floats]:
        """P(copies | all calls) as loci x copies x clones, for successive groups of clones."""
        stationary = self.chain.stationary[self.loci.chromosome, :, None]
        for _, emissions, forward, backward in self.filters(codes):
            posterior = forward * (backward / np.maximum(emissions, 1e-200)) / stationary
            yield posterior / posterior.sum(axis=1, keepdims=True)

    def expected_counts(self, evidence: Floats) -> tuple[Floats, Floats, Floats]:
        """From ``add_call_evidence``: the donor and the recipient haplotypes with and without the allele
        (2 x markers each), and the calls of each true genotype (genotype x markers x call).
        """
        donor, recipient = np.zeros((2, 2, len(evidence)))
        calls = np.zeros((3, len(evidence), 3))
        for copies, a, b, chance in self._origins():
            by_call = evidence[:, copies] * chance[:, None] * self._marker_errors[a + b]
            clones = by_call.sum(axis=1)
            donor += np.outer([a, copies - a], clones)
            recipient += np.outer([b, 2 - copies - b], clones)
            calls[a + b] += by_call
        return donor, recipient, calls

    def _origins(self) -> Iterator[tuple[int, int, int, Floats]]:
        """Each way to hold donor alleles: copies, alleles on donor and on recipient haplotypes, chance."""
        d, r = self.donor_frequency, self.recipient_frequency
        for copies, a, b in product(range(3), repeat=3):
            if a <= copies and b <= 2 - copies:
                on_donor = comb(copies, a) * d**a * (1 - d) ** (copies - a)
                yield copies, a, b, on_donor * comb(2 - copies, b) * r**b * (1 - r) ** (2 - copies - b)

    def filters(self, codes: NDArray[np.uint8]) -> Iterator[tuple[NDArray[np.uint8], Floats, Floats, Floats]]:
        """For successive groups of clones: their codes, their emissions, and the forward and backward filters."""
        table, steps = (
            self.weighted_table(),
            self.chain.transitions(self.loci.cm_to_next, self.loci.chromosome),
        )
        stationary = self.chain.stationary[self.loci.chromosome]
        is_first, is_last = (np.arange(len(end)) == end for end in self.loci.ends)
        width = max(_CELLS // len(self.loci.pos), 32)
        for first in range(0, codes.shape[1], width):
            group = np.array(codes[:, first : first + width], order="C")
            emissions = np.ones((len(self.loci.pos), 3, group.shape[1]))
            forward, backward = np.empty_like(emissions), np.empty_like(emissions)
            locus_emissions(group, self.loci.of_marker, table, emissions)
            filter_states(emissions, steps, stationary, is_first, False, forward)
            filter_states(emissions, steps, stationary, is_last, True, backward)
            yield group, emissions, forward, backward


def is_useful(reliability: Floats, donor_frequency: Floats, recipient_frequency: Floats) -> NDArray[np.bool_]:
    """Whether each marker is probably not false, and its allele is commoner inside segments than outside."""
    return (reliability > 0.5) & (reliability * (donor_frequency - recipient_frequency) > _INFORMATIVE)


def usual_spacings(places: NDArray[np.int64], chromosomes: int) -> Floats:
    """Each chromosome's median distance between neighbouring places; 0 if it has fewer than two."""
    own = chromosome_of(places)
    inner = own[1:] == own[:-1]
    return group_medians(np.diff(places)[inner], own[1:][inner], chromosomes)
