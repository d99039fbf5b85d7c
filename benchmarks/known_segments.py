"""A test bench for segment callers: one chromosome with known segments, and the share that is miscalled.

``python -m benchmarks.known_segments`` prints the table of docs/ancestry.md.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline

from ceara.models.ancestry.ends import sharpen_ends
from ceara.models.ancestry.hmm_fitting import fit_marker_hmm
from ceara.models.ancestry.kernels import encode_dosages
from ceara.models.ancestry.marker_hmm import Chain, HmmOptions, Loci, MarkerHmm, MarkerPriors
from ceara.models.ancestry.segments import call_segments

_SHORTEST, _LONGEST = 300_000, 4_000_000
_DONOR_HAPLOTYPES, _RECIPIENT_HAPLOTYPES = 16, 20
_STEP = 5_000
_WINDOW = 250_000
# Bases between sites, share of sites that are fixed differences, and donor share.
CASES = (
    *((4000, divergence, share) for divergence in (0.05, 0.1, 0.17, 0.3) for share in (0.07, 0.15, 0.25)),
    *((spacing, 0.17, 0.07) for spacing in (1000, 16_000, 64_000)),
    (64_000, 0.17, 0.25),
)


@dataclass(frozen=True)
class KnownSegments:
    """``site_calls`` is sites x clones, and ``truth`` is the copies at each point of ``grid``."""

    markers: MarkerPriors
    pos: NDArray[np.int64]
    diagnostic: NDArray[np.bool_]
    site_calls: NDArray[np.int8]
    grid: NDArray[np.int64]
    truth: NDArray[np.int8]
    length: int
    true_model: MarkerHmm  # Of every site, with the frequencies and errors that made the calls.

    @classmethod
    def simulate(
        cls,
        *,
        divergence: float = 0.17,
        spacing: int = 4000,
        donor_share: float = 0.07,
        error: float = 0.03,
        clones: int = 200,
        length: int = 30_000_000,
        seed: int = 0,
    ) -> KnownSegments:
        """Sites every ``spacing`` bp on average, and donor segments of 0.3-4 Mb at random places.

        A share ``divergence`` of the sites are fixed differences, 15% vary in the donor alone, 5% are fixed
        in the donor and vary in the recipient, and the rest vary in the recipient alone. Markers are
        discovered in 8 donors and 10 recipients, so some are false. A call is wrong with chance ``error``.
        """
        rng = np.random.default_rng(seed)
        pos = np.unique(rng.integers(1, length, length // spacing))
        kind = np.digitize(rng.random(len(pos)), np.cumsum([divergence, 0.15, 0.05]))
        varying = rng.beta(0.5, 0.9, len(pos))
        in_donor, in_recipient = np.choose(kind, [1, varying, 1, 0]), np.where(kind < 2, 0, varying)
        seen = rng.binomial(_DONOR_HAPLOTYPES, in_donor) / _DONOR_HAPLOTYPES
        found = (seen > 0) & (rng.binomial(_RECIPIENT_HAPLOTYPES, in_recipient) == 0)
        grid = np.arange(_STEP // 2, length, _STEP)
        at_markers, on_grid = np.zeros((2 * clones, len(pos)), bool), np.zeros((2 * clones, len(grid)), bool)
        each = -np.log1p(-donor_share) * (length + _LONGEST) / ((_SHORTEST + _LONGEST) / 2)
        for haplotype in np.repeat(np.arange(2 * clones), rng.poisson(each, 2 * clones)):
            span = rng.integers(-_LONGEST, length) + np.array([0, rng.integers(_SHORTEST, _LONGEST)])
            at_markers[haplotype, slice(*np.searchsorted(pos, span))] = True
            on_grid[haplotype, slice(*np.searchsorted(grid, span))] = True
        alleles = rng.random(at_markers.shape) < np.where(at_markers, in_donor, in_recipient)
        calls = alleles.reshape(clones, 2, -1).sum(axis=1, dtype=np.int8).T
        wrong = rng.random(calls.shape) < error
        calls[wrong] = (calls[wrong] + rng.integers(1, 3, wrong.sum())) % 3
        truth = on_grid.reshape(clones, 2, -1).sum(axis=1, dtype=np.int8).T
        markers = MarkerPriors(pos[found], pos[found] / 1e6, seen[found] == 1, seen[found])
        mean_cm = donor_share / (1 - donor_share) * (length + _LONGEST) / each / 1e6
        true_model = MarkerHmm(
            Loci(np.arange(len(pos)), pos, pos / 1e6),
            Chain.outbred(donor_share, mean_cm),
            np.where(np.eye(3), 1 - error, error / 2)[None],
            in_donor,
            in_recipient,
            np.ones(len(pos)),
        )
        return cls(markers, pos, found, calls, grid, truth, length, true_model)

    @property
    def calls(self) -> NDArray[np.int8]:
        """The donor alleles at the markers."""
        return self.site_calls[self.diagnostic]

    def miscalled(self) -> dict[str, float]:
        """The share of the genome with the wrong copy number, by segments and by rounded 250 kb means."""
        everywhere, extent = encode_dosages(self.site_calls.astype(np.float32)), (1, self.length)
        codes = everywhere[self.diagnostic]
        model = fit_marker_hmm(codes, self.markers, HmmOptions())
        rough = call_segments(model, codes, extent)
        segments = sharpen_ends(rough, model, self.pos, everywhere, self.diagnostic, extent)
        called = {
            "segments": copies_on_grid(segments, self.grid, codes.shape[1]),
            "markers_alone": copies_on_grid(rough, self.grid, codes.shape[1]),
            "strict_windows": self._by_windows(self.markers.strict),
            "windows": self._by_windows(np.ones(len(codes), bool)),
        }
        return {method: float((copies != self.truth).mean()) for method, copies in called.items()}

    def miscalled_knowing_the_model(self) -> float:
        """The share miscalled by the likeliest copies under ``true_model``: about the least that a caller can get."""
        posterior = np.dstack(
            list(self.true_model.posteriors(encode_dosages(self.site_calls.astype(np.float32))))
        )
        between = make_interp_spline(self.pos, posterior, k=1)(self.grid.clip(*self.pos[[0, -1]]))
        return float((between.argmax(axis=1) != self.truth).mean())

    def _by_windows(self, used: NDArray[np.bool_]) -> NDArray[np.float64]:
        """A window without markers takes the nearest one's call."""
        means = pd.DataFrame(self.calls[used]).groupby(self.markers.pos[used] // _WINDOW).mean()
        return means.round().reindex(self.grid // _WINDOW, method="nearest").to_numpy()


def copies_on_grid(segments: pd.DataFrame, grid: NDArray[np.int64], clones: int) -> NDArray[np.int8]:
    """Donor copies at the rising positions of ``grid``: positions x clones."""
    copies = np.zeros((len(grid), clones), np.int8)
    for clone, start, end, count in segments[["clone", "start", "end", "copies"]].to_numpy():
        copies[slice(*np.searchsorted(grid, [start, end + 1])), clone] = count
    return copies


if __name__ == "__main__":
    for spacing, divergence, share in CASES:
        bench = KnownSegments.simulate(spacing=spacing, divergence=divergence, donor_share=share)
        wrong = bench.miscalled()
        shares = (
            wrong["segments"],
            bench.miscalled_knowing_the_model(),
            wrong["strict_windows"],
            wrong["windows"],
        )
        print(f"| {spacing // 1000} kb | {divergence:.0%} | {share:.0%} |", *(f"{x:.2%} |" for x in shares))
