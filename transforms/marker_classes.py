"""Every variant of a panel with its class: diagnostic, tag or other."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from ceara.execution.frames import Frame, Rows
from ceara.genome.block import Block
from ceara.genome.sites import Sites
from ceara.store.panel import Panel
from ceara.store.site_table import SiteTable
from ceara.store.tables import declared

CLASS_COLUMNS = ("kind", "donor_allele", "total_ld", "max_ld")


def marker_table(panel: Panel, known: SiteTable) -> Frame:
    """The ``markers`` table. ``known`` has the variants of which there is more to say than ``other``."""

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        for block, near in known.beside(blocks):
            rows = Sites(near).rows(block)
            own = pa.array(rows, mask=rows < 0)
            said = {
                name: near[name].take(own) if name in near.column_names else None for name in CLASS_COLUMNS
            }
            kind = near["kind"].take(own).fill_null("other")
            yield {**block.site_columns(), "marker": block.marker_column(), **said, "kind": kind}

    return panel.scan(kernel, declared("markers"), read=("marker",))
