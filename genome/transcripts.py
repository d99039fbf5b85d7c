"""A transcript's exons and coding spans, as the GFF reader and the effect models share them."""

from __future__ import annotations

from typing import NamedTuple

Span = tuple[int, int]


class Transcript(NamedTuple):
    """Spans are 1-based, inclusive and in genomic order. ``phase`` bases come before the first codon."""

    name: str
    gene: str
    strand: str
    exons: tuple[Span, ...]
    coding: tuple[Span, ...]
    phase: int = 0
