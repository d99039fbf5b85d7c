"""Gene models from GFF3, in Phytozome's, Ensembl's and NCBI's styles alike: only ID and Parent link features."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import unquote

import pandas as pd

from ceara.formats.sequence_names import names_in_attributes, other_spellings
from ceara.formats.streams import decode_text, read_lines
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.errors import InputError, some_of
from ceara.genome.transcripts import Span, Transcript

_PARTS = {"cds", "exon", "five_prime_utr", "three_prime_utr", "utr", "stop_codon"}
_LANDMARKS = {"chromosome", "scaffold", "supercontig", "region", "biological_region"}
_DESCRIPTIONS = ("description", "Note", "product", "defline")


@dataclass(frozen=True)
class GeneModels:
    """``genes`` has gene, chrom, start, end, strand and description. Chromosomes are ``chromosome_key``s."""

    genes: pd.DataFrame
    transcripts: dict[str, list[Transcript]]
    aliases: dict[str, str]  # From each name of a gene or of its transcripts, to the gene.
    notes: list[str]
    sequences: dict[str, str]  # From the key of each other name that the file gives a sequence, to its own.

    def named_as(self, chromosomes: Iterable[str]) -> GeneModels:
        """The same genes, with each sequence under the name that it has among ``chromosomes``."""
        keys = set(map(chromosome_key, chromosomes))
        renamed = {
            self.sequences[key]: key
            for key in sorted(keys - self.transcripts.keys())
            if key in self.sequences and self.sequences[key] not in keys
        }
        return replace(
            self,
            genes=self.genes.assign(chrom=[renamed.get(chrom, chrom) for chrom in self.genes["chrom"]]),
            transcripts={renamed.get(chrom, chrom): own for chrom, own in self.transcripts.items()},
        )


class _Feature(NamedTuple):
    line: int
    chrom: str
    kind: str
    start: int
    end: int
    strand: str
    phase: int
    attributes: dict[str, str]

    @property
    def parents(self) -> list[str]:
        return self.attributes["Parent"].split(",") if "Parent" in self.attributes else []

    def names(self, key: str) -> list[str]:
        """Its names, the most stable first: Ensembl's identifier, Phytozome's Name, the ID."""
        return [unquote(self.attributes[name]) for name in (key, "Name", "ID") if self.attributes.get(name)]


def read_gene_models(path: str) -> GeneModels:
    """Genes and their transcripts. Exons are inferred where a file lists only CDS and UTR features."""
    named: dict[str, _Feature] = {}
    parts: dict[str, list[_Feature]] = defaultdict(list)
    orphans = []
    other_names: list[tuple[str, str]] = []
    for feature in _features(path, other_names):
        if feature.kind in _PARTS:
            orphans += [] if feature.parents else [feature.line]
            for parent in feature.parents:
                parts[parent].append(feature._replace(attributes={}))
        elif "ID" in feature.attributes:
            first = named.setdefault(feature.attributes["ID"], feature)
            if first.chrom != feature.chrom and feature.kind.endswith(("gene", "rna", "transcript")):
                raise InputError(
                    f"{path}, line {feature.line}: the ID {feature.attributes['ID']} is also on line {first.line}, "
                    "on another chromosome. Give each feature its own ID."
                )

    genes = {key: feature for key, feature in named.items() if feature.kind.endswith("gene")}
    transcripts: dict[str, list[Transcript]] = defaultdict(list)
    aliases: dict[str, str] = {}
    products: dict[str, str] = {}  # NCBI describes a gene on its transcripts.
    for key, pieces in parts.items():
        if key not in named:
            orphans += [piece.line for piece in pieces]
            continue
        feature = named[key]
        gene_key = (
            key if key in genes else next((parent for parent in feature.parents if parent in named), key)
        )
        gene = _name(genes.setdefault(gene_key, named[gene_key]), "gene_id")
        transcripts[feature.chrom].append(_transcript(path, feature, gene, pieces))
        aliases.update(dict.fromkeys(feature.names("transcript_id"), gene))
        if "product" in feature.attributes:
            products.setdefault(gene, unquote(feature.attributes["product"]).split(", transcript variant")[0])
    if not genes:
        raise InputError(f"{path} has no genes. Give a GFF3 file with gene, mRNA and CDS features.")

    rows, transcribed = [], set(aliases.values())
    for feature in genes.values():
        gene = _name(feature, "gene_id")
        aliases.update(dict.fromkeys(feature.names("gene_id"), gene))
        description = _description(feature, gene) or products.get(gene)
        rows.append((gene, feature.chrom, feature.start, feature.end, feature.strand, description))
        if gene not in transcribed:
            whole = Transcript(gene, gene, feature.strand, ((feature.start, feature.end),), ())
            transcripts[feature.chrom].append(whole)
    frame = pd.DataFrame(rows, columns=["gene", "chrom", "start", "end", "strand", "description"])
    notes = [
        f"{path}: {len(orphans):,} exon, CDS or UTR line(s) have no parent in the file and are left out: "
        f"line {some_of(sorted(orphans))}."
    ]
    frame = frame.sort_values(["chrom", "start"], kind="stable", ignore_index=True)
    return GeneModels(
        frame, dict(transcripts), aliases, notes if orphans else [], other_spellings(other_names)
    )


def _name(feature: _Feature, key: str) -> str:
    return next(iter(feature.names(key)), f"line {feature.line}")


def _description(feature: _Feature, gene: str) -> str | None:
    text = next((unquote(feature.attributes[key]) for key in _DESCRIPTIONS if key in feature.attributes), "")
    symbol = unquote(feature.attributes.get("Name", gene))
    return ": ".join(filter(None, [symbol if symbol != gene else "", text.split(" [Source:")[0]])) or None


def _transcript(path: str, feature: _Feature, gene: str, pieces: list[_Feature]) -> Transcript:
    coding = sorted(
        (piece for piece in pieces if piece.kind in ("cds", "stop_codon")), key=lambda piece: piece.start
    )
    if coding and feature.strand not in ("+", "-"):
        raise InputError(
            f"{path}, line {feature.line}: a coding transcript needs + or - in column 7, its strand."
        )
    phase = coding[0 if feature.strand == "+" else -1].phase if coding else 0
    return Transcript(
        _name(feature, "transcript_id"), gene, feature.strand, _merged(pieces), _merged(coding), phase
    )


def _merged(pieces: list[_Feature]) -> tuple[Span, ...]:
    spans: list[Span] = []
    for start, end in sorted((piece.start, piece.end) for piece in pieces):
        if spans and start <= spans[-1][1] + 1:
            spans[-1] = spans[-1][0], max(spans[-1][1], end)
        else:
            spans.append((start, end))
    return tuple(spans)


def _attributes(text: str) -> dict[str, str]:
    return dict(pair.strip().split("=", 1) for pair in text.split(";") if "=" in pair)


def _features(path: str, other_names: list[tuple[str, str]]) -> Iterator[_Feature]:
    """The features on the sequences. Each sequence's key and other names are added to ``other_names``."""
    for number, line in enumerate(read_lines(path), 1):
        if line.startswith((b"##FASTA", b">")):
            return
        if line.startswith(b"#") or not line.strip():
            continue
        cells = decode_text(line).split("\t", 8)
        if len(cells) < 9:
            raise InputError(
                f"{path}, line {number}: GFF3 has 9 columns separated by tabs, and this line has {len(cells)}. "
                "Give the file as it was published."
            )
        chrom, _, kind, start, end, _, strand, phase, text = cells
        key = chromosome_key(unquote(chrom))
        if kind in _LANDMARKS:
            names = names_in_attributes(_attributes(text)) if start == "1" else []
            other_names += [(key, unquote(name)) for name in names]
            continue
        if start.startswith("-") and kind != "CDS":
            start = "1"  # An excerpt of an assembly can begin inside a gene.
        if not (start.isdecimal() and end.isdecimal() and 0 < int(start) <= int(end) < 2**40):
            raise InputError(
                f"{path}, line {number}: {start[:20]!r} to {end[:20]!r} is no span. Columns 4 and 5 are positions "
                "from 1, the smaller first."
            )
        attributes = _attributes(text)
        if not attributes and text.startswith("gene_id"):
            raise InputError(f"{path}, line {number}: this is GTF. Download the GFF3 form of the annotation.")
        offset = int(phase) if phase in ("1", "2") else 0
        yield _Feature(number, key, kind.lower(), int(start), int(end), strand, offset, attributes)
