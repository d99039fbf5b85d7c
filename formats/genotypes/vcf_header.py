"""A VCF's header: its samples, and what it says of the assembly."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

from ceara.formats.genotypes.source import Header
from ceara.formats.streams import decode_text
from ceara.genome.errors import InputError
from ceara.genome.limits import MAX_HEADER_BYTES, MAX_IDLE_LINES, MAX_SAMPLES

_FIXED = ["CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
_CONTIG = re.compile(r"##contig=<(?:.*?,)?\s*ID=([^,>]+)")
_LENGTH = re.compile(r"[<,]\s*length=(\d{1,18})[,>]", re.IGNORECASE)
_BLANKS = ' \t\r\n"'


def parse_header(lines: Iterable[bytes], path: str) -> Header:
    """Read up to the #CHROM line."""
    lengths: dict[str, int] = {}
    assembly, size, by_plink = None, 0, False
    for number, raw in enumerate(lines, 1):
        size += len(raw) + 1
        by_plink |= raw.startswith(b"##source=PLINK")  # It makes lengths up from the last variant.
        if size > MAX_HEADER_BYTES or number > MAX_IDLE_LINES:
            raise InputError(
                f"{path} has no #CHROM line within the limit of {MAX_HEADER_BYTES >> 20} MB or "
                f"{MAX_IDLE_LINES:,} lines of header. Check that it is a VCF."
            )
        if raw.strip(_BLANKS.encode()) and not raw.startswith(b"##"):
            line = decode_text(raw).strip(_BLANKS)
            if not line.startswith("##"):
                return Header(
                    header_samples(line, f"{path}, line {number:,}"), {} if by_plink else lengths, assembly
                )
        if raw.startswith((b"##contig", b'"##contig', b"##reference")):
            line = decode_text(raw).strip(_BLANKS)
            if (contig := _CONTIG.match(line)) and (length := _LENGTH.search(line)):
                lengths[contig.group(1).strip()] = int(length.group(1))
            elif line.startswith("##reference="):
                assembly = line.partition("=")[2]
    raise InputError(f"{path} ends before its #CHROM line, so it is truncated or no VCF. Copy it again.")


def header_samples(line: str, place: str) -> tuple[str, ...]:
    """The sample names of a #CHROM line."""
    names = [name.strip(_BLANKS) for name in line.strip(_BLANKS).split("\t", MAX_SAMPLES + len(_FIXED))]
    fixed = [re.sub(r"^(#\s*|X\.)", "", name).upper() for name in names[: len(_FIXED)]]
    if fixed[0].startswith("CHROM") and len(names) == 1:
        raise InputError(
            f"{place}: the columns are not separated by tabs. Save the file as tab-separated text."
        )
    if fixed != _FIXED[: max(len(fixed), 8)]:
        raise InputError(
            f"{place}: expected the header #{' '.join(_FIXED)} and the samples, but found '{line[:60]}'. "
            "Mend the header, and start any comment with ##."
        )
    samples = tuple(names[len(_FIXED) :])
    if not samples:
        raise InputError(f"{place}: the VCF lists sites but has no samples. Name a file with genotypes.")
    if len(samples) > MAX_SAMPLES:
        raise InputError(
            f"{place}: more samples than the limit of {MAX_SAMPLES:,}. Split the file into batches."
        )
    if "" in samples:
        raise InputError(
            f"{place}: sample {samples.index('') + 1} has no name. Name it, or remove its column."
        )
    return samples


def is_header_of(line: str, samples: tuple[str, ...]) -> bool | None:
    """Whether a line is the #CHROM line of these samples; None if it is no #CHROM line."""
    with suppress(InputError):
        return header_samples(line, "") == samples
    return None
