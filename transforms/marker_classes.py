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


def marker_table(panel: Panel, classed: SiteTable) -> Frame:
    """The ``markers`` table. ``classed`` has the variants with a kind or with LD; the rest are ``other``."""

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        for block, near in classed.beside(blocks):
            rows = Sites(near).rows(block)
            matched = pa.array(rows, mask=rows < 0)
            classes = {
                name: near[name].take(matched) if name in near.column_names else None
                for name in CLASS_COLUMNS
            }
            kind = near["kind"].take(matched).fill_null("other")
            yield {**block.site_columns(), "marker": block.marker_column(), **classes, "kind": kind}

    return panel.scan(kernel, declared("markers"), read=("marker",))
