"""The markers behind the additive kinship, and their effects in a fitted GBLUP."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ceara.execution.frames import Frame, Rows
from ceara.genome.block import Block
from ceara.genome.sites import Sites
from ceara.models.kinship import code_markers
from ceara.store.panel import Panel
from ceara.store.tables import declared


@dataclass(frozen=True)
class Solution:
    """One fit. `coefficients` is Py for each sample of the panel, and 0 for those that did not train.

    The variances are those of one marker's effect: the kinship's variance over its divisor.
    """

    program: str
    trait: str
    coefficients: np.ndarray
    donor_variance: float
    background_variance: float


def kinship_sites(panel: Panel, maf: float) -> Frame:
    """`chrom`, `site` and `variance` (2pq) of each marker that counts in the additive kinship."""

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        for block in map(Block.one_row_per_site, blocks):
            variance = code_markers(block.dosages(), "additive", maf)[1]
            yield {"chrom": block.chrom, "site": block.site[variance > 0], "variance": variance[variance > 0]}

    return panel.scan(kernel, "chrom string, site long, variance double", read=("dosages",))


def marker_effects(panel: Panel, solutions: Sequence[Solution], donor: Sites | None, maf: float) -> Frame:
    """The rows of `marker_effects`: a marker's variance times (g - 2p)'Py, with a missing call at the mean.

    Where the kinship counts a site's ALT alleles together, each of them gets the site's effect.
    """
    shared = panel.executor.share((solutions, donor))

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        fits, donor_sites = shared.load()
        coefficients = np.column_stack([fit.coefficients for fit in fits])
        for block in blocks:
            sites = block.one_row_per_site()
            codes, scales = code_markers(sites.dosages(), "additive", maf)
            source = _counted_in(block, sites)
            rows = np.flatnonzero((source >= 0) & (scales[source] > 0))
            sums = (codes @ coefficients)[source[rows]]
            inside = False if donor_sites is None else donor_sites.contains(sites)[source[rows]]
            columns = block.take(rows).site_columns()
            for fit, fit_sums in zip(fits, sums.T, strict=True):
                effect = fit_sums * np.where(inside, fit.donor_variance, fit.background_variance)
                yield {"program": fit.program, "trait": fit.trait, **columns, "effect": effect}

    return panel.scan(kernel, declared("marker_effects"), read=("dosages",))


def _counted_in(block: Block, sites: Block) -> np.ndarray:
    """For each row of `block`, the row of `sites` whose dosage counts its ALT allele, or -1."""
    source = np.full(len(block), -1)
    source[np.isin(block.site, sites.site)] = np.arange(len(sites))
    for rows in block.site_groups():
        lead = rows[source[rows].argmax()]
        alone, counted = block.take(np.array([lead])).dosages(), sites.take(source[[lead]]).dosages()
        if np.nansum(counted - alone) > 0:
            source[rows] = source[lead]
    return source
