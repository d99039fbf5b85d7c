"""Donor dosage at diagnostic markers, summed in windows, regions and populations (Wolfe et al. 2019).

The donor dosage is the ALT dosage (DS where there is one), or 2 minus it where the donor allele is REF.
A missing call is left out of both the sum and the count.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numba import njit

from ceara.execution.frames import Frame, Rows
from ceara.genome.block import Block
from ceara.genome.regions import Region
from ceara.genome.sites import Sites
from ceara.store.panel import Panel
from ceara.store.tables import declared

_READ = ("dosages",)
_SUMS = "called array<long>, dosage array<double>, homozygous array<long>"
_CALLED, _DOSAGE, _HOMOZYGOUS = range(3)
# Dosages are whole numbers of 0.0001, so these floors are exact.
HOMOZYGOUS_FROM = {"above_1.5": 1.50005, "exactly_2": 1.99995}


@dataclass(frozen=True)
class _Oriented:
    sites: Sites
    donor_is_alt: np.ndarray

    @classmethod
    def of(cls, markers: pd.DataFrame) -> _Oriented:
        return cls(Sites(markers), markers["donor_is_alt"].to_numpy(bool))

    def dosages(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Each variant's row among the markers, and its donor dosages."""
        rows, dosages = self.sites.rows(block), block.dosages(np.float64)
        np.subtract(2, dosages, out=dosages, where=~self.donor_is_alt[rows, None])
        return rows, dosages


@njit(cache=True, nogil=True)
def _add_rows(dosages: np.ndarray, groups: np.ndarray, floor: float, sums: np.ndarray) -> None:
    """Add row i to ``sums[groups[i]]`` (groups x 3 x samples), unless that is -1."""
    for i in range(len(dosages)):
        if groups[i] >= 0:
            row = dosages[i]
            called, total, homozygous = (
                sums[groups[i], _CALLED],
                sums[groups[i], _DOSAGE],
                sums[groups[i], _HOMOZYGOUS],
            )
            for j in range(len(row)):
                known = row[j] == row[j]
                called[j] += known
                total[j] += row[j] if known else 0.0
                homozygous[j] += row[j] > floor


@njit(cache=True, nogil=True)
def _sum_columns(dosages: np.ndarray, groups: np.ndarray, count: int, floor: float) -> np.ndarray:
    """The same three sums over each group of samples (3 x variants x groups)."""
    sums = np.zeros((3, len(dosages), count))
    for i in range(len(dosages)):
        row, start = dosages[i], 0
        while start < len(row):  # A run of one group is summed in registers.
            stop, called, total, homozygous = start, 0, 0.0, 0
            while stop < len(row) and groups[stop] == groups[start]:
                known = row[stop] == row[stop]
                called, total = called + known, total + (row[stop] if known else 0.0)
                homozygous, stop = homozygous + (row[stop] > floor), stop + 1
            sums[_CALLED, i, groups[start]] += called
            sums[_DOSAGE, i, groups[start]] += total
            sums[_HOMOZYGOUS, i, groups[start]] += homozygous
            start = stop
    return sums


def marker_windows(markers: pd.DataFrame, bases: int, count: int | None = None) -> pd.DataFrame:
    """Each marker's window (``start``, ``end``): ``bases`` wide from position 1, or of ``count`` markers."""
    if count is None:
        start = (np.maximum(markers["pos"], 1) - 1) // bases * bases + 1
        return pd.DataFrame({"start": start, "end": start + bases - 1})
    # Markers at one position stay in one window.
    rank = markers.groupby("chrom")["pos"].rank(method="min") - 1
    windows = markers.groupby([markers["chrom"], rank // count])["pos"]
    return pd.DataFrame({"start": windows.transform("min"), "end": windows.transform("max")})


def window_dosages(
    panel: Panel, markers: pd.DataFrame, bases: int = 250_000, count: int | None = None
) -> Frame:
    """The ``window_dosages`` table: the mean donor dosage of each sample in each window that has a marker."""
    oriented, windows = _Oriented.of(markers), marker_windows(markers, bases, count)
    start, end, strict = (
        windows["start"].to_numpy(),
        windows["end"].to_numpy(),
        (markers["kind"] == "strict").to_numpy(),
    )
    shared = panel.executor.share((oriented, start, end, strict, pa.array(panel.samples, pa.string())))

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        oriented, start, end, strict, clones = shared.load()
        bounds, sums = np.zeros((2, 0), np.int64), np.zeros((2, 0, 3, len(clones)))
        for block in blocks:
            rows, dosages = oriented.dosages(block)
            # The last window so far may go on in this block.
            starts, first, groups = np.unique(
                [*bounds[0], *start[rows]], return_index=True, return_inverse=True
            )
            carried, groups = sums, groups[bounds.shape[1] :]
            bounds = np.stack([starts, np.concatenate([bounds[1], end[rows]])[first]])
            sums = np.zeros((2, len(starts), 3, len(clones)))
            sums[:, : carried.shape[1]] = carried
            _add_rows(dosages, groups, 2.0, sums[0])
            _add_rows(dosages, np.where(strict[rows], groups, -1), 2.0, sums[1])
            yield _window_rows(block.chrom, bounds[:, :-1], sums[:, :-1], clones)
            bounds, sums = bounds[:, -1:], sums[:, -1:]
        yield _window_rows(block.chrom, bounds, sums, clones)

    return panel.only(oriented.sites).scan(kernel, declared("window_dosages"), by_chromosome=True, read=_READ)


def _window_rows(chrom: str, bounds: np.ndarray, sums: np.ndarray, clones: pa.Array) -> Rows:
    with np.errstate(invalid="ignore"):
        every, strict = (sums[:, :, _DOSAGE] / sums[:, :, _CALLED]).round(12).reshape(2, -1)
    return {
        "clone": clones.take(np.tile(np.arange(len(clones)), bounds.shape[1])),
        "chrom": chrom,
        "start": bounds[0].repeat(len(clones)),
        "end": bounds[1].repeat(len(clones)),
        "markers": sums[0, :, _CALLED].astype(np.int32).ravel(),
        "dosage": every,
        "strict_dosage": strict,
    }


def region_sums(panel: Panel, markers: pd.DataFrame, regions: Mapping[str, Region], floor: float) -> Frame:
    """For ``genome`` and each region: every sample's markers called, donor dosage and homozygous markers.

    The rows are pieces that add up. A dosage above ``floor`` is homozygous.
    """
    oriented, samples, named = _Oriented.of(markers), len(panel.samples), dict(regions)
    shared = panel.executor.share(oriented)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        oriented, sums = shared.load(), np.zeros((1 + len(named), 3, samples))
        for block in blocks:
            _, dosages = oriented.dosages(block)
            inside = [
                np.ones(len(block), bool),
                *(r.contains(block.chrom, block.pos) for r in named.values()),
            ]
            for index, rows in enumerate(inside):
                _add_rows(dosages, np.where(rows, index, -1), floor, sums)
        yield {"region": ["genome", *named], **_sum_rows(sums.transpose(1, 0, 2))}

    return panel.only(oriented.sites).scan(kernel, f"region string, {_SUMS}", read=_READ)


def marker_sums(
    panel: Panel, markers: pd.DataFrame, groups: Sequence[int] | np.ndarray, floor: float
) -> Frame:
    """For each ``marker`` (its row in ``markers``): the same three sums over each group of samples, from 0."""
    oriented, numbers = _Oriented.of(markers), np.asarray(groups, np.int64)
    shared = panel.executor.share((oriented, numbers))

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        oriented, numbers = shared.load()
        for block in blocks:
            rows, dosages = oriented.dosages(block)
            yield {"marker": rows, **_sum_rows(_sum_columns(dosages, numbers, numbers.max() + 1, floor))}

    return panel.only(oriented.sites).scan(kernel, f"marker long, {_SUMS}", read=_READ)


def _sum_rows(sums: np.ndarray) -> dict[str, np.ndarray]:
    called, dosage, homozygous = np.ascontiguousarray(sums)
    return {"called": called.astype(np.int64), "dosage": dosage, "homozygous": homozygous.astype(np.int64)}
