"""What the ledger knows of a panel: its batches, and the stored pieces that make them up."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Batch:
    """Files with one set of samples. Batches whose ``sites_digest`` is equal have the same variants."""

    number: int
    sources: tuple[str, ...]
    sample_count: int
    sites_digest: str
    strand: str = "same"
    content: str = ""  # A digest of its files and how they were read: equal in any lake.
    variants: int | None = None  # Its stored rows that have an ALT allele; None for all of them.


@dataclass(frozen=True)
class Layout:
    """A panel's visible batches in one version of a table. ``digest`` changes only with their content."""

    name: str
    table: str
    version: int
    samples_table: str
    batches: tuple[Batch, ...]
    chromosomes: Mapping[str, int]  # In natural order and the first file's spelling, with their lengths.
    has_alleles: bool
    digest: str
    origin: str | None = None  # The panel that an imputed one was made from.

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Layout:
        batches = tuple(Batch(**{**batch, "sources": tuple(batch["sources"])}) for batch in fields["batches"])
        return cls(**{**fields, "batches": batches})


@dataclass(frozen=True)
class Piece:
    """Rows of one source and chromosome, in order of position. On a path lake, one Parquet file."""

    source: str
    chrom: str
    first: int
    last: int
    rows: int
    path: str = ""
    size: int = 0


@dataclass(frozen=True)
class Span:
    """A stretch of one chromosome that one task reads, with the pieces that reach into it."""

    chrom: str
    start: int
    end: int
    pieces: tuple[Piece, ...]
