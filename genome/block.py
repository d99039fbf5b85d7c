"""A block: consecutive variants of one chromosome, or of several small ones, as the kernels of a scan see them."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ceara.genome import packing
from ceara.genome.columns import buffers_of, numbers_of
from ceara.genome.places import places_at, run_edges
from ceara.genome.records import MEASURES, make_records
from ceara.genome.regions import Region

SITE_COLUMNS = ("pos", "site", "ref", "alt", "marker")


@dataclass(frozen=True)
class BatchPart:
    """One batch's share of a block. Nothing is unpacked or copied until a kernel asks."""

    records: pa.RecordBatch
    stored: int  # Samples in the batch.
    rows: np.ndarray  # For each variant of the block, its row in `records`, or -1.
    samples: np.ndarray  # The batch's samples that are wanted,
    to: np.ndarray  # and their columns in the block.

    def reading(self, column: str) -> tuple[np.ndarray, ...]:
        """The leading arguments of the readers in ``packing``."""
        return (*buffers_of(self.records.column(column)), self.rows, self.samples, self.to)

    def has(self, column: str) -> bool:
        names = self.records.schema.names
        return column in names and self.records.column(column).null_count < len(self.records)

    def fills(self, column: str, samples: int) -> bool:
        """Whether this column has a value for every variant and sample of the block."""
        is_whole = self.has(column) and not self.records.column(column).null_count
        return is_whole and len(self.to) == samples and bool((self.rows >= 0).all())


class Block:
    """Variants in order of position, one row for each ALT allele. Matrices are variants x samples.

    The rows at one position are never split between blocks. A variant that a batch lacks is missing in
    that batch's samples.
    """

    def __init__(
        self, chrom: str, sites: pa.RecordBatch, parts: Sequence[BatchPart], sample_count: int
    ) -> None:
        self.chrom = chrom
        self.sites = sites
        self.parts = tuple(parts)
        self.sample_count = sample_count

    @classmethod
    def of_records(cls, chrom: str, records: pa.RecordBatch, sample_count: int) -> Block:
        """Every sample of one batch's records."""
        columns = np.arange(sample_count)
        part = BatchPart(records, sample_count, np.arange(len(records)), columns, columns)
        return cls(chrom, site_columns(records), [part], sample_count)

    @classmethod
    def of_arrays(cls, chrom: str, pos: Any, ref: Any, alt: Any, **values: Any) -> Block:
        """A block from the arguments of ``make_records``."""
        matrix = values["calls"] if values.get("calls") is not None else values["dosages"]
        return cls.of_records(chrom, make_records(chrom, pos, ref, alt, **values), matrix.shape[1])

    def __len__(self) -> int:
        return len(self.sites)

    @cached_property
    def pos(self) -> np.ndarray:
        return numbers_of(self.sites, "pos")

    @property
    def places(self) -> np.ndarray:
        """Each variant's place (``genome.places``), with the chromosomes numbered as in ``chromosome_rows``."""
        return self.pos

    @property
    def chromosome_rows(self) -> list[tuple[str, slice]]:
        """Each chromosome, with its rows."""
        return [(self.chrom, slice(0, len(self)))]

    def chrom_column(self) -> pa.Array:
        """Each variant's chromosome."""
        return self._text_column([chrom for chrom, _ in self.chromosome_rows])

    def _text_column(self, texts: list[str]) -> pa.Array:
        return pa.repeat(texts[0], len(self))

    def inside(self, region: Region) -> np.ndarray:
        """Which variants lie in a region."""
        found = np.zeros(len(self), bool)
        for chrom, rows in self.chromosome_rows:
            if region.is_on(chrom):
                found[rows] = region.contains(chrom, self.pos[rows])
        return found

    def for_variants(self, value_of: Callable[[str], Any], dtype: type | None = None) -> np.ndarray:
        """A function of the chromosome, at each variant."""
        runs = self.chromosome_rows
        return np.array([value_of(chrom) for chrom, _ in runs], dtype).repeat(
            [rows.stop - rows.start for _, rows in runs]
        )

    def apart(self, chromosomes: Container[str]) -> Iterator[Block]:
        """The block, cut so that each of these chromosomes is in a block of its own."""
        runs = self.chromosome_rows
        if len(runs) == 1 or not any(chrom in chromosomes for chrom, _ in runs):
            yield self
            return
        for is_apart, some in groupby(runs, lambda run: run[0] in chromosomes):
            rows = [own for _, own in some]
            part = self.take(slice(rows[0].start, rows[-1].stop))
            yield from part.by_chromosome() if is_apart else [part]

    def by_chromosome(self) -> Iterator[Block]:
        """A block for each chromosome."""
        yield self

    @cached_property
    def site(self) -> np.ndarray:
        """The site keys (``genome.site_keys``)."""
        return numbers_of(self.sites, "site")

    @cached_property
    def ref(self) -> np.ndarray:
        """Python strings; '' where the file has no letters. ``sites["ref"]`` is the cheaper Arrow form."""
        return self.sites.column("ref").to_numpy(zero_copy_only=False)

    @cached_property
    def alt(self) -> np.ndarray:
        return self.sites.column("alt").to_numpy(zero_copy_only=False)

    @cached_property
    def marker(self) -> np.ndarray:
        return self.marker_column().to_numpy(zero_copy_only=False)

    def marker_column(self) -> pa.Array:
        """The file's names, or ``S<chrom>_<pos>`` where it has none."""
        names = self.sites.column("marker")
        if not names.null_count:
            return names
        prefix = self._text_column(
            [f"S{name}" if name.isdigit() else name for name, _ in self.chromosome_rows]
        )
        return pc.coalesce(
            names, pc.binary_join_element_wise(prefix, self.sites["pos"].cast(pa.string()), "_")
        )

    def site_columns(self) -> dict[str, Any]:
        """chrom, pos, ref and alt, for a kernel to yield beside its results."""
        return {
            "chrom": self.chrom_column(),
            "pos": self.pos,
            "ref": self.sites["ref"],
            "alt": self.sites["alt"],
        }

    def calls(self) -> np.ndarray:
        """ALT counts as int8, -1 missing: GT, or the rounded dosage where the file has no GT."""
        out = np.full((len(self), self.sample_count), -1, np.int8)
        for part in self.parts:
            packing.read_calls(*part.reading("calls"), out)
        return out

    def dosages(self, dtype: type = np.float32) -> np.ndarray:
        """ALT dosages, NaN missing: DS where there is one, else the call."""
        out: np.ndarray = np.empty((len(self), self.sample_count), dtype)
        if len(self.parts) != 1 or not self.parts[0].fills("dosages", self.sample_count):
            packing.calls_as_dosages(self.calls(), out)
        for part in self.parts:
            if part.has("dosages"):
                packing.read_dosages(*part.reading("dosages"), out)
        return out

    @property
    def has_dosages(self) -> bool:
        """Whether some dosage may differ from its call."""
        return any(part.has("dosages") for part in self.parts)

    def phase(self) -> np.ndarray:
        """The allele (0 or 1) on the first haplotype; -1 for a missing call or an unphased heterozygote."""
        out = np.full((len(self), self.sample_count), -1, np.int8)
        for part in self.parts:
            if part.has("phase"):
                packing.read_phase(*part.reading("phase"), part.stored, out)
        calls = self.calls()
        return np.where(calls == 1, out, calls >> 1)

    def haplotypes(self) -> np.ndarray:
        """int8 variants x samples x 2; both are -1 for a missing call or an unphased heterozygote."""
        first = self.phase()
        return np.stack([first, np.where(first < 0, np.int8(-1), self.calls() - first)], axis=2)

    @cached_property
    def packed(self) -> np.ndarray:
        """The calls at two bits each (``genome.packing``), read-only uint8, padded with zero bits."""
        whole = np.arange(self.sample_count)
        part = self.parts[0] if len(self.parts) == 1 else None
        if (
            part is not None
            and part.stored == self.sample_count
            and np.array_equal(part.samples, whole)
            and np.array_equal(part.to, whole)
            and (part.rows >= 0).all()
        ):
            data, offsets = buffers_of(part.records.column("calls"))
            packed = data[offsets[0] : offsets[-1]].reshape(-1, packing.packed_width(part.stored))
            packed = (
                packed[part.rows[0] : part.rows[-1] + 1] if packing.is_run(part.rows) else packed[part.rows]
            )
        else:
            packed = packing.pack_calls(self.calls())
        packed.flags.writeable = False
        return packed

    def genotype_counts(self) -> np.ndarray:
        """For each variant, the samples called with 0, 1 and 2 ALT alleles (int32, variants x 3)."""
        return packing.count_genotypes(self.packed, self.sample_count)

    def measure(self, name: str) -> np.ndarray:
        """``mean_depth``, ``allelic_r2`` or ``dosage_r2``; NaN if unknown.

        They describe every sample of the file, before any mask. Batches are weighted by their samples.
        """
        total, weight = np.zeros(len(self)), np.zeros(len(self))
        for part in self.parts:
            if part.has(name):
                values = np.append(numbers_of(part.records, name).astype(float), np.nan)[part.rows]
                total += np.nan_to_num(values) * part.stored
                weight += ~np.isnan(values) * part.stored
        return np.divide(total, weight, out=np.full(len(self), np.nan), where=weight > 0).astype(np.float32)

    def take(self, rows: np.ndarray | slice) -> Block:
        """Some variants, by mask, index or slice."""
        chosen = np.arange(len(self))[rows]
        parts = [replace(part, rows=part.rows[chosen]) for part in self.parts]
        sites = (
            self.sites.slice(chosen[0], len(chosen)) if packing.is_run(chosen) else self.sites.take(chosen)
        )
        return self._of_rows(chosen, sites, parts)

    def _of_rows(self, rows: np.ndarray | slice, sites: pa.RecordBatch, parts: Sequence[BatchPart]) -> Block:
        """A block on the chromosomes of these rows."""
        return Block(self.chrom, sites, parts, self.sample_count)

    def with_sites(self, sites: pa.RecordBatch) -> Block:
        """The same rows and calls, under other alleles."""
        return self._of_rows(slice(None), sites, self.parts)

    def with_arrays(self, **values: Any) -> Block:
        """The same variants, with other ``arrays``."""
        records = make_records("", self.pos, self.sites["ref"], self.sites["alt"], **values)
        made = Block.of_records("", records, self.sample_count)
        return self._of_rows(slice(None), made.sites, made.parts)

    def arrays(self) -> dict[str, Any]:
        """The keyword arguments of ``make_records`` that rebuild this block, free to be changed."""
        return {
            "calls": self.calls(),
            "dosages": self.dosages() if self.has_dosages else None,
            "phase": self.phase() if any(part.has("phase") for part in self.parts) else None,
            "marker": self.sites["marker"] if "marker" in self.sites.schema.names else None,
            **{name: self.measure(name) for name in MEASURES},
        }

    def records(self) -> pa.RecordBatch:
        """The block as one batch's records."""
        return make_records(
            self.chrom_column(), self.pos, self.sites["ref"], self.sites["alt"], **self.arrays()
        )

    def site_groups(self) -> list[np.ndarray]:
        """The rows of each site that has several ALT alleles: those that share a position and a REF."""
        repeated = np.flatnonzero(self.places[1:] == self.places[:-1])
        if not len(repeated):
            return []
        rows = np.union1d(repeated, repeated + 1)
        groups: dict[tuple[int, str], list[int]] = {}
        refs = self.sites.column("ref").take(rows).to_pylist()
        for row, pos, ref in zip(rows.tolist(), self.places[rows].tolist(), refs, strict=True):
            groups.setdefault((pos, ref), []).append(row)
        return [np.array(group) for group in groups.values() if len(group) > 1]

    def one_row_per_site(self) -> Block:
        """Count a site with several ALT alleles once: its commonest allele against all the others.

        The row of the commonest ALT stands for the site. If REF is commoner still, that row counts every
        ALT allele together, which is 2 minus the dosage of REF.
        """
        groups = self.site_groups()
        if not groups:
            return self
        values = self.arrays()
        calls, dosages = values["calls"], values["dosages"]
        keep = np.ones(len(self), bool)
        for rows in groups:
            amounts = np.where(calls[rows] < 0, np.nan, calls[rows]) if dosages is None else dosages[rows]
            totals = np.nansum(amounts, axis=1)
            lead = rows[np.argmax(totals)]
            keep[rows] = rows == lead
            if np.nansum(2 - amounts.sum(axis=0)) < totals.max():
                continue
            calls[lead] = np.where((calls[rows] < 0).any(axis=0), -1, np.minimum(calls[rows].sum(axis=0), 2))
            if dosages is not None:
                dosages[lead] = np.minimum(amounts.sum(axis=0), 2)
            if values["phase"] is not None:
                phases = values["phase"][rows]
                values["phase"][lead] = np.where((phases < 0).any(axis=0), -1, phases.max(axis=0))
        return self.with_arrays(**values).take(keep)


class JoinedBlock(Block):
    """The variants of several small chromosomes in turn. ``numbers`` has each one's index in ``names``.

    It has no ``chrom``, and its ``pos`` starts again on each chromosome: use ``chromosome_rows`` and ``places``.
    """

    def __init__(
        self,
        names: Sequence[str],
        numbers: np.ndarray,
        sites: pa.RecordBatch,
        parts: Sequence[BatchPart],
        sample_count: int,
    ) -> None:
        self._names, self._numbers = names, numbers
        self.sites, self.parts, self.sample_count = sites, tuple(parts), sample_count

    @cached_property
    def _edges(self) -> np.ndarray:
        return run_edges(self._numbers)

    @cached_property
    def _ranks(self) -> np.ndarray:
        return np.repeat(np.arange(len(self._edges) - 1), np.diff(self._edges))

    @cached_property
    def places(self) -> np.ndarray:
        return places_at(self._ranks, self.pos)

    @cached_property
    def chromosome_rows(self) -> list[tuple[str, slice]]:
        edges, numbers = self._edges.tolist(), self._numbers[self._edges[:-1]].tolist()
        return [(self._names[n], slice(*ends)) for n, *ends in zip(numbers, edges, edges[1:], strict=False)]

    def _text_column(self, texts: list[str]) -> pa.Array:
        return pa.array(texts, pa.string()).take(self._ranks)

    def by_chromosome(self) -> Iterator[Block]:
        for chrom, rows in self.chromosome_rows:
            parts = [BatchPart(p.records, p.stored, p.rows[rows], p.samples, p.to) for p in self.parts]
            yield Block(chrom, self.sites[rows], parts, self.sample_count)

    def _of_rows(self, rows: np.ndarray | slice, sites: pa.RecordBatch, parts: Sequence[BatchPart]) -> Block:
        return JoinedBlock(self._names, self._numbers[rows], sites, parts, self.sample_count)


def each_chromosome(blocks: Iterable[Block]) -> Iterator[tuple[str, Iterator[Block]]]:
    """Each chromosome that has a variant, with its own blocks."""
    return groupby(
        (own for block in blocks if len(block) for own in block.by_chromosome()), lambda own: own.chrom
    )


def site_columns(records: pa.RecordBatch) -> pa.RecordBatch:
    """The columns that describe the variants themselves."""
    return records.select([name for name in SITE_COLUMNS if name in records.schema.names])
