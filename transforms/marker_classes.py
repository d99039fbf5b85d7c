"""Every variant of a panel with its class: diagnostic, tag or other."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from ceara.genome.block import Block
from ceara.genome.sites import Sites
from ceara.store.frames import Rows
from ceara.store.panel import Panel
from ceara.store.tables import declared

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_OTHER = {"kind": "other", "donor_allele": None, "total_ld": None, "max_ld": None}


def marker_table(panel: Panel, known: pd.DataFrame) -> DataFrame:
    """The ``markers`` table. ``known`` has the variants of which there is more to say than ``other``."""
    schema = declared("markers").schema
    # The last row of each column serves the variants that are not known.
    columns = {
        name: pa.concat_arrays(
            [
                pa.array(
                    known[name] if name in known else [None] * len(known),
                    schema.field(name).type,
                    from_pandas=True,
                ),
                pa.array([default], schema.field(name).type),
            ]
        )
        for name, default in _OTHER.items()
    }
    shared = panel.workspace.share((Sites(known), columns))

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        sites, values = shared.load()
        for block in blocks:
            rows = sites.rows(block)
            rows = np.where(rows < 0, len(sites), rows)
            yield {
                **block.site_columns(),
                "marker": block.marker,
                **{k: v.take(rows) for k, v in values.items()},
            }

    return panel.scan(kernel, schema, read=("marker",))
