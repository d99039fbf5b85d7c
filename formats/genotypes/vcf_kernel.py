"""The VCF kernel: whole lines of text to packed rows, with every field that is used checked on the way."""

from __future__ import annotations

import numpy as np

from ceara.formats.genotypes import vcf_fields as field
from ceara.formats.genotypes.vcf_fields import (
    BAR,
    COLON,
    COMMA,
    DOT,
    HASH,
    MALFORMED,
    MISSING,
    NEWLINE,
    RETURN,
    SLASH,
    SPACE,
    STAR,
    TAB,
    ZERO,
    kernel,
    small_kernel,
)
from ceara.formats.genotypes.vcf_rows import (
    ALT,
    ALT_FIRST,
    ALT_FIRST_PLANE,
    DEPTH_SUM,
    FAULT_SAMPLE,
    FAULT_VALUE,
    FILTERED,
    HALF_MISSING,
    HAPLOID,
    HIGH_PLANE,
    IDLE,
    IS_HAPLOID,
    IS_MASKED,
    IS_PHASED,
    LIKE_GT,
    LINE_END,
    LINE_START,
    LINES,
    LOW_PLANE,
    MARKER,
    MASKED,
    NO_ALT,
    NO_CALLS,
    NO_DEPTH,
    POOLED_DS,
    RECORDS,
    REF,
    ROWS,
    SPANNING,
    UNLIKE_GT,
    UNPHASED,
    UNPHASED_PLANE,
    Options,
    Rows,
    Scratch,
    split_codes,
    store_calls,
    store_site,
)
from ceara.genome.bits import WINDOW, load_32, lowest_bit, matching_bytes, matching_words, popcount
from ceara.genome.limits import MAX_ALLELES
from ceara.genome.packing import DOSAGE_UNITS, MISSING_CALL, MISSING_DOSAGE

# How a line ended. Anything above FULL is a fault.
(
    DONE,
    FULL,
    COLUMNS,
    BAD_CHROM,
    BAD_POS,
    BAD_ALLELE,
    ALLELES,
    BAD_GT,
    PLOIDY,
    INDEX,
    BAD_DS,
    DS_COUNT,
    BAD_DP,
) = range(13)


@kernel
def parse_lines(text: np.ndarray, at: int, stop: int, options: Options, work: Scratch, out: Rows) -> int:
    """Parse until ``stop``, a full output or a fault. ``state[LINE_START]`` is then the line in question."""
    state = out.state
    while at < stop:
        state[LINE_START] = at
        outcome = _parse_line(text, at, stop, options, work, out)
        if outcome != DONE:
            return outcome
        state[LINES] += 1
        at = state[LINE_END] + 1
    return DONE


@small_kernel
def _parse_line(text: np.ndarray, at: int, stop: int, options: Options, work: Scratch, out: Rows) -> int:
    state, starts, stops = out.state, work.starts, work.stops
    at = _split_fields(text, at, starts, stops)
    if at == MALFORMED:
        return _idle_line(text, stop, state)
    if starts[0] == stops[0] or text[starts[0]] == HASH:
        return DONE if _idle_line(text, stop, state) == DONE else BAD_CHROM
    pos = field.position(text, starts[1], stops[1])
    if pos == MALFORMED:
        return BAD_POS
    alleles = _count_alleles(text, work)
    if alleles == MALFORMED or alleles > MAX_ALLELES:
        return BAD_ALLELE if alleles == MALFORMED else ALLELES
    rows = max(alleles, 1)  # A record without ALT is stored too: another batch may give it one.
    room = rows * (stops[4] - starts[2] + 1)
    row = state[ROWS]
    used = max(out.text_at[REF, row], out.text_at[ALT, row], out.text_at[MARKER, row])
    if row + rows > len(out.pos) or used + room > out.texts.shape[1]:
        return FULL

    gt, ds, dp = 0, MISSING, MISSING
    bare = stops[8] - starts[8] == 2 and load_32(text, starts[8]) & 0xFFFF == 0x5447
    if not bare:
        gt, ds, dp = field.format_indexes(text, starts[8], stops[8])
    if (options.ds_counts_ref and alleles > 1) or (alleles == 0 and gt >= 0):
        ds = MISSING
    coded = bare and rows == 1 and _bare_calls(text, at, stop, options.samples, work.planes, state)
    outcome = DONE if coded else _cells(text, at, gt, ds, dp, alleles, options, work, state)
    if outcome != DONE:
        return outcome

    alt_start = starts[4]
    for allele in range(1, rows + 1):
        alt_stop = field.find(text, alt_start, stops[4], COMMA)
        stored = alt_stop - alt_start > 1 or text[alt_start] not in (STAR, DOT)
        if not coded:
            _code_allele(allele, options.samples, work)
        out.dosage_at[state[ROWS] + 1] = out.dosage_at[state[ROWS]]
        outcome = _dosages(text, gt >= 0, allele, rows, options, work, out) if ds >= 0 else DONE
        if outcome != DONE:
            return outcome
        if not coded:
            split_codes(work)
        state[SPANNING] += alleles > 0 and not stored
        if alleles == 0:
            out.dosage_at[state[ROWS] + 1] = out.dosage_at[state[ROWS]]
            stored = _keep_reference_calls(options.samples, work.planes)
        if stored:
            store_site(text, pos, alt_start, alt_stop, work, out)
            row = state[ROWS]
            out.measures[0, row] = state[DEPTH_SUM] / options.samples if dp >= 0 else np.nan
            out.measures[1, row] = out.measures[2, row] = np.nan
            if stops[7] - starts[7] > 3:
                out.measures[1, row], out.measures[2, row] = field.imputation_quality(
                    text, starts[7], stops[7], allele - 1
                )
            store_calls(options.samples, work.planes, out)
            state[ROWS] += 1
        alt_start = alt_stop + 1
    state[RECORDS] += 1
    state[NO_ALT] += alleles == 0
    state[NO_CALLS] += gt < 0 and ds < 0
    state[NO_DEPTH] += options.masks and dp < 0
    state[FILTERED] += not (stops[6] - starts[6] < 2 or load_32(text, starts[6]) == 0x53534150)
    return DONE


@small_kernel
def _split_fields(text: np.ndarray, at: int, starts: np.ndarray, stops: np.ndarray) -> int:
    """Find the nine fields before the samples. Returns where the samples start, or MALFORMED without them."""
    tabs = matching_bytes(text, at, TAB, 0xFF) | matching_bytes(text, at + WINDOW, TAB, 0xFF) << WINDOW
    # Line ends, blanks and quotes are all among the bytes from 0 to 15 and from 32 to 35.
    odd = matching_bytes(text, at, 0, 0xF0) | matching_bytes(text, at + WINDOW, 0, 0xF0) << WINDOW
    odd |= matching_bytes(text, at, SPACE, 0xFC) | matching_bytes(text, at + WINDOW, SPACE, 0xFC) << WINDOW
    odd &= ~tabs
    end = at - 1
    if popcount(tabs & (odd - 1) & ~odd) >= 9:  # The tabs before the first such byte.
        for index in range(9):
            starts[index] = end + 1
            end = stops[index] = at + lowest_bit(tabs)
            tabs &= tabs - 1
        return end + 1
    for index in range(9):
        end = field.field_end(text, at)
        starts[index], stops[index] = field.trimmed(text, at, end)
        if text[end] == NEWLINE:
            return MALFORMED
        at = end + 1
    return at


@kernel
def _idle_line(text: np.ndarray, stop: int, state: np.ndarray) -> int:
    """Pass over a blank line or a ## line. Any other line that comes here lacks columns."""
    at = state[LINE_START]
    end = state[LINE_END] = field.find(text, at, stop, NEWLINE)
    while at < end and (text[at] == TAB or field.is_blank(text[at])):
        at += 1
    if at == end or (text[at] == HASH and text[at + 1] == HASH):
        state[IDLE] += 1
        return DONE
    return COLUMNS


@small_kernel
def _count_alleles(text: np.ndarray, work: Scratch) -> int:
    """The number of ALT alleles, or MALFORMED if REF or one of them is empty or no allele."""
    valid = work.stops[3] > work.starts[3]
    for at in range(work.starts[3], work.stops[3]):
        valid &= (
            (np.uint8((text[at] | 0x20) - ord("a")) < 26)
            | (text[at] == field.MINUS)
            | (text[at] == field.PLUS)
        )
    start, stop = work.starts[4], work.stops[4]
    if start == stop or (stop - start == 1 and text[start] == DOT):
        return 0 if valid else MALFORMED
    alleles = 1
    for at in range(start, stop):
        valid &= (text[at] > SPACE) & (text[at] < 0x7F)
        if text[at] == COMMA:
            alleles += 1
            valid &= at > start and at + 1 < stop and text[at + 1] != COMMA
    return alleles if valid else MALFORMED


@small_kernel
def _bare_calls(
    text: np.ndarray, at: int, stop: int, samples: int, planes: np.ndarray, state: np.ndarray
) -> bool:
    """The common line of nothing but 0/1-style calls, four bytes each, a window of samples at a time.

    Returns False for any other line, which then takes the general path.
    """
    end = at + 4 * samples - 1
    if end >= stop or not (text[end] == NEWLINE or (text[end] == RETURN and text[end + 1] == NEWLINE)):
        return False
    odd = 0
    for window in range(len(planes)):
        start, left = at + 4 * WINDOW * window, samples - WINDOW * window
        inside, followed = (1 << min(left, WINDOW)) - 1, (1 << min(left - 1, WINDOW)) - 1
        slashed = matching_words(text, start, 0x302F30, 0xFEFFFE)  # 0/0, but for the alleles' lowest bits.
        missing, barred = matching_words(text, start, 0x2E2F2E, 0xFFFFFF), 0
        if inside & ~(slashed | missing):
            barred = matching_words(text, start, 0x307C30, 0xFEFFFE)
            missing |= matching_words(text, start, 0x2E7C2E, 0xFFFFFF)
        odd |= inside & ~(slashed | barred | missing)
        odd |= followed & ~matching_words(text, start, TAB << 24, 0xFF << 24)
        first = matching_words(text, start, 1, 1) & inside  # A dot's lowest bit is 0.
        second = matching_words(text, start, 1 << 16, 1 << 16) & inside
        planes[window, LOW_PLANE] = first ^ second | missing & inside
        planes[window, HIGH_PLANE] = first & second | missing & inside
        planes[window, ALT_FIRST_PLANE] = first & ~second & barred
        planes[window, UNPHASED_PLANE] = (first ^ second) & slashed
    state[LINE_END] = end + (text[end] == RETURN)
    return odd == 0


@kernel
def _cells(
    text: np.ndarray,
    at: int,
    gt: int,
    ds: int,
    dp: int,
    alleles: int,
    options: Options,
    work: Scratch,
    state: np.ndarray,
) -> int:
    """Any line's samples: their two alleles, their flags and where their DS is."""
    end, depth_sum, masked = at - 1, 0, 0
    for sample in range(options.samples):
        if text[end] == NEWLINE:
            return COLUMNS
        at = end + 1
        end = field.field_end(text, at)
        first = second = MISSING
        flags = 0
        if gt >= 0:
            start = field.subfield(text, at, end, gt)
            word = np.int64(load_32(text, start))
            first, mark, second, after = (
                (word & 0xFF) - ZERO,  # type: ignore[assignment]  # numba's int is int64.
                (word >> 8) & 0xFF,
                ((word >> 16) & 0xFF) - ZERO,  # type: ignore[assignment]
                word >> 24,
            )
            flags = IS_PHASED * (mark == BAR)
            shaped = ((mark == SLASH) | (mark == BAR)) & ((after == COLON) | (after == TAB))
            dots = (first == DOT - ZERO) & (second == DOT - ZERO)
            if shaped & (dots | ((np.uint8(first) < 10) & (np.uint8(second) < 10))):
                first, second = max(first, MISSING), max(second, MISSING)
                highest = max(first, second)
            else:
                ploidy, first, second, phased = field.genotype(text, start, end)
                if ploidy == MALFORMED or ploidy > 2:
                    return _fault(BAD_GT if ploidy == MALFORMED else PLOIDY, sample, ploidy, state)
                flags = IS_PHASED * phased + IS_HAPLOID * (ploidy == 1)
                state[HAPLOID] += ploidy == 1
                highest = max(first, second)
                if min(first, second) < 0 <= highest:
                    state[HALF_MISSING] += 1
                    first = second = MISSING
            if highest > alleles:
                if alleles > 0:
                    return _fault(INDEX, sample, highest, state)
                first = second = MISSING
        if dp >= 0:
            depth = field.depth(text, field.subfield(text, at, end, dp), end)
            if depth == MALFORMED:
                return _fault(BAD_DP, sample, 0, state)
            depth_sum += max(depth, 0)
            if options.masks and not options.min_depth <= depth <= options.max_depth:
                masked += first >= 0
                first, second, flags = MISSING, MISSING, IS_MASKED
        if ds >= 0:
            start = work.ds_start[sample] = field.subfield(text, at, end, ds)
            work.ds_stop[sample] = field.find(text, start, end, COLON)
        work.first[sample], work.second[sample], work.flags[sample] = first, second, flags
    while text[end] != NEWLINE:  # Breedbase ends its lines with a tab.
        if not (text[end] == TAB or field.is_blank(text[end])):
            return COLUMNS
        end += 1
    state[LINE_END], state[DEPTH_SUM] = end, depth_sum
    state[MASKED] += masked
    return DONE


@small_kernel
def _fault(kind: int, sample: int, value: int, state: np.ndarray) -> int:
    state[FAULT_SAMPLE], state[FAULT_VALUE] = sample, value
    return kind


@kernel
def _code_allele(allele: int, samples: int, work: Scratch) -> None:
    first, second, flags, codes = work.first, work.second, work.flags, work.codes
    wanted = np.int16(allele)
    for sample in range(samples):
        one, two = np.uint8(first[sample] == wanted), np.uint8(second[sample] == wanted)
        phase = np.uint8(one * ALT_FIRST) if flags[sample] & IS_PHASED else np.uint8(UNPHASED)
        code = np.uint8((one + two) | (phase if one != two else np.uint8(0)))
        codes[sample] = np.uint8(MISSING_CALL) if first[sample] < 0 else code


@kernel
def _keep_reference_calls(samples: int, planes: np.ndarray) -> bool:
    """Without an ALT allele, any call but 0/0 is missing. Returns whether a call is left."""
    missing = 0
    for window in range(len(planes)):
        others = planes[window, LOW_PLANE] | planes[window, HIGH_PLANE]
        planes[window, LOW_PLANE] = planes[window, HIGH_PLANE] = others
        planes[window, ALT_FIRST_PLANE] = planes[window, UNPHASED_PLANE] = 0
        missing += popcount(others)
    return missing < samples


@kernel
def _dosages(
    text: np.ndarray, has_gt: bool, allele: int, alleles: int, options: Options, work: Scratch, out: Rows
) -> int:
    """Take each sample's next DS value. The row's dosages are kept only if one differs from its call."""
    state, row = out.state, out.state[ROWS]
    place, differs, like, unlike = out.dosage_at[row] // 2, False, 0, 0
    for sample in range(options.samples):
        start, stop = work.ds_start[sample], work.ds_stop[sample]
        end = stop if alleles == 1 else field.find(text, start, stop, COMMA)
        value = MISSING if start == stop else field.dosage(text, start, end)
        work.ds_start[sample] = min(end + 1, stop)
        if value == MALFORMED:
            return _fault(DS_COUNT if field.find(text, start, end, COMMA) < end else BAD_DS, sample, 0, state)
        if alleles > 1 and (end == stop) != (allele == alleles) and (value != MISSING or end < stop):
            if allele > 1 or not has_gt:
                return _fault(DS_COUNT, sample, 0, state)
            value = MISSING  # One value for all the ALT alleles together.
            state[POOLED_DS] += 1
        flags, call = work.flags[sample], work.codes[sample] & 3
        if value != MISSING and not flags & IS_MASKED:
            if flags & IS_HAPLOID and value <= DOSAGE_UNITS:
                value *= 2
            if options.ds_counts_ref:
                value = 2 * DOSAGE_UNITS - value
            if not has_gt:
                call = (value + DOSAGE_UNITS // 2) // DOSAGE_UNITS
                work.codes[sample] = call | UNPHASED * (call == 1)
            elif alleles == 1:
                gap = abs(value - call * DOSAGE_UNITS)
                like += (call & 1 == 0) & (2 * gap < DOSAGE_UNITS)
                unlike += (call & 1 == 0) & (2 * gap > 3 * DOSAGE_UNITS)
            differs |= value != call * DOSAGE_UNITS
        else:
            value = MISSING_DOSAGE if call == MISSING_CALL else call * DOSAGE_UNITS
        out.dosages[place + sample] = value
    out.dosage_at[row + 1] = out.dosage_at[row] + 2 * options.samples * differs
    state[LIKE_GT] += like
    state[UNLIKE_GT] += unlike
    return DONE
