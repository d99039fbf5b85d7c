"""Haplotype copying over a panel: its reference sites, then one task for each span and group of samples."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from ceara.execution.frames import Frame, Rows
from ceara.genome.block import Block
from ceara.models.ancestry.copying import CopyingModel, CopyingParameters
from ceara.models.ancestry.segments import segments_from_posterior
from ceara.store.panel import Panel


@dataclass(frozen=True)
class Roles:
    """How a panel's samples are ordered: donors, then recipients, then the samples to analyse."""

    donors: int
    recipients: int
    phased: bool

    @property
    def references(self) -> int:
        return self.donors + self.recipients


@dataclass(frozen=True)
class Stretch:
    """One span's sites. ``alleles`` has the references' haplotypes, then the samples' calls or haplotypes."""

    chrom: str
    pos: np.ndarray
    cm: np.ndarray
    alleles: np.ndarray


def distances_to_donors(panel: Panel, donors: int) -> np.ndarray:
    """Return each sample's mean |call - donor's call|. The panel's first ``donors`` samples are the donors."""

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        sums = np.zeros((2, 1, samples))
        for block in blocks:
            calls = block.calls()
            among_donors = np.stack([(calls[:, :donors] == call).sum(axis=1) for call in range(3)], axis=1)
            for call in range(3):
                weights = np.stack([among_donors @ np.abs(np.arange(3) - call), among_donors.sum(axis=1)])
                sums[:, 0] += weights.astype(np.float64) @ (calls == call)
        yield {"distance": sums[0], "pairs": sums[1]}

    samples = len(panel.samples)
    pieces = panel.scan(kernel, "distance array<double>, pairs array<double>", read=("calls",))
    sums = panel.executor.add_up(pieces).to_pandas().sum()
    return sums["distance"] / np.maximum(sums["pairs"], 1)


def copying_sites(panel: Panel, roles: Roles, spacing: int) -> Frame:
    """The sites with two alleles that vary among the references, thinned within each block by ``thin``.

    ``heterozygous`` and ``unphased`` count the calls whose phase the model needs.
    """

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        for block in blocks:
            known = block.calls()[:, : roles.references]
            alts, called = np.maximum(known, 0), 2 * (known >= 0)
            (donor_alts, other_alts), (donor_called, other_called) = (
                np.add.reduceat(counts, [0, roles.donors], axis=1, dtype=np.int64).T
                for counts in (alts, called)
            )
            alone = (np.diff(block.pos, prepend=-1) > 0) & (np.diff(block.pos, append=-1) != 0)
            varies = (alts.sum(axis=1) > 0) & (alts.sum(axis=1) < called.sum(axis=1))
            rows = np.flatnonzero(alone & varies & (donor_called > 0) & (other_called > 0))
            contrast = np.abs(donor_alts[rows] / donor_called[rows] - other_alts[rows] / other_called[rows])
            kept = thin(block.pos[rows], contrast, spacing)
            if len(kept):
                yield _site_rows(block.take(rows[kept]), roles) | {"contrast": contrast[kept]}

    schema = "chrom string, pos long, contrast double, heterozygous long, unphased long, alleles binary"
    return panel.scan(kernel, schema, read=("calls", "phase"))


def _site_rows(block: Block, roles: Roles) -> dict[str, object]:
    calls, haplotypes = block.calls(), block.haplotypes()
    split = block.sample_count if roles.phased else roles.references
    alleles = np.hstack([haplotypes[:, :split].reshape(len(block), -1), calls[:, split:]]).astype(np.int8)
    mixed = calls[:, :split] == 1
    return {
        "chrom": block.chrom,
        "pos": block.pos,
        "heterozygous": mixed.sum(axis=1),
        "unphased": (mixed & (haplotypes[:, :split, 0] < 0)).sum(axis=1),
        "alleles": pa.array([row.tobytes() for row in alleles], pa.binary()),
    }


def thin(pos: np.ndarray, contrast: np.ndarray, spacing: int) -> np.ndarray:
    """In each stretch of ``spacing`` bases, the first of the rows whose references differ most."""
    stretch = (pos - 1) // spacing
    order = np.lexsort((-contrast, stretch))
    return order[np.diff(stretch[order], prepend=-2) > 0]


def copy_samples(
    stretch: Stretch,
    samples: np.ndarray,
    roles: Roles,
    given: CopyingParameters,
    window: int,
    threshold: float,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The segments and windows of some analysed samples, with their numbers as ``clone``."""
    donors, recipients, analysed = np.split(stretch.alleles, [2 * roles.donors, 2 * roles.references], axis=1)
    model = CopyingModel.of(donors, recipients, stretch.cm, given)
    numbers, firsts, sites = np.unique((stretch.pos - 1) // window, return_index=True, return_counts=True)
    extent = int(stretch.pos[0]), int(stretch.pos[-1])
    segments, windows = [], []
    for sample in samples:
        observed = analysed[:, 2 * sample : 2 * sample + 2] if roles.phased else analysed[:, sample]
        posterior = model.posterior(observed)
        called = segments_from_posterior(
            posterior[..., None], stretch.pos, stretch.cm, extent, np.ones(len(posterior))
        )
        segments.append(called.assign(clone=sample, chrom=stretch.chrom))
        means = np.add.reduceat(posterior, firsts) / sites[:, None]
        columns = {
            "clone": sample,
            "chrom": stretch.chrom,
            "start": numbers * window + 1,
            "end": (numbers + 1) * window,
            "sites": sites,
            "dosage": means @ np.arange(3),
            "copies": np.where(means.max(axis=1) >= threshold, means.argmax(axis=1), np.nan),
        }
        windows.append(pd.DataFrame(columns))
    return pd.concat(segments), pd.concat(windows)


def marker_agreement(windows: pd.DataFrame) -> pd.DataFrame:
    """The rows of ``copying_agreement``, from those of ``copying_windows``."""
    both = windows[windows["marker_dosage"].notna()]
    by_markers = both["strict_dosage"].fillna(both["marker_dosage"]).round()
    same = (by_markers == both["copies"]).astype(float).where(both["copies"].notna())
    groups = both.assign(same=same).groupby("clone", sort=False)
    columns = {
        "windows": groups["same"].count(),
        "agreement": groups["same"].mean(),
        "copying_proportion": groups["dosage"].mean() / 2,
        "marker_proportion": groups["marker_dosage"].mean() / 2,
    }
    return pd.DataFrame(columns).reset_index()
