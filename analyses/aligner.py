"""Markers placed on an assembly by aligning their flanking sequences with minimap2."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ceara.formats.chain import unplaced
from ceara.formats.fasta import Fasta
from ceara.formats.streams import read_pieces
from ceara.genome.errors import CearaError, InputError

Flank = tuple[str, int]  # a sequence, and the marker's offset in it from 0

_LEAST_QUALITY = 20
_LEAST_MATCHED = 0.8


def place_flanks(flanks: Sequence[Flank | None], genome: str) -> pd.DataFrame:
    """chrom, pos, strand and reason for each flank, as ``Chain.lift`` gives them.

    A marker is placed when 80% of its sequence matches in one place, with a mapping quality of 20.
    """
    placed = unplaced(len(flanks), "its sequence does not align")
    results = list(placed.itertuples(index=False, name=None))
    seen = set()
    for cells in _align(flanks, genome):
        row = int(cells[0])
        flank = flanks[row]
        if flank is None or "tp:A:P" not in cells or int(cells[9]) < _LEAST_MATCHED * len(flank[0]):
            continue
        if row in seen or int(cells[11]) < _LEAST_QUALITY:
            results[row] = (None, 0, None, "it has several places")
        elif (pos := _position(cells, flank[1])) is None:
            results[row] = (None, 0, None, "it lies in a gap of the alignment")
        else:
            results[row] = (cells[5], pos, cells[4], None)
        seen.add(row)
    placed = pd.DataFrame(results, columns=placed.columns)
    placed.loc[[flank is None for flank in flanks], "reason"] = "it has no flanking sequence"
    return placed


def _align(flanks: Sequence[Flank | None], genome: str) -> list[list[str]]:
    program = shutil.which("minimap2")
    if program is None:
        raise InputError(
            "Placing flanking sequences needs minimap2 on the PATH. Install it, or use a chain file."
        )
    Fasta.open(genome)  # minimap2 takes any other file for an empty genome.
    with tempfile.TemporaryDirectory(prefix="ceara-lift-") as folder:
        queries, reference = Path(folder, "flanks.fa"), Path(folder, "genome.fa")
        queries.write_text("".join(f">{row}\n{flank[0]}\n" for row, flank in enumerate(flanks) if flank))
        with reference.open(
            "wb"
        ) as copy:  # It may be remote, or compressed in a way that minimap2 cannot read.
            copy.writelines(read_pieces(genome))
        command = [program, "-c", "-x", "sr", str(reference), str(queries)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise CearaError(f"minimap2 failed on {genome} with status {done.returncode}: {done.stderr[-500:]}")
    return [line.split("\t") for line in done.stdout.splitlines()]


def _position(paf: list[str], offset: int) -> int | None:
    """Follow a PAF line's CIGAR to the 1-based position of one query base."""
    ahead = offset - int(paf[2]) if paf[4] == "+" else int(paf[3]) - 1 - offset
    pos = int(paf[7]) + 1
    cigar = next(cell for cell in paf[12:] if cell.startswith("cg:Z:"))
    for digits, operation in re.findall(r"(\d+)([MID])", cigar):
        length = int(digits)
        if operation != "D":
            if ahead < length:
                return pos + ahead if operation == "M" and ahead >= 0 else None
            ahead -= length
        if operation != "I":
            pos += length
    return None
