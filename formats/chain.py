"""UCSC chain files, which pair the positions of two assemblies."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ceara.formats.tables import decode_text
from ceara.formats.tables.text import read_bytes
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.errors import InputError

_HEADER = "chain score tName tSize tStrand tStart tEnd qName qSize qStrand qStart qEnd"


@dataclass(frozen=True)
class Chain:
    """Gapless blocks, by source chromosome: start and end (from 0, half open), chrom, first, step.

    A block's first source base lands on the 1-based position ``first``, and ``step`` is 1 or -1.
    """

    blocks: dict[str, pd.DataFrame]

    def lift(self, chrom: np.ndarray, pos: np.ndarray) -> pd.DataFrame:
        """For each 1-based position: chrom, pos, strand, and the reason (else None) why it has no place."""
        moved = unplaced(len(pos), "its chromosome is not in the chain file")
        keys = pd.Series([chromosome_key(name) for name in chrom], dtype=object)
        for key, rows in keys.groupby(keys).indices.items():
            if (blocks := self.blocks.get(str(key))) is None:
                continue
            at, ends = np.asarray(pos, dtype=np.int64)[rows] - 1, blocks["end"].to_numpy()
            begun = np.searchsorted(blocks["start"], at, side="right")
            covering = begun - np.searchsorted(np.sort(ends), at, side="right")
            reasons = np.array(["it lies in a gap of the alignment", None, "it has several places"])
            moved.loc[rows, "reason"] = reasons[np.minimum(covering, 2)]
            # A lone covering block is the one that reaches furthest among those that have begun.
            furthest = np.maximum.accumulate(np.arange(len(ends)) * (ends == np.maximum.accumulate(ends)))
            once = covering == 1
            found = blocks.iloc[furthest[begun[once] - 1]]
            moved.loc[rows[once], "chrom"] = found["chrom"].to_numpy()
            moved.loc[rows[once], "pos"] = (
                found["first"] + found["step"] * (at[once] - found["start"])
            ).to_numpy()
            moved.loc[rows[once], "strand"] = np.where(found["step"] > 0, "+", "-")
        return moved


def unplaced(count: int, reason: str) -> pd.DataFrame:
    """The result of a lift in which nothing has found a place yet."""
    none = np.full(count, None)
    return pd.DataFrame({"chrom": none, "pos": np.zeros(count, np.int64), "strand": none, "reason": reason})


def read_chain(path: str) -> Chain:
    """Read a chain file, compressed or not. Its target (tName) is the assembly that positions come from."""
    rows: list[tuple[str, int, int, str, int, int]] = []
    header: list[str] = []
    source = target = number = 0
    for number, line in enumerate(decode_text(read_bytes(path), path, []).splitlines(), 1):
        cells = line.split()
        if not cells or cells[0].startswith("#"):
            continue
        if not header:
            _check_header(cells, f"{path}, line {number}")
            header, source, target = cells, int(cells[5]), int(cells[10])
            continue
        if len(cells) not in (1, 3) or not all(map(_is_count, cells)):
            raise InputError(
                f"{path}, line {number}: expected a block's size and two gaps, or the last block's "
                "size alone. "
                "Copy the file again."
            )
        size, source_gap, target_gap = map(int, [*cells, "0", "0"][:3])
        first, step = (target + 1, 1) if header[9] == "+" else (int(header[8]) - target, -1)
        rows.append((chromosome_key(header[2]), source, source + size, header[7], first, step))
        source, target = source + size + source_gap, target + size + target_gap
        if len(cells) == 1:
            if (source, target) != (int(header[6]), int(header[11])):
                raise InputError(
                    f"{path}, line {number}: the blocks do not add up to the chain's ends. Copy the "
                    "file again."
                )
            header = []
    if header or not rows:
        problem = f"ends inside a chain, at line {number}" if header else "holds no chain"
        raise InputError(f"{path} {problem}. Copy the file again.")
    blocks = pd.DataFrame(rows, columns=["key", "start", "end", "chrom", "first", "step"])
    return Chain({str(key): part.sort_values("start") for key, part in blocks.groupby("key")})


def _check_header(cells: list[str], place: str) -> None:
    if (
        cells[0] != "chain"
        or len(cells) not in (12, 13)
        or not all(_is_count(cells[index]) for index in (3, 5, 6, 8, 10, 11))
        or (cells[4], cells[9]) not in (("+", "+"), ("+", "-"))
        or int(cells[11]) > int(cells[8])
    ):
        raise InputError(
            f"{place} does not start a chain. A chain file has lines '{_HEADER}', with tStrand +."
        )


def _is_count(cell: str) -> bool:
    return cell.isdecimal() and len(cell) < 16
