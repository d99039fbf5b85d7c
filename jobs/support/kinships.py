"""The kinship stage's matrices, to and from the table ``kinships``."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ceara.genome.errors import InputError
from ceara.genome.sites import Sites
from ceara.models.kinship import Kinship, from_triangle
from ceara.store.snapshot import Snapshot
from ceara.store.tables.markers import DIAGNOSTIC_KINDS


def kinship_rows(name: str, clones: Sequence[str], triangle: np.ndarray) -> pa.Table:
    offsets = np.cumsum(np.arange(len(clones) + 1)).astype(np.int32)
    values = pa.ListArray.from_arrays(offsets, triangle.astype(np.float32))
    return pa.table(
        {
            "kinship": [name] * len(clones),
            "position": np.arange(len(clones)),
            "clone": clones,
            "values": values,
        }
    )


def kinship_names(results: Snapshot) -> list[str]:
    """Which of ``all``, ``donor`` and ``background`` there are."""
    return results.read("kinship_markers")["kinship"].tolist() if results.has("kinship_markers") else []


def load_kinship(results: Snapshot, name: str = "all", dtype: type = np.float64) -> Kinship:
    """A kinship of every analysed clone, in the order of the panel."""
    summary = results.read("kinship_markers").set_index("kinship")
    if name not in summary.index:
        raise InputError(
            f"There is no {name} kinship: it needs diagnostic markers, and other markers beside them."
        )
    rows = results.read_arrow("kinships", ["position", "clone", "values"], {"kinship": name}).sort_by(
        "position"
    )
    matrix = from_triangle(rows["values"].combine_chunks().flatten().to_numpy().astype(dtype), len(rows))
    return Kinship(
        rows["clone"].to_pylist(), matrix, int(summary.at[name, "markers"]), float(summary.at[name, "scale"])
    )


def donor_sites(results: Snapshot) -> Sites:
    """The markers of the donor kinship: the diagnostic ones and their tags."""
    return Sites(
        results.read_arrow("markers", ["chrom", "pos", "ref", "alt"], {"kind": [*DIAGNOSTIC_KINDS, "tag"]})
    )
