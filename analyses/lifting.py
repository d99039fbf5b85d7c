"""Moving a map or a marker list from one assembly to another."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ceara.analyses.aligner import Flank, place_flanks
from ceara.conf.sections.ancestry import LiftSettings
from ceara.formats.chain import read_chain
from ceara.formats.fasta import Fasta
from ceara.formats.genetic_map import marker_chromosomes, marker_positions
from ceara.formats.tables import TextTable
from ceara.genome.errors import InputError

ALLELE_COLUMNS = ("ref", "alt", "allele", "donor_allele", "deleterious_allele")
_COMPLEMENT = str.maketrans("ACGTacgt", "TGCAtgca")
_BRACKETED = re.compile(r"([A-Z]*)\[([A-Z-]*)(?:/[A-Z-]*)+\]([A-Z]*)")


def lift_markers(markers: pd.DataFrame, how: LiftSettings, source: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that move, at their new ``chrom`` and ``pos``, and the others as given, with a ``reason``.

    ``markers`` has chrom and pos, or a ``sequence`` for ``how.genome``. Where a marker changes strand its
    ``ALLELE_COLUMNS`` are complemented; REF and ALT are never swapped. Both results keep the index of
    ``markers``. ``source`` names the file in errors.
    """
    places = _places(markers, how, source).set_axis(markers.index)
    turned = places["strand"] == "-"
    moved = markers.assign(chrom=places["chrom"], pos=places["pos"])
    for column in (column for column in ALLELE_COLUMNS if column in markers):
        letters = markers[column].fillna("").astype(str)
        # On the other strand an indel hangs on another base.
        places.loc[turned & letters.str.contains("[A-Za-z]{2}"), "reason"] = (
            "it is an indel that changes strand"
        )
        moved[column] = markers[column].mask(
            turned & markers[column].notna(), letters.str.translate(_COMPLEMENT)
        )
    failed = places["reason"].notna()
    if len(markers) and failed.all():
        raise InputError(
            f"No marker of {source} could be moved with {how.chain or how.genome}; for most, "
            f"{places['reason'].mode()[0]}. Check that it leads from the markers' assembly to the new one."
        )
    return moved[~failed], markers[failed].assign(reason=places["reason"][failed])


def lift_table(
    table: TextTable, how: LiftSettings, carried: Sequence[str] = ()
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """``lift_markers`` for a user's table, indexed by row, with the text of the ``carried`` columns."""
    columns = {name: table.text(name) for name in ("marker", "sequence", *carried) if name in table}
    if "pos" in table or how.chain or how.source_genome:
        chrom = marker_chromosomes(table)
        columns |= {"chrom": chrom, "pos": marker_positions(table, chrom)}
    return lift_markers(pd.DataFrame(columns, index=range(len(table))), how, table.path)


def failure_summary(failures: pd.DataFrame) -> str:
    """The reasons with their counts, for a note."""
    return "; ".join(f"{count:,} because {why}" for why, count in failures["reason"].value_counts().items())


def _places(markers: pd.DataFrame, how: LiftSettings, source: str) -> pd.DataFrame:
    if how.genome and not how.source_genome:
        if "sequence" not in markers:
            raise InputError(
                f"{source} has no column 'sequence' to place on {how.genome}. Add the flanking sequences, "
                "as ACGT[A/G]ACGT, or name the FASTA that its positions are on as the source genome."
            )
        return place_flanks([_written_flank(text, source) for text in markers["sequence"]], how.genome)
    chrom, pos = markers["chrom"].fillna("").to_numpy(), markers["pos"].fillna(0).to_numpy(np.int64)
    if how.chain:
        places = read_chain(how.chain).lift(chrom, pos)
    else:
        fasta = Fasta.open(str(how.source_genome))
        flanks: list[Flank | None] = [None] * len(pos)
        for row in np.argsort(chrom.astype(str), kind="stable"):
            if chrom[row] in fasta and 1 <= pos[row] <= fasta.length(chrom[row]):
                sequence = fasta.fetch(chrom[row], pos[row] - how.flank, pos[row] + how.flank)
                flanks[row] = sequence, int(min(how.flank, pos[row] - 1))
        places = place_flanks(flanks, str(how.genome))
    places.loc[(chrom == "") | (pos < 1), "reason"] = "it has no position"
    return places


def _written_flank(text: object, source: str) -> Flank | None:
    """``ACGT[A/G]ACGT``, or plain letters of odd length with the marker in the middle."""
    letters = "".join(text.split()).upper() if isinstance(text, str) else ""
    if letters in ("", "NA", "."):
        return None
    if found := _BRACKETED.fullmatch(letters):
        return found[1] + (found[2].replace("-", "") or "N") + found[3], len(found[1])
    if re.fullmatch("[A-Z]+", letters) and len(letters) % 2:
        return letters, len(letters) // 2
    raise InputError(
        f"{source}: the sequence {letters[:40]!r} does not show its marker. Write it as ACGT[A/G]ACGT, "
        "or with as many bases before the marker as after."
    )
