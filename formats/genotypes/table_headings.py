"""What the headings of a genotype table name, and which of its rows and columns hold no genotypes."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence

import numpy as np

from ceara.formats.genotypes.table_cells import NUMBER, Coding, dosage, is_call
from ceara.formats.headers import CHROMOSOME, CLONE, MARKER, POSITION, ROW_NAME, ROW_NUMBER, SAMPLE
from ceara.formats.tables import column_key, is_summary_label
from ceara.formats.tables.cells import are_row_numbers, plain_words


def _keys(*headings: str) -> str:
    return " ".join(map(column_key, headings))


_WORDS = {
    "marker": _keys("marker", *MARKER),
    "name": f"""{_keys(*CLONE, *SAMPLE, *ROW_NAME)} lines lineid entry ind indiv individuals individualid subjectid
        dnaassay samplenamelabid nom nome nombre lignee linhagem linea individu individuo echantillon amostra
        muestra""",
    "sample": "sample samples sampleid samplename fullsamplename clone taxa accession germplasmname iid gid",
    "chrom": _keys("chrom", *CHROMOSOME),
    "pos": _keys("pos", *POSITION),
    "ref": "ref refallele",
    "alt": "alt altallele",
    "counted": "counted",
    "allele_a": "allelea",
    "allele_b": "alleleb",
    "strand": "strand",
    "pedigree": "fid sid pat mat sex phenotype",
    "other": """cm major minor allele1 allele2 qual filter info assembly center centre protlsid assaylsid panel
        panellsid qccode prot qc remark remarks comment comments note notes remarque remarques commentaire
        commentaires observacao observacoes observaciones comentarios bemerkung bemerkungen""",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
# No sample is likely to have one of these names. The short ones below could be a sample's.
_RATE = re.compile(
    r"^(maf|mac|aaf|raf|hwe|fis|fst|pct|perc|percent|prop|proportion|taux|taxa|tasa)(?![aeiou])|maf$|freq|frecuen"
    r"|(obs|exp)het|^het(obs|exp|rate|prop|pct)|callrate"
    r"|heteroz[iy]g|heterocig|homoz[iy]g|homocig|onerati|repavg|avgpic|polymorphi|hardyweinberg|pvalue"
)
_COUNT = re.compile(
    r"missing|manquant|faltant|perdido|fehlend|nocall|minorallele|majorallele|^n?called$|^[fnp]miss$|^n(aa|ab|bb|nc)$"
    r"|^(best|bestand)(probeset|recommended)$|^(homhet|hemizygous|conversiontype)$|^(n|num|count)(het|hom|obs|samples)"
)
# One of these words marks a column of a scan's results, of a map or of a marker's quality.
_MEASURE = re.compile(
    r"effects?|eff|beta|lod|log10p?|logl|pval|padj|fdr|bonferroni|wald|lrt|chisq|stat|statistic|pve|rsq|"
    r"rsquared?|score|depth|coverage|gentrain|quality|qc|rate|recomb|recombination|cm|centimorgans?|morgans?|alt|ref"
)
_BESIDE_A_MEASURE = frozenset(
    {"n", "p", "num", "count", "copies", "mean", "pass", "flag", "map", "genetic", "mb"}
)
_SHORT = re.compile(r"(af|ac|an|cr|he|ho|het|hexp|hobs|pic|p|q|n|na|ns|miss|r2|dr2|ar2|depth|fld|homro)")
_SEVERAL_DIGITS = re.compile(r"\d\d$")
_ROW_NUMBER = frozenset(map(column_key, (*ROW_NUMBER, "id")))
_CONTROL = re.compile(r"(ntc|notemplatecontrol|negativecontrol)\d*")
_EMPTY_WELL = re.compile(r"(blank|empty|water|h2o|unused)\d*")
_LARGEST_PLOIDY = 10
_FEW_ROWS = 8
_POLYPLOID = re.compile(r"([ACGTB][/:|]?){3,8}")


def role_of(name: str) -> str | None:
    """What a heading says that its column holds, such as 'chrom' or 'sample'."""
    key = column_key(name)
    return _ROLES.get(key, "other" if key.endswith(("allele", "alleles")) else None)


def names_statistic(name: str) -> bool:
    """Whether a heading is that of a statistic, such as MAF, call rate, total or mean."""
    if len(name) > 60 or _SEVERAL_DIGITS.search(name):
        return False
    key = column_key(name)
    return _names_measure(name) or bool(
        _RATE.search(key) or _COUNT.search(key) or _SHORT.fullmatch(key) or is_summary_label(name)
    )


def _names_measure(name: str) -> bool:
    """A number makes a name, as in the clone CM 523-7."""
    if re.search(r"\d", name.casefold().replace("log10", "")):
        return False
    words = plain_words(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name))
    return any(map(_MEASURE.fullmatch, words))


def holds_calls(cells: Sequence[str], coding: Coding) -> bool:
    """Whether some cells are calls, and the others missing."""
    kinds = {is_call(cell, coding) for cell in set(cells)}
    return True in kinds and False not in kinds


def is_statistic(name: str, cells: Sequence[str], peers: Sequence[Sequence[str]], coding: Coding) -> bool:
    """Whether a row or column named like a statistic is one. ``peers`` are some that hold genotypes.

    A clone may be called Max or Pic, so cells that are plain calls outweigh such a name.
    """
    if not holds_calls(cells, coding):
        return True
    if coding in (Coding.BASES, Coding.AB):
        return False
    key, values = column_key(name), _dosages(cells, coding)
    if _COUNT.search(key):
        return True
    if _RATE.search(key):
        if _has_fractions(values) or re.search(r"\d", key):
            return bool(np.nanmax(values) <= 1) and _has_fractions(values)
        # Whole rates that vary are chance in a few rows, and a sample's calls in more.
        return bool(np.nanmax(values) <= 1) and (len(values) < _FEW_ROWS or np.nanstd(values) == 0)
    if _names_measure(name) and _BESIDE_A_MEASURE.intersection(plain_words(name)):
        return True
    if not peers:
        return _has_fractions(values)
    others = np.array([_dosages(peer, coding) for peer in peers])
    if _has_fractions(values) and (np.nanmax(values) <= 1 or not _has_fractions(others)):
        return True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A marker may have no calls.
        least, most, mean = np.nanmin(others, axis=0), np.nanmax(others, axis=0), np.nanmean(others, axis=0)
        if _has_fractions(values):
            return bool(np.nanmean(np.abs(values - mean)) < 0.15)
        if key in ("na", "miss"):
            return bool((values == np.isnan(others).sum(axis=0)).all())
        middles = (mean, np.nanmedian(others, axis=0), np.nanstd(others, axis=0, ddof=1))
    if key == "cr":
        return bool((values == 1).all())
    bounds = not (values < most).any() or not (values > least).any()
    return is_summary_label(name) and (
        bounds or any(not (abs(values - middle) > 0).any() for middle in middles)
    )


def is_annotation(cells: Sequence[str], peers: Sequence[Sequence[str]], coding: Coding) -> bool:
    """Whether a column under an unknown heading holds words, large numbers, row numbers or rates."""
    filled = [cell for cell in cells if is_call(cell, coding) is not None]
    foreign = sum(not is_call(cell, coding) and not _is_faulty_call(cell, coding) for cell in filled)
    if 2 * foreign > len(filled) or (are_row_numbers(cells) and not holds_calls(cells, coding)):
        return True
    if coding in (Coding.BASES, Coding.AB):
        # One letter a cell, where calls have two, is a column of alleles.
        calls = {cell for peer in peers for cell in peer if is_call(cell, coding)}
        return (
            bool(filled and calls)
            and max(map(len, filled)) == 1
            and min(map(len, calls)) > 1
            and any(call[0] == call[-1] for call in calls)
        )
    if len(filled) < _FEW_ROWS or len(peers) < 3:
        return False
    # Imputed dosages have fractions in every column.
    fractions = sum(bool(re.search(r"[.,]\d*[1-9]", cell)) for cell in filled)
    return 2 * fractions > len(filled) and not _has_fractions(
        np.array([_dosages(peer, coding) for peer in peers])
    )


def is_control(name: str, cells: Sequence[str], coding: Coding) -> bool:
    """Whether a row or column is a well without DNA, or has neither a name nor a call."""
    key = column_key(name)
    if _CONTROL.fullmatch(key):
        return True
    said = not name or _EMPTY_WELL.fullmatch(key) and coding is Coding.BASES
    return bool(said) and not any(is_call(cell, coding) for cell in set(cells))


def may_be_control(name: str) -> bool:
    """Whether ``is_control`` needs to see the cells."""
    key = column_key(name)
    return bool(not name or _CONTROL.fullmatch(key) or _EMPTY_WELL.fullmatch(key))


def numbers_rows(name: str, cells: Sequence[str]) -> bool:
    """Whether a column is headed and filled as row numbers, which in a short table could pass for dosages."""
    return column_key(name) in _ROW_NUMBER and are_row_numbers(cells)


def _is_faulty_call(cell: str, coding: Coding) -> bool:
    """A polyploid's call, or -1, is a sample's faulty call, and is refused where it is read."""
    if coding in (Coding.BASES, Coding.AB):
        return _POLYPLOID.fullmatch(cell) is not None
    return bool(NUMBER.fullmatch(cell)) and abs(float(cell.replace(",", "."))) <= _LARGEST_PLOIDY


def _dosages(cells: Sequence[str], coding: Coding) -> np.ndarray:
    values = {cell: dosage(cell, coding) if is_call(cell, coding) else np.nan for cell in set(cells)}
    return np.array([values[cell] for cell in cells])


def _has_fractions(values: np.ndarray) -> bool:
    return bool((values % 1 > 0).any())
