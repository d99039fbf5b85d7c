"""The most severe effect of each variant on a chromosome's transcripts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ceara.genome.columns import buffers_of
from ceara.genome.transcripts import Transcript
from ceara.models.annotation.transcripts import Bases, Effect, TranscriptModel

_FETCHED_BASES = 1 << 22
_REF, _ALT, _NEITHER, _UNKNOWN = range(4)
_CLASSES, _DETAILS = (pa.array(labels) for labels in zip(*(effect.labels for effect in Effect), strict=True))


class ChromosomeEffects:
    """Every border of every transcript cuts the chromosome into pieces of one class each.

    Most variants lie inside one piece and take its class by a look-up. Only those in coding sequence or
    at a border are followed through their transcripts.
    """

    def __init__(self, transcripts: Sequence[Transcript], bases: Bases | None) -> None:
        self.bases = bases
        self.models = [TranscriptModel(transcript, bases) for transcript in transcripts]
        self.genes = pa.array([*(transcript.gene for transcript in transcripts), None], pa.string())
        self.names = pa.array([*(transcript.name for transcript in transcripts), None], pa.string())
        rows = [(*stretch, index) for index, model in enumerate(self.models) for stretch in model.stretches]
        starts, ends, effects, owners = np.array(rows, np.int64).reshape(-1, 4).T
        self.borders = np.unique(np.concatenate([[0], starts, ends + 1]))
        self.effects = np.zeros(len(self.borders), np.int8)
        self.owners = np.full(len(self.borders), len(self.models))
        self.covering: dict[int, list[int]] = defaultdict(list)
        self.delicate = np.zeros(len(self.borders), bool)
        firsts, stops = np.searchsorted(self.borders, starts), np.searchsorted(self.borders, ends + 1)
        for row in np.lexsort((-owners, effects)).tolist():
            pieces = slice(firsts[row], stops[row])
            self.effects[pieces], self.owners[pieces] = effects[row], owners[row]
            self.delicate[pieces] |= effects[row] in (Effect.CODING, Effect.SPLICE_SITE)
            for piece in range(pieces.start, pieces.stop):
                self.covering[piece].append(int(owners[row]))

    def classify(self, pos: np.ndarray, ref: pa.Array, alt: pa.Array) -> dict[str, pa.Array]:
        """Columns of ``variant_effects`` for variants in order of position.

        Where the assembly has the ALT allele, as when REF is merely the commoner one, the two change
        places. Where it has neither, or there are no letters, a coding SNP is only ``coding``.
        """
        ref, alt = pc.ascii_upper(ref), pc.ascii_upper(alt)
        lettered = _is_dna(ref) & _is_dna(alt)
        lengths, alt_lengths = np.diff(buffers_of(ref)[1]), np.diff(buffers_of(alt)[1])
        indel = lettered & (lengths != alt_lengths)
        found = self._assembly_alleles(pos, ref, alt, lettered)
        first = np.searchsorted(self.borders, pos, "right") - 1
        last = np.searchsorted(self.borders, pos + np.maximum(lengths, 1) - 1 + indel, "right") - 1
        before = np.searchsorted(self.borders, np.maximum(pos - indel, 0), "right") - 1
        effects, owners = self.effects[first], self.owners[first]
        changes = np.full(len(pos), None, object)

        rows = np.flatnonzero(lettered & (self.delicate[first] | (before != last)))
        alleles = zip(rows.tolist(), ref.take(rows).to_pylist(), alt.take(rows).to_pylist(), strict=True)
        for row, old, new in alleles:
            old, new = (new, old) if found[row] == _ALT else (old, new)
            near = {
                index for piece in range(before[row], last[row] + 1) for index in self.covering.get(piece, ())
            }
            effects[row], owners[row], worst = Effect.INTERGENIC, len(self.models), Effect.INTERGENIC
            for index in sorted(near):
                effect, change = self.models[index].effect(int(pos[row]), old, new, bool(found[row] <= _ALT))
                if effect > worst:
                    worst, effects[row], owners[row], changes[row] = effect, effect, index, change
        return {
            "type": pa.array(["other", "snp", "indel"]).take(lettered.astype(np.int8) + indel),
            "effect": _CLASSES.take(effects),
            "detail": _DETAILS.take(effects),
            "gene": self.genes.take(owners),
            "transcript": self.names.take(owners),
            "protein_change": pa.array(changes, pa.string()),
            "assembly_allele": pa.array(["ref", "alt", "neither", None]).take(found),
        }

    def _assembly_alleles(
        self, pos: np.ndarray, ref: pa.Array, alt: pa.Array, lettered: np.ndarray
    ) -> np.ndarray:
        found = np.full(len(pos), _UNKNOWN, np.int8)
        if self.bases is None:
            return found
        (ref_bytes, ref_at), (alt_bytes, alt_at) = buffers_of(ref), buffers_of(alt)
        lengths = np.diff(ref_at)
        alike = lengths == np.diff(alt_at)
        known = np.flatnonzero(lettered)
        for rows in np.split(known, 1 + np.flatnonzero(np.diff(pos[known] // _FETCHED_BASES))):
            if not len(rows):
                continue
            start, end = max(int(pos[rows[0]]), 1), int((pos[rows] + lengths[rows]).max())
            letters = np.frombuffer(self.bases(start, end).ljust(end - start + 1, "-").encode(), np.uint8)
            # One entry for each letter of each REF allele.
            heads = np.cumsum(lengths[rows]) - lengths[rows]
            each = np.repeat(rows, lengths[rows])
            offsets = np.arange(len(each)) - np.repeat(heads, lengths[rows])
            assembly = letters[pos[each] - start + offsets]
            is_ref = np.logical_and.reduceat(assembly == ref_bytes[ref_at[each] + offsets], heads)
            is_alt = np.logical_and.reduceat(
                assembly == alt_bytes[alt_at[each] + offsets * alike[each]], heads
            )
            found[rows] = np.where(is_ref, _REF, np.where(is_alt & alike[rows], _ALT, _NEITHER))
        return found


def _is_dna(alleles: pa.Array) -> np.ndarray:
    others = pc.binary_length(pc.ascii_trim(alleles, "ACGTN")).to_numpy()
    return (others == 0) & (pc.binary_length(alleles).to_numpy() > 0)
