"""A list of alleles, such as the deleterious ones."""

from __future__ import annotations

import pandas as pd

from ceara.formats.genetic_map import marker_chromosomes
from ceara.formats.map_columns import MAP_SYNONYMS
from ceara.formats.tables import read_table
from ceara.genome.chromosomes import chromosome_key

_SYNONYMS = {name: MAP_SYNONYMS[name] for name in ("chrom", "pos", "marker")} | {
    "allele": ("deleterious_allele", "derived_allele")
}


def read_allele_list(path: str) -> tuple[pd.DataFrame, list[str]]:
    """The distinct rows (chrom, pos, allele in upper case), and notes on what was left out."""
    table = read_table(path, ("pos", "allele"), synonyms=_SYNONYMS)
    chrom, allele = marker_chromosomes(table), pd.Series(table.text("allele"), dtype=object).str.upper()
    if (wrong := ~allele.str.fullmatch("[ACGT]+")).any():
        row = int(wrong.argmax())
        raise table.error(
            row, "allele", f"{allele[row]!r} is no allele. Give its letters, as in the genotypes."
        )
    if (absent := pd.isna(chrom)).any():
        raise table.error(int(absent.argmax()), "chrom", "the chromosome is missing. Fill it in.")
    rows = pd.DataFrame({"chrom": chrom, "pos": table.integers("pos"), "allele": allele})
    repeated = rows.assign(chrom=rows["chrom"].map(chromosome_key)).duplicated()
    notes = [f"{path}: {repeated.sum():,} repeated row(s) count once."] if repeated.any() else []
    return rows[~repeated].reset_index(drop=True), [*table.notes, *notes]
