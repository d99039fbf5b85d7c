"""Sets of variants, and where a block's variants stand in them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from ceara.genome.block import Block
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.site_keys import ALLELE_BITS, site_keys


def keyed(rows: pa.Table) -> pd.DataFrame:
    """A table of variants as pandas, with their ``site`` keys."""
    return rows.to_pandas().assign(site=_keys(rows))


def _keys(rows: pd.DataFrame | pa.Table) -> np.ndarray:
    if isinstance(rows, pa.Table):
        if "site" in rows.column_names:
            return rows["site"].to_numpy()
        return site_keys(rows["pos"].to_numpy(), rows["ref"].combine_chunks(), rows["alt"].combine_chunks())
    if "site" in rows:
        return rows["site"].to_numpy(np.int64)
    return site_keys(rows["pos"].to_numpy(np.int64), rows["ref"].to_numpy(), rows["alt"].to_numpy())


class Sites:
    """The variants of a table with ``chrom``, ``pos``, ``ref`` and ``alt`` (or ``chrom`` and ``site``).

    It keeps 16 bytes a variant and no text, so it travels to tasks cheaply. Chromosome spelling, and the
    order of a SNP's two alleles, do not count.
    """

    def __init__(self, frame: pd.DataFrame | pa.Table) -> None:
        keys = _keys(frame)
        chrom = (
            frame["chrom"].dictionary_encode().to_pandas() if isinstance(frame, pa.Table) else frame["chrom"]
        )
        codes, names = chrom.factorize()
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

    def digest(self) -> str:
        """Equal for equal sets."""
        digest = hashlib.sha256()
        for name, keys in self._keys.items():
            digest.update(name.encode() + b"\0" + keys.tobytes())
        return digest.hexdigest()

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

    def has_position(self, block: Block) -> np.ndarray:
        """Which variants of the block stand at a position of the table, whatever their alleles."""
        keys = self._keys.get(chromosome_key(block.chrom), block.site[:0])
        first, after = (np.searchsorted(keys, pos << ALLELE_BITS) for pos in (block.pos, block.pos + 1))
        return after > first
