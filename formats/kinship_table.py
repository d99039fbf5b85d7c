"""A kinship matrix that another program wrote: a square table, or TASSEL's kinship file."""

from __future__ import annotations

import csv
from collections import Counter

import numpy as np
import pandas as pd

from ceara.formats.streams import decode_text, read_lines
from ceara.genome.errors import InputError, some_of


def read_kinship(path: str) -> pd.DataFrame:
    """Clones x clones. Each row starts with its clone, and the columns follow the order of the rows.

    The first line may name the columns, as R writes it, or give the number of clones, as TASSEL does.
    """
    lines = [(number, decode_text(line)) for number, line in enumerate(read_lines(path), 1)]
    lines = [
        (number, line.strip("\r\n ")) for number, line in lines if line.strip() and not line.startswith("##")
    ]
    if len(lines) < 2:
        raise InputError(
            f"{path} holds no kinship matrix. Give a row for each clone: its name, then its kinships."
        )
    separator = next((mark for mark in "\t;," if mark in lines[-1][1]), " ")

    def cells(line: str) -> list[str]:
        return next(csv.reader([line.rstrip(separator)], delimiter=separator, skipinitialspace=True))

    size = len(cells(lines[-1][1])) - 1
    header = cells(lines.pop(0)[1]) if len(lines) == size + 1 else []
    names, matrix = [], np.empty((len(lines), len(lines)))
    for row, (number, line) in enumerate(lines):
        name, *values = cells(line.replace(",", ".") if separator == ";" else line)
        if len(values) != len(lines):
            raise InputError(
                f"{path}, line {number}: {len(values)} values follow the name, but the matrix has {len(lines)} rows. "
                "It must be square, with each row's clone first."
            )
        try:
            matrix[row] = np.array(values, float)
        except ValueError:
            matrix[row] = np.nan
        if not np.isfinite(matrix[row]).all():
            raise InputError(
                f"{path}, line {number}: a kinship of {name!r} is not a number. Fill in every cell."
            )
        names.append(name.strip())
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has several rows for {some_of(repeated)}. Keep one for each clone.")
    if sorted(header[-size:]) == sorted(names):
        matrix = matrix[:, pd.Index(header[-size:]).get_indexer(names)]
    gaps = np.abs(matrix - matrix.T)
    if gaps.max() > 1e-4 * np.abs(matrix).max():
        row, column = divmod(int(gaps.argmax()), len(gaps))
        raise InputError(
            f"{path}, line {lines[row][0]}: the kinship of {names[row]!r} with {names[column]!r} differs from the "
            "reverse. Put the columns in the order of the rows."
        )
    return pd.DataFrame((matrix + matrix.T) / 2, index=names, columns=names)
