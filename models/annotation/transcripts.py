"""The effect of one variant on one transcript. Positions are 1-based, and alleles are on the plus strand."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import cached_property
from itertools import product
from os.path import commonprefix

from ceara.genome.transcripts import Transcript

Bases = Callable[[int, int], str]  # The assembly from one position to another, cut at the chromosome's ends.
_AMINO_ACIDS = "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG"
_CODONS = dict(zip(map("".join, product("TCAG", repeat=3)), _AMINO_ACIDS, strict=True))
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_SPLICE_BASES = 2
_LONGEST_SHIFT = 200


class Effect(IntEnum):
    """From the mildest to the most severe: CDS > 5' UTR > 3' UTR > intron, and snpEff's order within CDS."""

    INTERGENIC = 0
    NONCODING_INTRON = 1
    NONCODING_EXON = 2
    INTRON = 3
    SPLICE_SITE = 4
    THREE_PRIME_UTR = 5
    FIVE_PRIME_UTR = 6
    CODING = 7
    SYNONYMOUS = 8
    IN_FRAME = 9
    MISSENSE = 10
    START_LOST = 11
    STOP_LOST = 12
    STOP_GAINED = 13
    FRAMESHIFT = 14

    @property
    def labels(self) -> tuple[str, str | None]:
        """The class and the detail that the tables show."""
        name = self.name.lower()
        if Effect.MISSENSE <= self <= Effect.STOP_GAINED:
            return "nonsynonymous", name
        if self is Effect.SPLICE_SITE:
            return "intron", name
        return name.replace("three", "3").replace("five", "5").replace("noncoding_intron", "intron"), None


Outcome = tuple[Effect, str | None]  # With the change to the protein, where there is one.


def stretches(transcript: Transcript) -> Iterator[tuple[int, int, Effect]]:
    """The transcript from left to right, as start, end and what lies there, without gaps."""
    coding, after = transcript.coding, 0
    utrs = (Effect.FIVE_PRIME_UTR, Effect.THREE_PRIME_UTR)[:: -1 if transcript.strand == "-" else 1]
    for start, end in transcript.exons:
        if after and coding and start - after > 2 * _SPLICE_BASES:
            yield after, after + _SPLICE_BASES - 1, Effect.SPLICE_SITE
            yield after + _SPLICE_BASES, start - _SPLICE_BASES - 1, Effect.INTRON
            yield start - _SPLICE_BASES, start - 1, Effect.SPLICE_SITE
        elif after:
            yield after, start - 1, Effect.SPLICE_SITE if coding else Effect.NONCODING_INTRON
        after, at = end + 1, start
        for first, last in coding:
            if start <= first <= end:
                if at < first:
                    yield at, first - 1, utrs[at > coding[0][0]]
                yield first, last, Effect.CODING
                at = last + 1
        if at <= end:
            yield at, end, utrs[at > coding[0][0]] if coding else Effect.NONCODING_EXON


class TranscriptModel:
    """A transcript laid out for look-ups. Without ``bases``, nothing is translated."""

    def __init__(self, transcript: Transcript, bases: Bases | None) -> None:
        self.transcript, self.bases = transcript, bases
        self.stretches = list(stretches(transcript))
        self._starts = [start for start, _, _ in self.stretches]

    def effect(self, pos: int, ref: str, alt: str, on_assembly: bool) -> Outcome:
        """What replacing ``ref`` at ``pos`` by ``alt`` does; ``on_assembly`` says that ``ref`` was checked."""
        if len(ref) != len(alt):
            return self._indel(*_trimmed(pos, ref, alt), on_assembly), None
        changes = [(pos + i, new) for i, (old, new) in enumerate(zip(ref, alt, strict=True)) if old != new]
        worst = max((self.at(place) for place, _ in changes), default=self.at(pos))
        if worst is not Effect.CODING or not on_assembly or not changes:
            return worst, None
        return self._substitution([change for change in changes if self.at(change[0]) is Effect.CODING])

    def at(self, pos: int) -> Effect:
        _, end, effect = self.stretches[bisect_right(self._starts, pos) - 1]
        return effect if self._starts[0] <= pos <= end else Effect.INTERGENIC

    @cached_property
    def _sequence(self) -> str:
        """The coding sequence, in the direction of translation."""
        assert self.bases is not None
        coding = self.transcript.coding
        first, last = coding[0][0], coding[-1][1]
        whole = self.bases(first, last).ljust(last - first + 1, "N")
        joined = "".join(whole[start - first : end - first + 1] for start, end in coding)
        return joined.translate(_COMPLEMENT)[::-1] if self.transcript.strand == "-" else joined

    def _coding_bases(self, first: int, last: int) -> int:
        return sum(
            min(end, last) - max(start, first) + 1
            for start, end in self.transcript.coding
            if start <= last and end >= first
        )

    def _substitution(self, changes: list[tuple[int, str]]) -> Outcome:
        sequence, phase = self._sequence, self.transcript.phase
        codons: dict[int, str] = {}
        for pos, base in changes:
            offset = self._coding_bases(0, pos) - 1
            if self.transcript.strand == "-":
                offset, base = len(sequence) - 1 - offset, base.translate(_COMPLEMENT)
            number, place = divmod(offset - phase, 3)
            codon = codons.get(number) or (
                sequence[offset - place : offset - place + 3] if number >= 0 else ""
            )
            codons[number] = codon[:place] + base + codon[place + 1 :]
        outcomes: list[Outcome] = []
        for number, codon in sorted(codons.items()):
            old, new = _CODONS.get(sequence[phase + 3 * number :][:3]), _CODONS.get(codon)
            if old is None or new is None:
                outcomes.append((Effect.CODING, None))
            else:
                starts = number == 0 and phase == 0 and old == "M"
                outcomes.append((_amino_acid_effect(old, new, starts), f"{old}{number + 1}{new}"))
        return max(outcomes, key=lambda outcome: outcome[0])

    def _indel(self, pos: int, removed: str, added: str, on_assembly: bool) -> Effect:
        """In a repeat an indel has several equal placings, so the class must not hang on the one written.

        A placing that spares the CDS and the splice sites shows that both are intact. Failing that, one
        that spares the splice sites shows what the spliced transcript becomes. An insertion that can
        slide from the CDS into an intron copies a splice site; either copy may serve, so it stays coding.
        """
        written = self._placed(pos, len(removed), len(added))
        if not written[1] and written[0] < Effect.CODING or (removed and added) or not on_assembly:
            return written[0]
        placed = [
            written,
            *(self._placed(at, len(removed), len(added)) for at in self._shifts(pos, removed, added)),
        ]
        if added and written[0] >= Effect.CODING:
            placed = [found for found in placed if found[0] is not Effect.INTRON]
        return min(placed, key=lambda found: (found[1], found[0] >= Effect.CODING))[0]

    def _placed(self, pos: int, removed: int, added: int) -> tuple[Effect, bool]:
        """The effect of an indel that starts at ``pos``, and whether it breaks a splice site."""
        coding = self.transcript.coding
        if removed:
            last = pos + removed - 1
            touched = [effect for start, end, effect in self.stretches if start <= last and end >= pos]
            lost, breaks = self._coding_bases(pos, last), Effect.SPLICE_SITE in touched
            if not lost:
                return max(touched, default=Effect.INTERGENIC), breaks
        else:
            sides, lost = (self.at(pos - 1), self.at(pos)), 0
            if Effect.CODING not in sides or not coding[0][0] < pos <= coding[-1][1]:
                return min(sides), sides == (Effect.SPLICE_SITE, Effect.SPLICE_SITE)
            breaks = False
        # Where new bases replace a stretch across a border, the net length is all that is known.
        change = added - removed if added else lost
        return Effect.FRAMESHIFT if change % 3 else Effect.IN_FRAME, breaks

    def _shifts(self, pos: int, removed: str, added: str) -> Iterator[int]:
        """The other positions at which the same insertion or deletion gives the same sequence."""
        assert self.bases is not None
        first = max(pos - _LONGEST_SHIFT, 1)
        around = self.bases(first, pos + len(removed) + _LONGEST_SHIFT)
        unit, left, right = removed or added, around[: pos - first], around[pos - first + len(removed) :]
        for step, base in enumerate(reversed(left), 1):
            if base != unit[-step % len(unit)]:
                break
            yield pos - step
        for step, base in enumerate(right):
            if base != unit[step % len(unit)]:
                break
            yield pos + step + 1


def _amino_acid_effect(old: str, new: str, starts: bool) -> Effect:
    if old == new:
        return Effect.SYNONYMOUS
    if new == "*":
        return Effect.STOP_GAINED
    return Effect.STOP_LOST if old == "*" else Effect.START_LOST if starts else Effect.MISSENSE


def _trimmed(pos: int, ref: str, alt: str) -> tuple[int, str, str]:
    """The change alone, without the bases that both alleles share at either end."""
    head = len(commonprefix([ref, alt]))
    ref, alt = ref[head:], alt[head:]
    tail = len(commonprefix([ref[::-1], alt[::-1]]))
    return pos + head, ref[: len(ref) - tail], alt[: len(alt) - tail]
