"""A published list of diagnostic markers."""

from __future__ import annotations

import os
import re

import numpy as np
import pandas as pd
import pyarrow as pa

from ceara.formats.tables import TextTable, read_table
from ceara.genome.chromosomes import chromosome_key

_SYNONYMS = {
    "chrom": ("chr", "chromosome"),
    "pos": ("position", "bp"),
    "donor_allele": ("GlazAllele",),
    "kind": ("IDMtype",),
    "donor_frequency": (),
}
_KINDS = {"strict": "strict", "donorpolymorphic": "donor_polymorphic", "glazpoly": "donor_polymorphic"}
_NOT_DIAGNOSTIC = ("tag", "other")  # So that an exported `markers` table serves as a list.


def source_name(source: str | os.PathLike[str] | pd.DataFrame) -> str:
    """What messages call a list of markers."""
    return "The frame of markers" if isinstance(source, pd.DataFrame) else os.fspath(source)


def read_marker_list(source: str | os.PathLike[str] | pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Read chrom, pos, donor_allele, kind and donor_frequency, with notes on the reading. No kind means Strict."""
    path, required = source_name(source), ("chrom", "pos", "donor_allele")
    if isinstance(source, pd.DataFrame):
        cells = [
            pa.chunked_array([column.astype(str).mask(column.isna(), "")], pa.string())
            for _, column in source.items()
        ]
        table = TextTable(
            path, list(map(str, source)), cells, np.arange(1, len(source) + 1), _SYNONYMS, {}, []
        )
        table.require(required)
    else:
        table = read_table(path, required, synonyms=_SYNONYMS)
    notes = list(table.notes)
    written = table.names("kind") if "kind" in table else np.full(len(table), None)
    kinds = (
        pd.Series(written, dtype=object).fillna("strict").map(lambda kind: re.sub(r"[\W_]", "", kind.lower()))
    )
    if len(unknown := np.flatnonzero(~kinds.isin([*_KINDS, *_NOT_DIAGNOSTIC]))):
        raise table.error(
            unknown[0], "kind", f"'{written[unknown[0]]}' is no kind. Write strict or donor_polymorphic."
        )
    markers = pd.DataFrame(
        {
            "chrom": table.labels("chrom", required=True),
            "pos": table.integers("pos").astype(np.int64),
            "donor_allele": pd.Series(table.text("donor_allele"), dtype=object).fillna("").str.upper(),
            "kind": kinds.map(_KINDS),
            "donor_frequency": table.numbers("donor_frequency") if "donor_frequency" in table else np.nan,
        }
    ).dropna(subset="kind")
    markers["donor_allele"] = markers["donor_allele"].replace("TRUE", "T")  # What R makes of a column of Ts.
    for column, wrong, problem in (
        (
            "donor_allele",
            ~markers["donor_allele"].str.fullmatch(r"[ACGTN]+|<.+>"),
            "is no allele. Write its bases",
        ),
        ("donor_frequency", (markers["donor_frequency"] - 0.5).abs() > 0.5, "is no frequency. Write 0 to 1"),
    ):
        if wrong.any():
            row = int(wrong.idxmax())
            raise table.error(row, column, f"'{markers.at[row, column]}' {problem}.")
    if overruled := ((markers["kind"] == "strict") & (markers["donor_frequency"] < 1)).sum():
        notes.append(
            f"{path}: {overruled:,} marker(s) with a donor frequency below 1 are taken as strict. "
            "To use their frequency, give them the kind donor_polymorphic."
        )
    markers.loc[markers["kind"] == "strict", "donor_frequency"] = 1.0
    keyed = markers.assign(chrom=markers["chrom"].map(chromosome_key))
    repeated = keyed.duplicated(["chrom", "pos", "donor_allele", "kind"])
    if (clash := keyed[~repeated].duplicated(["chrom", "pos", "donor_allele"])).any():
        raise table.error(
            int(clash.idxmax()), "kind", "this marker is listed before with another kind. Keep one."
        )
    if repeated.any():
        notes.append(f"{path}: {repeated.sum():,} repeated markers were counted once.")
    return markers[~repeated].reset_index(drop=True), notes
