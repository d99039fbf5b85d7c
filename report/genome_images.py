"""Tables along the genome, reduced to the pixels that a figure has, a few chromosomes at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ceara.report.page import StudyResults

_MOST_READS = 20


def by_chromosome(
    results: StudyResults, table: str, chromosomes: Sequence[str], columns: Sequence[str]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each chromosome's rows. Scaffolds are read many at once."""
    step = -(-len(chromosomes) // _MOST_READS) or 1
    for first in range(0, len(chromosomes), step):
        rows = results.table(table, ["chrom", *columns], {"chrom": list(chromosomes[first : first + step])})
        for chrom, part in rows.groupby("chrom", sort=False):
            yield str(chrom), part


class DosageImage:
    """The mean window dosage of each row of clones at each pixel, from windows added in any order.

    ``rows`` gives each clone's row; clones may share one. A window also covers up to ``reach`` bases of the
    gap on each side of it, so that sparse markers do not shred the picture.
    """

    def __init__(self, rows: pd.Series, length: int, pixels: int, reach: float) -> None:
        self._rows = rows
        self._edges = np.linspace(0, length, pixels + 1)
        self._reach = reach
        self._sums, self._weights = np.zeros((2, int(rows.max()) + 1, pixels))

    def add(self, windows: pd.DataFrame, offset: float, length: float) -> None:
        """One chromosome's clone, start, end and dosage; it lies from ``offset`` on the image's axis."""
        windows = windows[windows.dosage.notna() & windows.clone.isin(self._rows.index)]
        if windows.empty:
            return
        starts, first, window = np.unique(windows.start.to_numpy(), return_index=True, return_inverse=True)
        ends = windows.end.to_numpy()[first]
        middles = (ends[:-1] + starts[1:] - 1) / 2
        left = offset + np.maximum(np.append(0, middles), starts - 1 - self._reach)
        right = offset + np.minimum(np.append(middles, length), ends + self._reach)
        low = max(int(np.searchsorted(self._edges, left[0], "right")) - 1, 0)
        edges = self._edges[low : np.searchsorted(self._edges, right[-1]) + 1]
        overlap = np.minimum(right[:, None], edges[1:]) - np.maximum(left[:, None], edges[:-1])
        cell = windows.clone.map(self._rows).to_numpy() * len(starts) + window
        for total, values in ((self._sums, windows.dosage.to_numpy()), (self._weights, None)):
            by_window = np.bincount(cell, values, len(total) * len(starts)).reshape(len(total), -1)
            total[:, low : low + len(edges) - 1] += by_window @ overlap.clip(0)

    def values(self) -> np.ndarray:
        """Rows x pixels; NaN where no window reaches."""
        return self._sums / np.where(self._weights > 0, self._weights, np.nan)
