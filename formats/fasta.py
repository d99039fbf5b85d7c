"""Reference sequences from a FASTA file, by region. Nothing is written beside the file."""

from __future__ import annotations

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache

from ceara.formats import bgzf
from ceara.formats.files import FileStamp, open_binary, stamp
from ceara.formats.sequence_names import names_in_title, other_spellings
from ceara.formats.streams import compression_of, decode_text, read_pieces
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.errors import InputError, some_of

_SPACE = b" \t\r\n"
_LETTERS = b"ACGTUNRYSWKMBDHVX-"
_MARK_BYTES = 1 << 16


@dataclass
class _Sequence:
    """Marks along a sequence: ``bases[i]`` letters come before byte ``offsets[i]`` of the text."""

    name: str
    other_names: list[str]
    bases: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Fasta:
    """An index of a FASTA file, small enough to send to tasks. Lines may be of any length.

    Plain and bgzip files are read at the place asked for. Other compressed files are read from their
    start, and the last chromosome is kept, so ask for their regions one chromosome after another.
    Any spelling of a chromosome's name will do: 1, chr1 or Chromosome01. A sequence that is named by its
    accession also goes by the chromosome in its header.
    """

    path: str
    _stamp: FileStamp
    _compression: str | None
    _sequences: dict[str, _Sequence]
    _spellings: dict[str, str]
    _blocks: tuple[list[int], list[int]]

    @classmethod
    def open(cls, path: str) -> Fasta:
        """Read the file once, to check and index it."""
        path = str(path)
        sequences, compression = _index(path), compression_of(path)
        spellings = other_spellings(
            (name, other) for name in sequences for other in sequences[name].other_names
        )
        spellings |= {chromosome_key(name): name for name in reversed(sequences)}
        blocks = _block_table(path) if compression == "bgzf" else ([], [])
        return cls(path, stamp(path), compression, sequences, spellings, blocks)

    def also_named(self, others: Mapping[str, str]) -> Fasta:
        """The same file, where the two ``chromosome_key``s of each pair are one sequence if it has just one."""
        spellings = dict(self._spellings)
        for key, other in [*((own, other) for other, own in others.items()), *others.items()]:
            if other in spellings:
                spellings.setdefault(key, spellings[other])
        return replace(self, _spellings=spellings)

    @property
    def lengths(self) -> dict[str, int]:
        """The length of each sequence, by its name in the file."""
        return {name: sequence.bases[-1] for name, sequence in self._sequences.items()}

    def __contains__(self, chrom: object) -> bool:
        return chromosome_key(str(chrom)) in self._spellings

    def length(self, chrom: str) -> int:
        return self._find(chrom).bases[-1]

    def fetch(self, chrom: str, start: int = 1, end: int | None = None) -> str:
        """Upper-case letters from ``start`` to ``end``, 1-based and inclusive, cut at the sequence's ends."""
        sequence = self._find(chrom)
        bases, offsets = sequence.bases, sequence.offsets
        first, last = max(int(start) - 1, 0), bases[-1] if end is None else min(int(end), bases[-1])
        if first >= last:
            return ""
        if self._compression not in (None, "bgzf"):
            return _streamed(self.path, self._stamp, offsets[0], offsets[-1])[first:last]
        before, after = bisect_right(bases, first) - 1, bisect_left(bases, last)
        letters = _letters(self._text(offsets[before], offsets[after]))
        return letters[first - bases[before] : last - bases[before]]

    def _find(self, chrom: str) -> _Sequence:
        if chrom not in self:
            raise InputError(
                f"{self.path} has no sequence '{chrom}'; it has {some_of(self._sequences)}. "
                "Use the assembly that the genotypes were called on."
            )
        return self._sequences.get(chrom) or self._sequences[self._spellings[chromosome_key(chrom)]]

    def _text(self, start: int, stop: int) -> bytes:
        with open_binary(self.path) as file:
            if self._compression is None:
                return file.read_at(stop - start, start)
            stored, inflated = self._blocks
            before, after = bisect_right(inflated, start) - 1, bisect_left(inflated, stop)
            text = b"".join(bgzf.inflate_blocks(file, self.path, stored[before], stored[after]))
        return text[start - inflated[before] : stop - inflated[before]]


def _letters(text: bytes) -> str:
    return text.translate(None, _SPACE).upper().decode("ascii")


@lru_cache(maxsize=1)
def _streamed(path: str, _: FileStamp, start: int, stop: int) -> str:
    kept, offset = [], 0
    with closing(read_pieces(path)) as pieces:
        for piece in pieces:
            if offset + len(piece) > start:
                kept.append(piece[max(start - offset, 0) : stop - offset])
            offset += len(piece)
            if offset >= stop:
                break
    return _letters(b"".join(kept))


def _stretches(path: str) -> Iterator[tuple[bool, bytes]]:
    """All of the text, as whole header lines (True) and short stretches between them (False)."""
    header = b""
    for piece in map(bytes, read_pieces(path)):
        at = 0
        while at < len(piece):
            if header or piece.startswith(b">", at):
                stop = piece.find(b"\n", at) + 1 or len(piece)
                header += piece[at:stop]
                if header.endswith(b"\n"):
                    yield True, header
                    header = b""
            else:
                stop = piece.find(b">", at, at + _MARK_BYTES)
                stop = stop if stop >= 0 else min(at + _MARK_BYTES, len(piece))
                yield False, piece[at:stop]
            at = stop
    if header:
        yield True, header


def _index(path: str) -> dict[str, _Sequence]:
    sequences: dict[str, _Sequence] = {}
    current, offset = None, 0
    for is_header, text in _stretches(path):
        offset += len(text)
        if is_header:
            title = decode_text(text[1:])
            name = "".join(title.split()[:1])
            if not name or name in sequences:
                problem = (
                    f"two sequences named '{name}'" if name else f"a nameless '>' line near byte {offset:,}"
                )
                raise InputError(f"{path} has {problem}. Give each sequence its own name.")
            current = sequences[name] = _Sequence(name, names_in_title(title), [0], [offset])
        elif current is not None:
            letters = text.translate(None, _SPACE)
            if strange := letters.translate(None, _LETTERS + _LETTERS.lower()):
                raise InputError(
                    f"{path}: sequence '{current.name}' has the character {chr(strange[0])!r} at position "
                    f"{current.bases[-1] + letters.index(strange[:1]) + 1:,}. Give the genome's DNA sequence."
                )
            current.bases.append(current.bases[-1] + len(letters))
            current.offsets.append(offset)
        elif text.removeprefix(b"\xef\xbb\xbf").strip():
            break
    if not sequences:
        raise InputError(f"{path} is not FASTA: it must start with a line such as '>Chromosome01'.")
    return sequences


def _block_table(path: str) -> tuple[list[int], list[int]]:
    """Where each BGZF block starts, in the file and in its text. The blocks have already been checked."""
    stored, inflated = [0], [0]
    with open_binary(path) as file:
        while data := file.read_at(64 * bgzf.MAX_BLOCK, stored[-1]):
            at = 0
            while (size := bgzf.block_size(data, at)) and at + size <= len(data):
                at += size
                stored.append(stored[-1] + size)
                inflated.append(inflated[-1] + struct.unpack_from("<I", data, at - 4)[0])
            if at == 0:
                break
    return stored, inflated
