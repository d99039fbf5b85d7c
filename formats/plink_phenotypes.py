"""PLINK's phenotype and covariate files: a family and an individual, then numbers with -9 for missing."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ceara.formats.tables import TextTable, column_key, read_table
from ceara.formats.tables.cells import is_missing_number, parse_number

MISSING = -9.0
_ENDINGS = (".pheno", ".phen", ".phe", ".fam", ".cov", ".covar", ".qcovar")


def plink_table(table: TextTable) -> TextTable | None:
    """The table if it is laid out as PLINK's, and otherwise None.

    A file without a header is read again with PLINK 2's: FID, IID, PHENO1, PHENO2 and so on.
    """
    keys = [column_key(header) for header in table.headers]
    if keys[:1] == ["iid"] or {"fid", "iid"} <= set(keys):
        return table
    if len(keys) < 3 or "clone" in table or not _is_value(table.headers[-1]):
        return None
    whole = read_table(table.path, headerless=[f"column {number + 1}" for number in range(len(keys))])
    if len(whole.headers) != len(keys):
        return None
    labels = ["FID", "IID", *(["PAT", "MAT", "SEX"] if _is_fam(whole) else [])]
    if not _names_individuals(whole) or not all(map(_is_value, table.headers[len(labels) :])):
        return None
    traits = [f"PHENO{number + 1}" for number in range(len(keys) - len(labels))]
    whole.notes.append(f"{table.path} has no header, and is read as PLINK's {' '.join(labels)} PHENO1...")
    return replace(whole, headers=labels + traits, synonyms=table.synonyms)


def value_columns(table: TextTable, headers: list[str]) -> list[str]:
    """The headers that do not describe the individual. Without parents beside it, SEX is a covariate."""
    labels = ("fid", "iid", "sid", *(("pat", "mat", "sex") if "pat" in table and "mat" in table else ()))
    return [header for header in headers if column_key(header) not in labels]


def individuals(table: TextTable) -> np.ndarray:
    """Each row's IID, or FID_IID throughout if the families number their members alike."""
    names = table.names("iid", required=True)
    if "fid" not in table:
        return names
    whole = table.text("fid") + "_" + names
    return whole if len(set(whole)) > len(set(names)) else names


def _is_value(cell: str) -> bool:
    return bool(cell) and (parse_number(cell, ".") is not None or is_missing_number(cell))


def _names_individuals(table: TextTable) -> bool:
    families, members = table.text(0), table.text(1)
    if table.path.lower().endswith(_ENDINGS) or (families == members).all():
        return not any("." in member and _is_value(member) for member in set(members) - set(families))
    is_header = families[0] not in families[1:] and table.text(2)[0].isdecimal()
    shared = len(set(families)) < len(table) == len(set(members))
    return shared and not is_header and (not table.is_numeric(1) or set(families) == {"0"})


def _is_fam(table: TextTable) -> bool:
    if len(table.headers) < 6 or not set(table.text(4)) <= {"0", "1", "2", "-9", "NA"}:
        return False
    parents = {*table.text(2), *table.text(3)} - {"0", "NA", *table.text(1)}
    return table.path.lower().endswith(".fam") or not any(map(_is_value, parents))
