"""What ingest asks of a genotype file, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from ceara.formats.files import stamp
from ceara.formats.streams import Split
from ceara.genome.errors import InputError

INVARIANT = "records without an ALT allele, which count only where another batch or a marker list gives one"


@dataclass(frozen=True)
class Header:
    """What a file says before its first variant. Repeated sample names stay as they are."""

    samples: tuple[str, ...]
    chromosome_lengths: Mapping[str, int] = field(default_factory=dict)
    assembly: str | None = None
    has_alleles: bool = True
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReadOptions:
    """Calls whose DP lies outside the inclusive depth bounds become missing."""

    min_depth: int | None = None
    max_depth: int | None = None
    ds_counts_ref: bool = False


@dataclass
class Tally:
    """What a reader counts in one split. Ingest adds the splits up and reports each entry by its text."""

    lines: int = 0  # Lines (or binary records) passed so far, so that errors can be placed in the file.
    records: int = 0
    notes: Counter[str] = field(default_factory=Counter)  # "half-missing calls, read as missing": 12
    warnings: Counter[str] = field(default_factory=Counter)
    ds_like_gt: int = 0  # Homozygous calls whose DS agrees with GT,
    ds_unlike_gt: int = 0  # and those whose DS is the other homozygote's.

    def add(self, other: Tally) -> None:
        self.lines += other.lines
        self.records += other.records
        self.notes += other.notes
        self.warnings += other.warnings
        self.ds_like_gt += other.ds_like_gt
        self.ds_unlike_gt += other.ds_unlike_gt


class RecordError(InputError):
    """A fault at a 1-based ``line`` of a split. Ingest puts the file and its true line in front."""

    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem, line)
        self.problem = problem
        self.line = line

    def __str__(self) -> str:
        return f"line {self.line:,}: {self.problem}"


class GenotypeSource(ABC):
    """One genotype file. It is pickled to the tasks, so it holds no open file."""

    format_name: str
    unit = "line"  # What `Tally.lines` counts.

    def __init__(self, path: str) -> None:
        self.path = path

    @abstractmethod
    def header(self) -> Header:
        """Read the header alone, quickly. Raises InputError."""

    @abstractmethod
    def read(self, split: Split, options: ReadOptions, tally: Tally) -> Iterator[pa.RecordBatch]:
        """One split's variants (``genome.records``), in file order and a few megabytes at a time."""

    def splits(self, size: int) -> list[Split]:
        """Pieces of about ``size`` stored bytes that can be read side by side. Default: the whole file."""
        return [Split(self.path)]

    def stored_size(self) -> int:
        """Bytes on disk, by which the work is shared out."""
        return stamp(self.path).size

    def companions(self) -> tuple[str, ...]:
        """Other files that belong to this one, such as PLINK's .bim and .fam."""
        return ()
