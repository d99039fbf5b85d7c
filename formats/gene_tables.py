"""Tables with a row for each gene: descriptions and expression."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.formats.tables import TextTable, read_table
from ceara.genome.errors import InputError

_GENE = ("locusName", "gene_id", "gene name", "Gene stable ID", "locus", "tracking_id", "id")
_DESCRIPTION = (
    "arabi-defline", "Best-hit-arabi-defline", "defline", "Gene description", "function", "annotation",
)  # fmt: skip


def read_descriptions(path: str) -> tuple[pd.Series, list[str]]:
    """Each gene's first description, and the reader's notes. Phytozome's annotation_info file reads as it is."""
    table = read_table(
        path, required=("gene", "description"), synonyms={"gene": _GENE, "description": _DESCRIPTION}
    )
    described = pd.Series(table.names("description"), index=table.names("gene", required=True)).dropna()
    return described[~described.index.duplicated()], table.notes


def read_expression(path: str) -> tuple[pd.DataFrame, list[str]]:
    """Genes x tissues, and the reader's notes. Genes are in the column of that name, or else in the first."""
    table = read_table(path, synonyms={"gene": _GENE})
    header = table.find("gene")
    position = 0 if header is None else table.headers.index(header)
    others = [column for column in table.columns if column != table.headers[position]]
    tissues = [column for column in others if table.is_numeric(column)]
    if not tissues:
        raise InputError(
            f"{path} has no column of numbers beside the genes. Give one column for each tissue."
        )
    if text := [column for column in others if column not in tissues]:
        table.notes.append(f"{path}: left out {len(text)} column(s) of text, such as {text[0]!r}.")
    genes = pd.Index(table.names(position, required=True))
    if genes.has_duplicates:
        raise table.error(
            int(genes.duplicated().argmax()), position, "the gene is repeated. Keep one row for each."
        )
    return pd.DataFrame({tissue: _amounts(table, tissue) for tissue in tissues}, index=genes), table.notes


def _amounts(table: TextTable, tissue: str) -> np.ndarray:
    values = table.numbers(tissue)
    if (values < 0).any():
        problem = "the value is negative. Give FPKM or TPM, not their logarithms."
        raise table.error(int(np.argmax(values < 0)), tissue, problem)
    return values
