"""Glow's table schema: one row a variant, with a struct for each genotype.

Rows are read by writing them as VCF lines for the VCF kernel, so that both get the same rules and checks.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ceara.formats.genotypes.source import GenotypeSource, Header, ReadOptions, RecordError, Tally
from ceara.formats.streams import PADDING, Chunk, Split
from ceara.genome.block import Block
from ceara.genome.columns import buffers_of
from ceara.genome.errors import InputError

NEEDED = ("contigName", "start", "referenceAllele", "alternateAlleles", "genotypes")
OPTIONAL = ("names", "filters", "INFO_AR2", "INFO_DR2")
_CELLS_AT_ONCE = 1 << 20
_GENOTYPE = pa.struct(
    [
        ("sampleId", pa.string()),
        ("phased", pa.bool_()),
        ("calls", pa.list_(pa.int32())),
        ("DS", pa.list_(pa.float64())),
    ]
)
GLOW_SCHEMA = pa.schema(
    [
        ("contigName", pa.string()),
        ("start", pa.int64()),
        ("end", pa.int64()),
        ("names", pa.list_(pa.string())),
        ("referenceAllele", pa.string()),
        ("alternateAlleles", pa.list_(pa.string())),
        ("qual", pa.float64()),
        ("filters", pa.list_(pa.string())),
        ("splitFromMultiAllelic", pa.bool_()),
        ("genotypes", pa.list_(_GENOTYPE)),
        ("values", pa.list_(pa.float64())),
    ]
)


class GlowSource(GenotypeSource):
    """A Delta table, a table or view of the session, or a BGEN file. Spark reads it, and hands over its rows."""

    format_name = "Glow"
    unit = "row"

    def __init__(self, path: str, samples: Sequence[str | None]) -> None:
        super().__init__(path)
        if not samples or not all(samples):
            raise InputError(
                f"{path} has no rows, or its genotypes have no sampleId. Read it with includeSampleIds."
            )
        self._samples = tuple(map(str, samples))

    def header(self) -> Header:
        return Header(self._samples)

    def read(self, split: Split, options: ReadOptions, tally: Tally) -> Iterator[pa.RecordBatch]:
        raise InputError(
            f"{self.path} can be read only through Spark. Name it in genotypes, and run the study."
        )

    def convert(
        self, rows: Iterable[pa.RecordBatch], options: ReadOptions, tally: Tally
    ) -> Iterator[pa.RecordBatch]:
        """Records from rows in Glow's schema."""
        from ceara.formats.genotypes.vcf_records import parse_chunks

        step = max(1, _CELLS_AT_ONCE // len(self._samples))
        pieces = (batch.slice(start, step) for batch in rows for start in range(0, len(batch), step))
        return parse_chunks(
            (_as_vcf(piece, self._samples, tally) for piece in pieces), self._samples, options, tally
        )


def _text(values: pa.Array, separator: str = ",") -> pa.Array:
    """Values, or lists of them, as VCF writes them: a dot for none."""
    if pa.types.is_list(values.type):
        items = values.values.cast(pa.string()).fill_null(".")
        if pa.types.is_integer(values.type.value_type):
            items = pc.if_else(pc.equal(items, "-1"), ".", items)
        joined = pc.binary_join(pa.ListArray.from_arrays(values.offsets, items), separator)
        values = pc.if_else(values.is_valid(), joined, None)
    text = values.cast(pa.string()).fill_null(".")
    return pc.if_else(pc.equal(text, ""), ".", text)


def _as_vcf(rows: pa.RecordBatch, samples: tuple[str, ...], tally: Tally) -> Chunk:
    genotypes = rows["genotypes"].flatten()
    fields = dict(zip((field.name for field in genotypes.type), genotypes.flatten(), strict=True))
    _require_samples(rows, fields["sampleId"], samples, tally)
    parts = {}
    if "calls" in fields:
        phased = fields["phased"].fill_null(False) if "phased" in fields else False
        parts["GT"] = pc.if_else(phased, _text(fields["calls"], "|"), _text(fields["calls"], "/"))
    if "DS" in fields:
        parts["DS"] = _text(fields["DS"])
    elif "posteriorProbabilities" in fields and ("ploidy" in fields or "calls" not in fields):
        parts["DS"] = _text(_bgen_dosages(rows, fields, len(samples), tally))
    keys = ":".join(parts) or "."
    if "depth" in fields:
        # A row whose record had no DP must not be masked for lack of depth, so its key is one that is not read.
        measured = (
            fields["depth"].is_valid().to_numpy(zero_copy_only=False).reshape(len(rows), -1).any(axis=1)
        )
        keys = pc.if_else(pa.array(measured), ":".join([*parts, "DP"]), ":".join([*parts, "XX"]))
        parts["DP"] = _text(fields["depth"])
    cells = pc.binary_join_element_wise(*parts.values(), ":") if parts else pa.repeat(".", len(genotypes))
    starts = pa.array(np.arange(len(rows) + 1, dtype=np.int32) * len(samples))
    names, info = rows.schema.names, pa.repeat("", len(rows))
    for key in (key for key in ("AR2", "DR2") if f"INFO_{key}" in names):
        info = pc.binary_join_element_wise(info, f"{key}=", _text(rows[f"INFO_{key}"]), ";", "")
    ids = rows["names"].to_pylist() if "names" in names else [None] * len(rows)
    site = [
        _text(rows["contigName"]),
        _text(pc.add(rows["start"], 1)),
        pa.array([";".join(filter(None, own or ())) or "." for own in ids]),
        _text(rows["referenceAllele"]),
        _text(rows["alternateAlleles"]),
        ".",
        _text(rows["filters"], ";") if "filters" in names else ".",
        info,
    ]
    site = [
        text if isinstance(text, str) else pc.replace_substring_regex(text, r"[\t\r\n]", " ") for text in site
    ]
    calls = pc.binary_join(pa.ListArray.from_arrays(starts, cells), "\t")
    lines = pc.binary_join_element_wise(*site, keys, pc.binary_join_element_wise(calls, "", "\n"), "\t")
    data, offsets = buffers_of(lines)
    return Chunk(
        bytearray(data[offsets[0] : offsets[-1]].tobytes() + bytes(PADDING)), int(offsets[-1] - offsets[0])
    )


def _fault(rows: pa.RecordBatch, row: int, problem: str, tally: Tally) -> RecordError:
    site = f"{rows['contigName'][row].as_py()}:{(rows['start'][row].as_py() or 0) + 1}"
    return RecordError(f"the variant at {site} {problem}", tally.lines + row + 1)


def _require_samples(rows: pa.RecordBatch, found: pa.Array, samples: tuple[str, ...], tally: Tally) -> None:
    wrong = pc.list_value_length(rows["genotypes"]).fill_null(0).to_numpy() != len(samples)
    if not wrong.any():
        expected = pa.array(samples).take(np.tile(np.arange(len(samples)), len(rows)))
        differs = pc.not_equal(found, expected).fill_null(True).to_numpy(zero_copy_only=False)
        wrong = differs.reshape(len(rows), -1).any(axis=1)
    if wrong.any():
        problem = "has other samples than the first row, or has them in another order. Sort them alike."
        raise _fault(rows, int(wrong.argmax()), problem, tally)


def _bgen_dosages(rows: pa.RecordBatch, fields: dict[str, pa.Array], samples: int, tally: Tally) -> pa.Array:
    """P(0), P(1), P(2) for each genotype; or, in phased BGEN, P(REF), P(ALT) for each haplotype."""
    probabilities = fields["posteriorProbabilities"]
    counts = pc.list_value_length(probabilities).fill_null(0).to_numpy()
    starts = probabilities.offsets.to_numpy()[:-1]
    several = pc.list_value_length(rows["alternateAlleles"]).fill_null(0).to_numpy().repeat(samples) > 1
    if (odd := (counts > 0) & (several | (counts > 4))).any():
        problem = (
            "has probabilities for more than two alleles or copies. Split it into biallelic diploid variants."
        )
        raise _fault(rows, int(odd.argmax()) // samples, problem, tally)
    values = np.append(probabilities.values.to_numpy(zero_copy_only=False), [np.nan] * 4)
    second, third, fourth = (values[starts + offset] for offset in (1, 2, 3))
    dosages = np.select(
        [counts == 2, counts == 3, counts == 4], [second, second + 2 * third, second + fourth], np.nan
    )
    return pa.array(np.where(values[starts] >= 0, dosages, np.nan).round(4), from_pandas=True)


def glow_rows(block: Block, samples: pa.Array) -> pa.RecordBatch:
    """A block in Glow's schema, one row for each ALT allele.

    ``values`` is the array that ``glow.gwas`` tests: the ALT dosages, a missing one taken as the mean.
    """
    calls, first, dosages = block.calls().ravel(), block.phase().ravel(), block.dosages(np.float64)
    phased = (first >= 0) & np.repeat(
        ((calls == 1) & (first >= 0)).reshape(len(block), -1).any(axis=1), len(samples)
    )
    one = np.where(first >= 0, first, np.minimum(calls, 0))
    alleles = np.stack([one, np.where(calls < 0, -1, calls - one)], axis=1).astype(np.int32)
    missing = np.isnan(dosages)
    means = np.nansum(dosages, axis=1, keepdims=True) / np.maximum((~missing).sum(axis=1, keepdims=True), 1)
    genotypes = pa.StructArray.from_arrays(
        [
            samples.take(np.tile(np.arange(len(samples)), len(block))),
            pa.array(phased),
            _lists(pa.array(alleles.ravel()), 2),
            _lists(pa.array(dosages.ravel()), 1, missing.ravel()),
        ],
        fields=list(_GENOTYPE),
    )
    split = np.zeros(len(block), bool)
    for rows in block.site_groups():
        split[rows] = True
    columns = [
        pa.repeat(block.chrom, len(block)),
        block.pos - 1,
        block.pos - 1 + np.maximum(pc.binary_length(block.sites["ref"]).to_numpy(), 1),
        _lists(pa.array(block.marker, pa.string()), 1),
        block.sites["ref"],
        _lists(block.sites["alt"], 1),
        pa.nulls(len(block), pa.float64()),
        pa.nulls(len(block), pa.list_(pa.string())),
        split,
        _lists(genotypes, len(samples)),
        _lists(pa.array(np.where(missing, means, dosages).ravel()), len(samples)),
    ]
    return pa.RecordBatch.from_arrays(columns, schema=GLOW_SCHEMA)


def _lists(values: pa.Array, length: int, null: np.ndarray | None = None) -> pa.Array:
    if null is not None and null.any():
        offsets = np.concatenate([[0], np.cumsum(~null * length)]).astype(np.int32)
        return pa.ListArray.from_arrays(
            offsets, values.filter(pa.array(~null.repeat(length))), mask=pa.array(null)
        )
    return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, length, dtype=np.int32), values)
