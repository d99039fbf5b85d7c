"""Learning the model of ``models.ancestry.marker_hmm`` from the population.

Two things keep false markers from posing as segments. A marker is judged against the ancestry inferred
*without* it and its neighbours, so that a small cluster of false markers cannot vouch for itself. And
where markers are sparse and largely false, the rest are not trusted either.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from ceara.genome.places import chromosome_of
from ceara.models.ancestry.groups import group_ranges, of_equal_size
from ceara.models.ancestry.kernels import MISSING, Floats, add_call_evidence
from ceara.models.ancestry.marker_hmm import Chain, HmmOptions, Loci, MarkerHmm, MarkerPriors, usual_spacings
from ceara.models.ancestry.start import START_SHARE, even_shares, run_shares

_MARKER_ROUNDS = 4  # markers are judged first, under a sceptical chain, before the chain may adapt to them
_ROUNDS = 8
_SPARSE_BP = 300_000
_FLANK_LOCI = 2
_FLANK_BP = 25_000
_FLANKS_AGREE = 0.2  # the chance that both flanks give the same copies
_START_ERRORS = np.array([[0.98, 0.015, 0.005], [0.03, 0.95, 0.02], [0.005, 0.025, 0.97]])
_ERROR_WEIGHT = 100.0  # priors are worth this many calls ...
_RECIPIENT_PRIOR = (0.02, 8.0)  # ... and this many haplotypes with and without the donor allele
_START_LENGTH = (100, 4_000_000)  # of a segment, in loci or in bp, whichever is less
_SCEPTICAL_LENGTH = (100, 100_000_000)
_SHORTEST_MEAN = (5, 1_000_000)
_LEAST_ERRORS = np.array([[0, 0.005, 0.001], [0.005, 0, 0.005], [0.001, 0.005, 0]])
_COMPANY_LOCI, _COMPANY_BP, _COMPANY_SHARE = 20, 1_000_000, 0.6


def fit_marker_hmm(codes: NDArray[np.uint8], markers: MarkerPriors, options: HmmOptions) -> MarkerHmm:
    """Learn the model by expectation-maximisation from ``codes`` (markers x clones; ``encode_dosages``).

    The counted allele is the donor's. Beyond ``training_clones``, a seeded sample of clones is used.
    """
    if codes.shape[1] > options.training_clones:
        codes = codes[:, options.training(codes.shape[1])]
    loci = Loci.group(markers, options.locus_span)
    donor_prior = _donor_prior(markers)
    missing = (codes == MISSING).sum(axis=1)
    alleles = (codes.sum(axis=1, dtype=np.int64) - MISSING * missing) / 100
    haplotypes = 2 * (codes.shape[1] - missing)
    frequency = alleles / np.maximum(haplotypes, 1)
    share = even_shares(markers.pos, markers.strict, frequency)
    # Start from doubt: half of the donor alleles beyond the share that is shown sit on recipient haplotypes.
    in_runs = run_shares(codes, markers.pos, markers.strict, frequency)
    surplus = np.maximum(alleles - np.maximum(share[chromosome_of(markers.pos)], in_runs) * haplotypes, 0)
    doubt = (surplus / 2 + _RECIPIENT_PRIOR[0]) / (haplotypes + sum(_RECIPIENT_PRIOR))
    start, sceptical = _starting_chains(loci, share, in_runs)
    errors = np.broadcast_to(_START_ERRORS, (len(share), 3, 3))
    model = MarkerHmm(
        loci, sceptical, errors, donor_prior[0] / donor_prior.sum(axis=0), doubt, np.ones(len(doubt))
    )
    trusted = np.ones(len(doubt), bool)
    vouched = np.bincount(loci.of_marker, in_runs) > 0
    vouched = vouched | vouched[loci.neighbours].any(axis=0)
    for finished in range(_ROUNDS):
        adapt = finished >= _MARKER_ROUNDS
        evidence, pairs = _expectations(model, codes, markers.strict, vouched, adapt)
        model = _update_markers(model, evidence, markers, options.false_frequency)
        trusted = trusted | (not adapt)  # Once the chain adapts, no marker is readmitted.
        for _ in range(2 if finished else 0):  # The second look removes the stragglers of the first.
            trusted &= _in_good_company(model) | (in_runs > 0)
            model = replace(model, reliability=model.reliability * trusted)
        if adapt:
            model = replace(model, chain=_update_chain(pairs, loci, start))
    return model


def _starting_chains(loci: Loci, share: Floats, in_runs: Floats) -> tuple[Chain, Chain]:
    """The chain that the learnt one is drawn towards, and the sceptical one under which markers are first judged."""
    mean_run = loci.marker_sums(in_runs) / np.diff(loci.marker_edges)
    # Where loci are sparse, a run is a few markers in all.
    is_sparse = (mean_run > 0) & (usual_spacings(loci.pos, len(share)) > _SPARSE_BP)
    usual, long = loci.shorter_of(*_START_LENGTH), loci.shorter_of(*_SCEPTICAL_LENGTH)
    # Unless they show a share, markers must agree over long distances to be believed.
    sceptical = np.where(is_sparse | (share > 2 * START_SHARE), usual, long)
    share = np.where(is_sparse, np.maximum(share, mean_run), share)
    return Chain.outbred(share, usual), Chain.outbred(share, sceptical)


def _donor_prior(markers: MarkerPriors) -> Floats:
    """Beta counts, with and without the allele. The donor panel is small and is not the true parent."""
    known = np.where(markers.strict, 1.0, markers.donor_frequency)
    mean = np.where(np.isnan(known), 0.4, 0.015 + 0.97 * known)
    return np.stack([mean, 1 - mean]) * np.where(np.isnan(known), 2.0, 10.0)


def _expectations(
    model: MarkerHmm,
    codes: NDArray[np.uint8],
    strict: NDArray[np.bool_],
    vouched: NDArray[np.bool_],
    adapt: bool,
) -> tuple[Floats, Floats]:
    """The markers' evidence, and to ``adapt`` the chain, the expected pairs of states at neighbouring loci.

    A locus is judged without its neighbours, or only those within 25 kb if a run of markers has ``vouched``
    for it.
    """
    loci, chain = model.loci, model.chain
    here = np.arange(len(loci.pos))
    flank = np.where(vouched, 0, _FLANK_LOCI)
    left = np.minimum(here - flank, np.searchsorted(loci.pos, loci.pos - _FLANK_BP)) - 1
    right = np.maximum(here + flank + 1, np.searchsorted(loci.pos, loci.pos + _FLANK_BP, "right"))
    (first, last), own = loci.ends, loci.chromosome
    has_left, has_right = left >= first, right <= last
    left, right, stationary = np.maximum(left, first), np.minimum(right, last), chain.stationary[own, None]
    from_left = chain.transitions(np.where(has_left, np.abs(loci.cm - loci.cm[left]), np.inf), own)
    from_right = chain.transitions(np.where(has_right, loci.cm[right] - loci.cm, np.inf), own) / stationary
    from_left, from_right = from_left.transpose(0, 2, 1).copy(), from_right.transpose(0, 2, 1).copy()
    steps = chain.transitions(loci.cm_to_next, own) / stationary
    table = model.call_table()
    evidence, pairs = np.zeros_like(table), np.zeros_like(steps)
    for group, _, forward, backward in model.filters(codes):
        expected = from_left @ forward.take(left, axis=0, mode="clip")
        expected *= from_right @ backward.take(right, axis=0, mode="clip")
        # Between flanks that disagree a segment ends, and a marker cannot be judged by a guess at where. At an
        # end that many clones share, the Strict markers either side would seem false.
        at_end = ((stationary @ expected)[:, 0] < _FLANKS_AGREE) & (vouched | adapt)[:, None]
        group[at_end[loci.of_marker] & strict[:, None]] = MISSING
        add_call_evidence(group, loci.of_marker, table, expected, evidence)
        if adapt:
            total = np.einsum("lac,lac->lc", forward[:-1], steps[:-1] @ backward[1:])
            pairs[:-1] += (forward[:-1] / total[:, None]) @ backward[1:].transpose(0, 2, 1)
    return evidence, pairs * steps * (here < last)[:, None, None]


def _update_markers(
    model: MarkerHmm, evidence: Floats, markers: MarkerPriors, false_frequency: float
) -> MarkerHmm:
    donor, recipient, by_genotype = model.expected_counts(evidence)
    donor += _donor_prior(markers)
    recipient += np.array(_RECIPIENT_PRIOR)[:, None]
    weighted = model.information[:, None, None] * by_genotype.transpose(1, 0, 2)
    calls = _ERROR_WEIGHT * _START_ERRORS + model.loci.marker_sums(weighted)
    # A heterozygote is miscalled either way alike. Left free, one copy could pose as two.
    most = _most_undercalled((evidence * model.call_table())[:, 2], model.loci)
    lost = np.minimum(calls[:, 1, ::2].sum(axis=1) / calls[:, 1].sum(axis=1), most)
    calls[:, 1] = np.c_[lost / 2, 1 - lost, lost / 2]
    # Imputed calls look flawless one by one, but err in runs.
    errors = np.maximum(calls / calls.sum(axis=2, keepdims=True), _LEAST_ERRORS)
    on_donors = np.where(markers.strict, 1 - betainc(donor[0], donor[1], 0.5), 1.0)
    return replace(
        model,
        errors=errors / errors.sum(axis=2, keepdims=True),
        donor_frequency=donor[0] / donor.sum(axis=0),
        recipient_frequency=recipient[0] / recipient.sum(axis=0),
        reliability=betainc(recipient[0], recipient[1], false_frequency) * on_donors,
    )


def _most_undercalled(calls: Floats, loci: Loci) -> Floats:
    """The most that heterozygotes can be called homozygous, from the calls (markers x call) in two donor copies.

    Undercalling would show there as a shortage of heterozygotes, at markers that vary among the donor's
    haplotypes. Without this bound, two copies of a haplotype unlike the donor panel's pass for one badly
    called copy. It is 1 - observed / expected heterozygotes, plus two standard errors, and at least 0.1.
    """
    clones = calls.sum(axis=1)
    p = (calls[:, 1] / 2 + calls[:, 2]) / np.maximum(clones, 1)
    varies = (clones >= 5) & (np.abs(p - 0.5) < 0.3)
    n = clones * varies
    expected = loci.marker_sums(2 * p * (1 - p) * n * 2 * n / (2 * n - 1))
    observed, divisor = loci.marker_sums(calls[:, 1] * varies), np.where(expected > 0, expected, 1.0)
    return np.where(expected > 0, np.maximum(1 - observed / divisor + 2 / np.sqrt(divisor), 0.1), 1.0)


def _in_good_company(model: MarkerHmm) -> NDArray[np.bool_]:
    """Whether the 20 loci that end or start at each marker are dense, or are 60% reliable and so is one of
    its four neighbours.

    A filter on allele frequency leaves only false markers where a population has no segment. The rarer
    of them pass every test of their own, and would trace the recipients' haplotypes.
    """
    loci = model.loci
    reliable = np.bincount(loci.of_marker, model.reliability) / np.bincount(loci.of_marker)
    (first, last), is_good = loci.ends, np.zeros(len(reliable), bool)
    has_neighbour = reliable[loci.neighbours].sum(axis=0) > 0.5
    for size, here in of_equal_size(np.minimum(_COMPANY_LOCI, last - first + 1)):
        share = np.convolve(reliable, np.ones(size) / size, mode="valid")
        sides = np.clip([here, here - size + 1], first[here], last[here] - size + 1)
        dense = loci.pos[sides + size - 1] - loci.pos[sides] <= _COMPANY_BP
        is_good[here] = (dense | ((share[sides] >= _COMPANY_SHARE) & has_neighbour[here])).any(axis=0)
    return is_good[loci.of_marker]


def _update_chain(pairs: Floats, loci: Loci, start: Chain) -> Chain:
    """Changes over distance spent in each state, with the starting chain as a prior of ten clones."""
    firsts = loci.edges[:-1]
    prior_cm = 10 * np.maximum(group_ranges(loci.cm, firsts), loci.shorter_of(*_START_LENGTH))[:, None]
    both_ways = (pairs + pairs.transpose(0, 2, 1)) / 2
    spent = np.add.reduceat(loci.cm_to_next[:, None] * both_ways.sum(axis=2), firsts)
    spent += prior_cm * start.stationary
    total = spent.sum(axis=1, keepdims=True)
    changes = np.add.reduceat(both_ways, firsts) * (1 - np.eye(3)) + prior_cm[..., None] * start.flux
    flux, stationary = changes / total[..., None], spent / total
    # A state that lasts a locus or two would model runs of bad calls, not ancestry.
    excess = np.maximum(flux.sum(axis=2) / stationary * loci.shorter_of(*_SHORTEST_MEAN)[:, None], 1.0)
    return Chain(stationary, flux / np.maximum(excess[:, :, None], excess[:, None]))
