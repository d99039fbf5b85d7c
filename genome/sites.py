"""Sets of variants, and where a block's variants stand in them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ceara.genome.block import Block
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.site_keys import site_keys

if TYPE_CHECKING:
    import pandas as pd


class Sites:
    """The variants of a table with ``chrom``, ``pos``, ``ref`` and ``alt`` (or ``chrom`` and ``site``).

    It keeps 16 bytes a variant and no text, so it travels to tasks cheaply. Chromosome spelling, and the
    order of a SNP's two alleles, do not count.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        if "site" in frame:
            keys = frame["site"].to_numpy(np.int64)
        else:
            keys = site_keys(
                frame["pos"].to_numpy(np.int64), frame["ref"].to_numpy(), frame["alt"].to_numpy()
            )
        codes, names = frame["chrom"].factorize()
        spelled = np.array([chromosome_key(name) for name in names], object)
        distinct, merged = np.unique(spelled, return_inverse=True)
        codes = merged[codes] if len(frame) else codes
        order = np.lexsort((keys, codes))
        edges = np.searchsorted(codes[order], np.arange(len(distinct) + 1))
        self._count = len(frame)
        self._rows = {name: order[edges[i] : edges[i + 1]] for i, name in enumerate(distinct)}
        self._keys = {name: keys[rows] for name, rows in self._rows.items()}

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> Mapping[str, np.ndarray]:
        """The sorted site keys of each chromosome, by its ``chromosome_key``."""
        return self._keys

    def rows(self, block: Block) -> np.ndarray:
        """For each variant of the block, its row number in the table, or -1."""
        name = chromosome_key(block.chrom)
        if name not in self._keys:
            return np.full(len(block), -1)
        keys = self._keys[name]
        found = np.minimum(np.searchsorted(keys, block.site), len(keys) - 1)
        return np.where(keys[found] == block.site, self._rows[name][found], -1)

    def contains(self, block: Block) -> np.ndarray:
        """Which variants of the block are in the table."""
        return self.rows(block) >= 0
