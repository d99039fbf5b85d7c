"""Regions where one set of clones has lost diversity that another has kept."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.models.population.diversity import ratio


def diversity_loss(selected: np.ndarray, reference: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """1 - (selected / reference) / (its median over usable windows); NaN for the other windows.

    Dividing by the median sets aside what the selected clones have lost everywhere, by drift or kinship.

    >>> diversity_loss(np.array([2.0, 2.0, 0.5]), np.array([4.0, 4.0, 4.0]), np.ones(3, bool)).tolist()
    [0.0, 0.0, 0.75]
    """
    kept = np.where(usable, ratio(selected, reference), np.nan)
    return kept if np.isnan(kept).all() else 1 - ratio(kept, np.nanmedian(kept))


def swept_regions(windows: pd.DataFrame, min_loss: float) -> pd.DataFrame:
    """Merge the windows that reach ``min_loss``, across gaps no longer than a window.

    ``windows`` has chrom, start, end, loss and fst, in genomic order.
    """
    hits = windows[windows["loss"] >= min_loss]
    gap = hits["start"] - hits["end"].shift() - 1
    opens = (hits["chrom"] != hits["chrom"].shift()) | (gap > hits["end"] - hits["start"] + 1)
    rows = []
    for _, run in hits.groupby(opens.cumsum()):
        top = run.iloc[int(run["loss"].to_numpy().argmax())]
        span = (top["chrom"], run["start"].min(), run["end"].max())
        rows.append((*span, len(run), (top["start"] + top["end"]) // 2, top["loss"], top["fst"]))
    return pd.DataFrame(rows, columns=["chrom", "start", "end", "windows", "peak", "loss", "fst"])
