"""Driving the VCF kernel: its buffers, its rows as records, and its tallies and faults in words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ceara.formats.genotypes import vcf_kernel as vcf
from ceara.formats.genotypes import vcf_rows
from ceara.formats.genotypes.source import INVARIANT, ReadOptions, RecordError, Tally
from ceara.formats.genotypes.vcf_header import is_header_of
from ceara.formats.streams import Chunk, decode_text
from ceara.genome.bits import WINDOW
from ceara.genome.columns import binary_rows, column_of
from ceara.genome.limits import MAX_ALLELES, MAX_IDLE_LINES, MAX_LINE_BYTES, MAX_POSITION
from ceara.genome.packing import packed_width
from ceara.genome.records import assemble_records

_ROW_BYTES = 8 << 20
_NOTES = {
    vcf_rows.NO_ALT: INVARIANT,
    vcf_rows.SPANNING: "`*` and `.` alleles, which get no row",
    vcf_rows.HALF_MISSING: "half-missing calls, read as missing",
    vcf_rows.HAPLOID: "haploid calls, read as homozygous",
    vcf_rows.MASKED: "calls masked by their depth",
    vcf_rows.POOLED_DS: "calls with one DS for several ALT alleles, read from GT",
    vcf_rows.FILTERED: "records whose FILTER is not PASS, which are kept",
}
_WARNINGS = {
    vcf_rows.NO_DEPTH: "records without DP, which the depth bounds cannot mask. Export them with DP.",
    vcf_rows.NO_CALLS: "records with neither GT nor DS, whose calls are all missing. Export them with GT.",
}
_ENDS_HERE = " The file ends inside this line, so it looks truncated."
_AGAIN = "Mend the line, or export the file again."


def parse_chunks(
    chunks: Iterable[Chunk], samples: tuple[str, ...], options: ReadOptions, tally: Tally
) -> Iterator[pa.RecordBatch]:
    """The records in chunks of VCF lines. Header lines are passed over. A fault raises RecordError."""
    work, out = _buffers(len(samples))
    bounds = vcf_rows.Options(
        len(samples),
        options.min_depth or -1,
        (1 << 62) if options.max_depth is None else options.max_depth,
        bool(options.min_depth) or options.max_depth is not None,
        options.ds_counts_ref,
    )
    idle = 0
    runs: list[tuple[int, str]] = []  # The rows in hand: where each chromosome's begin, and its name.
    for chunk in chunks:
        text, at = np.frombuffer(chunk.buffer, np.uint8), 0
        while at < chunk.size:
            out.state[vcf_rows.RUNS :] = 0
            outcome = vcf.parse_lines(text, at, chunk.size, bounds, work, out)
            _count(out.state, tally)
            runs += [
                (row, decode_text(chunk.buffer[start:stop]))
                for row, start, stop in out.runs[: out.state[vcf_rows.RUNS]].tolist()
            ]
            idle += int(out.state[vcf_rows.IDLE])
            start = int(out.state[vcf_rows.LINE_START])
            end = chunk.buffer.index(b"\n", start)
            at = chunk.size if outcome == vcf.DONE else start
            if outcome > vcf.FULL or (outcome == vcf.FULL and not runs):
                line = decode_text(chunk.buffer[start:end])
                if not is_header_of(line, samples):
                    cut = chunk.newline_added and end + 1 == chunk.size
                    problem = _fault(outcome, line, samples, out.state) + _ENDS_HERE * cut
                    raise RecordError(problem, tally.lines + 1)
                at, idle, tally.lines = end + 1, idle + 1000, tally.lines + 1  # It is slow, so few may pass.
            elif outcome == vcf.DONE and chunk.newline_added and out.state[vcf_rows.RECORDS]:
                _check_last_line(decode_text(chunk.buffer[start:end]), len(samples), tally)
            if idle > MAX_IDLE_LINES:
                problem = f"more blank and header lines than the limit of {MAX_IDLE_LINES:,}. Remove them."
                raise RecordError(problem, tally.lines)
            if outcome == vcf.FULL and runs:
                yield _records(runs, out, len(samples))
                runs, out.state[:] = [], 0
    if runs:
        yield _records(runs, out, len(samples))


def _buffers(samples: int) -> tuple[vcf_rows.Scratch, vcf_rows.Rows]:
    """Memory that is never touched costs nothing, so each buffer has room for its worst case."""
    rows, windows = _ROW_BYTES // (2 * samples + 32) + MAX_ALLELES, -(-samples // WINDOW)
    work = vcf_rows.Scratch(
        np.zeros(9, np.int64),
        np.zeros(9, np.int64),
        np.zeros(samples, np.int16),
        np.zeros(samples, np.int16),
        np.zeros(samples, np.uint8),
        np.zeros(WINDOW * windows, np.uint8),
        np.zeros((windows, 4), np.int64),
        np.zeros(samples, np.int64),
        np.zeros(samples, np.int64),
    )
    return work, vcf_rows.Rows(
        state=np.zeros(vcf_rows.STATE_SIZE, np.int64),
        runs=np.empty((rows, 3), np.int64),
        pos=np.empty(rows, np.int64),
        texts=np.empty((3, MAX_LINE_BYTES), np.uint8),
        text_at=np.zeros((3, rows + 1), np.int32),
        counts=np.empty((rows, 3), np.int32),
        measures=np.empty((3, rows), np.float32),
        calls=np.empty(8 * (rows * windows + 1), np.uint8),
        phase=np.empty(8 * (rows * windows + 1), np.uint8),
        phase_at=np.zeros(rows + 1, np.int32),
        dosages=np.empty(rows * samples, np.uint16),
        dosage_at=np.zeros(rows + 1, np.int32),
    )


def _count(state: np.ndarray, tally: Tally) -> None:
    tally.lines += int(state[vcf_rows.LINES])
    tally.records += int(state[vcf_rows.RECORDS])
    tally.ds_like_gt += int(state[vcf_rows.LIKE_GT])
    tally.ds_unlike_gt += int(state[vcf_rows.UNLIKE_GT])
    for counter, texts in ((tally.notes, _NOTES), (tally.warnings, _WARNINGS)):
        counter.update({text: int(state[place]) for place, text in texts.items() if state[place]})


def _records(runs: list[tuple[int, str]], out: vcf_rows.Rows, samples: int) -> pa.RecordBatch:
    count, (first_rows, names) = int(out.state[vcf_rows.ROWS]), zip(*runs, strict=True)

    def column(kind: pa.DataType, data: np.ndarray, offsets: np.ndarray, nulls: bool = True) -> pa.Array:
        return column_of(
            kind, data.view(np.uint8)[: offsets[count]].copy(), offsets[: count + 1].copy(), nulls=nulls
        )

    if len(set(names)) == 1:
        chrom = pa.repeat(names[0], count)
    else:
        chrom = pa.array(names).take(np.repeat(np.arange(len(runs)), np.diff(first_rows, append=count)))
    marker = column(pa.string(), out.texts[vcf_rows.MARKER], out.text_at[vcf_rows.MARKER])
    if out.state[vcf_rows.NON_ASCII]:
        marker = pa.array(
            [raw and decode_text(raw) for raw in marker.view(pa.binary()).to_pylist()], pa.string()
        )
    return assemble_records(
        chrom,
        out.pos[:count].copy(),
        column(pa.string(), out.texts[vcf_rows.REF], out.text_at[vcf_rows.REF], nulls=False),
        column(pa.string(), out.texts[vcf_rows.ALT], out.text_at[vcf_rows.ALT], nulls=False),
        marker,
        out.counts[:count].copy(),
        list(out.measures[:, :count].copy()),
        binary_rows(out.calls[: count * packed_width(samples)].reshape(count, -1).copy()),
        column(pa.binary(), out.phase, out.phase_at),
        column(pa.binary(), out.dosages, out.dosage_at),
    )


def _check_last_line(line: str, samples: int, tally: Tally) -> None:
    """Editors drop the last newline, and so does a copy that was cut. Refuse a last cell that looks cut."""
    fields = line.split("\t")
    if len(fields) == 9 + samples and not line.endswith("\r"):
        keys, last = fields[8].split(":"), fields[-1].split(":")
        ends_in_gt = keys[-1] == "GT" and len(last) == len(keys)
        if len(last) < len(keys) or not last[-1] or (ends_in_gt and len(last[-1]) < 3):
            problem = (
                f"the file is truncated inside the record at {fields[0][:40]}:{fields[1]}. Copy it again."
            )
            raise RecordError(problem, tally.lines)
    tally.warnings["a last line without a newline. Check that the file was copied whole."] += 1


def _fault(kind: int, line: str, samples: tuple[str, ...], state: np.ndarray) -> str:
    """What is wrong with a line, where, and the mend."""
    if is_header_of(line, samples) is False:
        return "a second #CHROM line names other samples. Keep each set of samples in a file of its own."
    fields = [text.strip() for text in line.rstrip().split("\t")]
    fields += [""] * (9 + len(samples) - len(fields))
    site = f"{fields[0][:40]}:{fields[1][:20]}"
    sample, value = samples[state[vcf_rows.FAULT_SAMPLE]], state[vcf_rows.FAULT_VALUE]
    cell = f"'{fields[9 + state[vcf_rows.FAULT_SAMPLE]][:60]}' in sample {sample} at {site}"
    alts = 0 if fields[4] in ("", ".") else fields[4].count(",") + 1
    alleles = {0: "no ALT allele", 1: "only one ALT allele"}.get(alts, f"only {alts} ALT alleles")
    found = len(line.rstrip().split("\t"))
    return {
        vcf.FULL: f"the alleles at {site} are longer than the limit of {MAX_LINE_BYTES >> 20} MB. Remove the record.",
        vcf.COLUMNS: f"the record at {site} has {found:,} columns, but the header has {9 + len(samples):,}. "
        + (
            "The file may be truncated. Copy it again, or mend the line."
            if found < 9 + len(samples)
            else _AGAIN
        ),
        vcf.BAD_CHROM: f"'{fields[0][:40]}' is no chromosome name. Mend it, or start a comment with ##.",
        vcf.BAD_POS: f"POS '{fields[1][:20]}' on {fields[0][:40]} is no whole number from 0 to {MAX_POSITION:,}, or "
        "a spreadsheet has rounded it. Export the file again, with positions written in full.",
        vcf.BAD_ALLELE: f"REF '{fields[3][:30]}' or ALT '{fields[4][:30]}' at {site} is no allele. {_AGAIN}",
        vcf.ALLELES: f"{alts:,} ALT alleles at {site}, above the limit of {MAX_ALLELES}. Remove the record.",
        vcf.BAD_GT: f"the genotype {cell} is not like 0/1, 1|0 or ./. {_AGAIN}",
        vcf.PLOIDY: f"ploidy {value} in sample {sample} at {site}. Ceara reads diploid and haploid calls: "
        "call the sample as a diploid, or remove it.",
        vcf.INDEX: f"allele index {value} at {site} (sample {sample}), where there is {alleles}. {_AGAIN}",
        vcf.BAD_DS: f"the DS of {cell} is no number from 0 to 2. {_AGAIN}",
        vcf.DS_COUNT: f"the DS of {cell} needs one value for each ALT allele ({alts}), with a decimal point. {_AGAIN}",
        vcf.BAD_DP: f"the DP of {cell} is no number. {_AGAIN}",
    }[kind]
