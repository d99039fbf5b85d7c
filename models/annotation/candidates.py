"""Candidate genes for a locus, and their expression by tissue."""

from __future__ import annotations

import numpy as np
import pandas as pd

_PSEUDOCOUNT = 0.01


def candidate_genes(genes: pd.DataFrame, lead: int, start: int, end: int, flank: int) -> pd.DataFrame:
    """The rows of one chromosome's ``genes`` that are candidates for a locus, nearest first.

    ``adjacent`` is the rule of Zhang et al. (2018): the gene that holds the lead, those that it lies up-
    or downstream of (within ``flank``) and, if it is in no gene, the nearest on each side. ``in_span``
    marks the genes that overlap ``start`` to ``end``.
    """
    left, right = genes["end"].to_numpy() < lead, genes["start"].to_numpy() > lead
    distance = np.maximum(np.maximum(lead - genes["end"].to_numpy(), genes["start"].to_numpy() - lead), 0)
    adjacent = distance <= flank
    if (left | right).all():
        for side in (left, right):
            if side.any():
                adjacent |= side & (distance == distance[side].min())
    upstream = np.where(genes["strand"] == "-", left, right)
    found = genes.assign(
        distance=distance,
        lead_is=np.where(upstream, "upstream", np.where(left | right, "downstream", "inside")),
        adjacent=adjacent,
        in_span=(genes["start"] <= end) & (genes["end"] >= start),
    )
    return found[found["adjacent"] | found["in_span"]].sort_values("distance", kind="stable")


def log10_folds(expression: pd.DataFrame) -> pd.DataFrame:
    """Genes x tissues: log10(value + 0.01), minus the gene's mean of that over the tissues measured."""
    logs = np.log10(expression + _PSEUDOCOUNT)
    return logs.sub(logs.mean(axis=1), axis=0)
