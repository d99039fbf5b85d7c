"""The scan: every block is rotated once for each set of clones, and tested for all of their traits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ceara.execution.frames import Rows
from ceara.execution.operands import Shared
from ceara.models.association.null import NullModel
from ceara.models.association.pvalues import p_of
from ceara.models.association.rounded_rotation import RoundedRotation
from ceara.models.association.scan import (
    Associations,
    Method,
    RotatedMarkers,
    associate,
    class_indicators,
    heterozygotes,
)
from ceara.models.association.segments import class_terms
from ceara.models.association.summary import ScanSummary
from ceara.models.integer_tiles import IS_FASTER
from ceara.models.kinship import row_means
from ceara.transforms.association.sources import Kernel, OrientedBlock

_ROUNDED_BYTES = 256 << 20  # In one task. Tasks share the other rotations, which are mapped from files.


class Analysis(NamedTuple):
    scan: str
    program: str
    trait: str


@dataclass(frozen=True, eq=False)
class ScanCohort:
    """The analyses of one scan that share their clones, covariates and kinship, and so one rotation."""

    analyses: list[Analysis]
    clones: np.ndarray  # Columns of the panel.
    nulls: dict[str | None, Shared[list[NullModel]]]  # By left-out chromosome, or under None for all.
    method: Method
    classes: bool = False  # Whether markers enter as genotype classes.
    maf: float = 0
    frequency_clones: np.ndarray | None = None  # GCTA takes frequencies before it drops unphenotyped clones.
    spares_rare_classes: bool = False
    triangular: Shared[list[NullModel]] | None = (
        None  # `nulls[None]`, in a form that is quicker to scan with.
    )
    may_round: bool = False  # Whether it has markers enough to repay a ``RoundedRotation``, and can use one.

    def for_scan(self) -> ScanCohort:
        return replace(self, nulls={**self.nulls, None: self.triangular}) if self.triangular else self

    def left_out(self, chrom: str) -> str | None:
        return chrom if chrom in self.nulls else None

    def null_models(self, chrom: str) -> Shared[list[NullModel]]:
        return self.nulls[self.left_out(chrom)]


class NullCache:
    """In a task, each cohort's null models for the chromosome in hand, with whatever they have derived."""

    def __init__(self) -> None:
        self._loaded: dict[int, tuple[Shared[list[NullModel]], list[NullModel]]] = {}
        self._rounded: dict[int, RoundedRotation] = {}

    def get(self, cohort: ScanCohort, chrom: str) -> list[NullModel]:
        handle, held = cohort.null_models(chrom), self._loaded.get(id(cohort))
        if held is None or held[0] is not handle:
            held = self._loaded[id(cohort)] = handle, handle.load()
            self._rounded.pop(id(cohort), None)
        return held[1]

    def rounded(self, cohort: ScanCohort, chrom: str) -> RoundedRotation | None:
        """Their rotation in integers, if that is allowed and this processor does it faster."""
        space = self.get(cohort, chrom)[0].contrasts
        if id(cohort) not in self._rounded and space.vectors is not None and space.may_round and IS_FASTER:
            self._rounded[id(cohort)] = RoundedRotation(space.vectors, space.is_triangular)
        return self._rounded.get(id(cohort))


class CohortMarkers:
    """The markers of a block that pass a cohort's frequency filter, ready for any of its null models."""

    def __init__(
        self,
        block: OrientedBlock,
        cohort: ScanCohort,
        null: NullModel,
        wanted: np.ndarray | None = None,
        rounded: RoundedRotation | None = None,
    ) -> None:
        self.block, self.cohort = block, cohort
        self.rows = np.arange(len(block.pos)) if wanted is None else np.flatnonzero(wanted)
        source = block.calls if cohort.classes else block.dosages
        source = source if wanted is None else source[self.rows]
        values = columns_of(source, cohort.clones)
        centres = None
        if cohort.maf > 0:
            basis = cohort.frequency_clones
            means = row_means(values if basis is None else columns_of(source, basis))
            common = np.minimum(means, 2 - means) >= 2 * cohort.maf - 1e-7
            self.rows, values = self.rows[common], values[common]
            centres = None if basis is None else means[common]
        self.terms = [values, heterozygotes(values)] if cohort.classes else [values]
        if cohort.spares_rare_classes:
            self.terms = class_terms(values)
        self.markers = RotatedMarkers.of(null.contrasts, self.terms, centres, rounded)
        self.several: dict[int, tuple[list[np.ndarray], RotatedMarkers]] = {}
        if cohort.classes and not cohort.method.last_term_only:
            for index in np.flatnonzero(np.isin(self.rows, list(block.allele_calls))).tolist():
                classes = class_indicators(block.allele_calls[self.rows[index]][:, cohort.clones])
                terms = [values[index : index + 1], *classes]
                self.several[index] = terms, RotatedMarkers.of(null.contrasts, terms)

    def test(self, null: NullModel, method: Method | None = None) -> Associations:
        method = method or self.cohort.method
        tests = associate(null, self.markers, method)
        for index, (_, markers) in self.several.items():
            of_site = associate(null, markers, method)
            for field in fields(tests):
                getattr(tests, field.name)[index] = getattr(of_site, field.name)[0]
        return tests

    def terms_of(self, index: int) -> np.ndarray:
        """One marker's terms x clones."""
        return np.vstack(
            self.several[index][0] if index in self.several else [term[index] for term in self.terms]
        )

    def labels(self) -> dict[str, Any]:
        """The columns of ``associations`` that no trait changes."""
        labels, called = self.block.labels.take(self.rows), self.markers.called
        return {
            **dict(zip(labels.schema.names, labels.columns, strict=True)),
            "frequency": np.where(called > 0, self.markers.means / 2, np.nan),
            "clones": called,
        }


def columns_of(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return some columns, given in increasing order, without a copy if they are all of them."""
    return values if len(columns) == values.shape[1] else values.take(columns, axis=1)


def result_columns(tests: Associations) -> dict[str, np.ndarray]:
    return {
        **{field.name: getattr(tests, field.name) for field in fields(tests)},
        "p": p_of(tests.minus_log10_p),
    }


def scan_kernel(shared: Shared[list[ScanCohort]]) -> Kernel:
    """The kernel that yields the rows of ``associations``."""

    def kernel(blocks: Iterator[OrientedBlock]) -> Iterator[Rows]:
        cohorts, cache = [cohort.for_scan() for cohort in shared.load()], NullCache()
        left_out = {chrom for cohort in cohorts for chrom in cohort.nulls if chrom is not None}
        may_round = np.array([cohort.may_round for cohort in cohorts])
        may_round &= (
            np.cumsum(may_round * [2 * len(cohort.clones) ** 2 for cohort in cohorts]) <= _ROUNDED_BYTES
        )
        for block in (own for joined in blocks for own in joined.apart(left_out)):
            for cohort, rounds in zip(cohorts, may_round, strict=True):
                nulls = cache.get(cohort, block.chrom)
                rounded = cache.rounded(cohort, block.chrom) if rounds else None
                prepared = CohortMarkers(block, cohort, nulls[0], rounded=rounded)
                if len(prepared.rows):
                    labels = {"chrom": block.block.chrom_column().take(prepared.rows), **prepared.labels()}
                    for analysis, null in zip(cohort.analyses, nulls, strict=True):
                        yield {**analysis._asdict(), **labels, **result_columns(prepared.test(null))}

    return kernel


SUMMARISED = (*Analysis._fields, "chrom", "pos", "minus_log10_p", "diagnostic")
_ROWS_AT_ONCE = 2_000_000


def summarise_scans(batches: Iterator[pa.RecordBatch]) -> dict[Analysis, ScanSummary]:
    """Summarise rows of ``associations`` for each analysis, a few million rows at a time."""
    summaries: dict[Analysis, ScanSummary] = {}
    held: list[pa.RecordBatch] = []

    def flush() -> None:
        rows = pa.Table.from_batches(held).to_pandas(strings_to_categorical=True)
        for key, group in rows.groupby(list(Analysis._fields), observed=True, sort=False):
            summaries[Analysis(*key)] = summaries.get(Analysis(*key), ScanSummary()) + ScanSummary.of(group)
        held.clear()

    for batch in batches:
        held.append(batch.select(list(SUMMARISED)))
        if sum(map(len, held)) >= _ROWS_AT_ONCE:
            flush()
    if held:
        flush()
    return summaries
