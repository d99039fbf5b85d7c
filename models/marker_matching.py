"""Placing diagnostic markers on a target panel's variants, with the donor allele oriented."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ceara.genome.batch_rows import BASES, base_codes
from ceara.genome.block import Block
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.places import equal_pairs, places_at
from ceara.genome.records import NO_ALT, NOTHING_COUNTED

_FLIPPED_SHARE = 0.01
_COMPLEMENTS = {"A": "T", "C": "G", "G": "C", "T": "A"}
_PLACE = ["chrom", "pos"]
_RESULT = ["chrom", "pos", "ref", "alt", "kind", "donor_allele", "donor_is_alt", "donor_frequency"]


def match_listed(listed: pd.DataFrame, sites: pd.DataFrame) -> tuple[pd.DataFrame, Counter[str]]:
    """A published list (chrom, pos, donor_allele, kind, donor_frequency) on the target's ``sites``.

    A list has no second allele to tell its strand by, so a donor allele that is neither REF nor ALT is
    dropped, never flipped. An invariant site takes the donor allele as its ALT, unless that is its REF.
    Where only the counted allele is known, a donor allele that is neither it nor its complement is the other
    one. Sites without letters are matched by position, and left unoriented. Returns the markers, and how
    many were lost for each reason.
    """
    pairs = sites.merge(listed.assign(entry=range(len(listed))), on=_PLACE)
    ref, alt, donor = pairs["ref"], pairs["alt"], pairs["donor_allele"]
    counted = (ref == "") & alt.isin([*_COMPLEMENTS, NOTHING_COUNTED])
    unlettered = (ref == "") & ~counted
    is_alt = (alt == donor) | (counted & (alt == NOTHING_COUNTED))
    is_ref = (ref == donor) & (ref.str.len() == alt.str.len())
    is_ref |= counted & ~is_alt & donor.isin(list(_COMPLEMENTS)) & (alt.map(_COMPLEMENTS) != donor)
    invariant = (alt == NO_ALT) & ref.isin(list(_COMPLEMENTS)) & ~pairs["entry"].isin(pairs["entry"][is_alt])
    is_ref &= invariant | (alt != NO_ALT)
    is_alt |= invariant & ~is_ref
    pairs["alt"] = alt.mask(invariant & is_alt & donor.isin(list(_COMPLEMENTS)), donor)
    several = pairs.duplicated(["entry", "ref"], keep=False) & is_ref
    usable = unlettered | is_alt | (is_ref & ~several)
    markers = pairs[usable].assign(donor_is_alt=is_alt[usable].astype("boolean").mask(unlettered[usable]))
    markers = markers.drop_duplicates("entry").drop_duplicates([*_PLACE, "ref", "alt"])
    at_several = pairs.loc[several & ~pairs["entry"].isin(markers["entry"]), "entry"].nunique()
    lost = {
        "their donor allele is neither REF nor ALT": pairs["entry"].nunique() - len(markers) - at_several,
        "their donor allele is REF at a site with several ALT alleles": at_several,
    }
    return markers[_RESULT], +Counter(lost)


@dataclass
class MatchCounts:
    """Discovered markers by their fate. The counts of separate blocks add up."""

    met: int = 0  # At a position that the target has.
    placed: int = 0
    strict: int = 0
    flipped: int = 0
    telling: int = 0  # Matches whose alleles show their strand.
    distrusted: int = 0
    crowded: int = 0

    @property
    def one_strand(self) -> bool:
        """False once over 1% of the SNPs are on the other strand."""
        return self.flipped <= _FLIPPED_SHARE * self.telling

    @property
    def lost(self) -> Counter[str]:
        mismatched = self.met - self.placed - self.distrusted - self.crowded
        reasons = {
            "they are A/T or C/G SNPs, and the panels differ in strand": self.distrusted,
            "their donor allele is REF at a site with several ALT alleles": self.crowded,
            "the target panel has other alleles there": mismatched,
        }
        return +Counter(reasons)


def match_discovered(
    discovered: pa.Table, block: Block, one_strand: bool
) -> tuple[dict[str, pa.Array], MatchCounts]:
    """Markers of another panel, in order of position and with both alleles, on a block of the target.

    The pair of alleles must agree, in either order or on the other strand. Unless the panels are on
    ``one_strand``, A/T and C/G SNPs cannot be trusted and are dropped. An invariant SNP takes its ALT from
    the marker. Sites without REF are matched by position, and oriented only if the marker has their counted
    allele.
    """
    rows, entries, place = equal_pairs(block.places, _places_in(block, discovered))
    target = block.sites.select(["ref", "alt"]).take(rows)
    source = discovered.select(["ref", "alt", "donor_allele"]).take(entries)
    target = _with_discovered_alts(target, source, one_strand)
    (ref, alt), (one, other, donor) = target.columns, (column.combine_chunks() for column in source.columns)
    unlettered = _equal(ref, "")
    swapped = _equal(ref, other) & _equal(alt, one) & _equal(pc.binary_length(one), pc.binary_length(other))
    direct = (_equal(ref, one) & _equal(alt, other)) | swapped | unlettered
    (ref_code, alt_code), (one_code, other_code) = base_codes(target), base_codes(source)
    nothing_counted = unlettered & _equal(alt, NOTHING_COUNTED)
    unoriented = unlettered & ~(_equal(alt, one) | _equal(alt, other) | nothing_counted)
    turned = (ref_code + one_code == 3) & (alt_code + other_code == 3)
    turned |= (ref_code + other_code == 3) & (alt_code + one_code == 3)
    flipped = turned & (np.bincount(place, direct)[place] == 0)
    matched, ambiguous = direct | flipped, direct & turned
    donor_code = np.where(_equal(donor, one), one_code, other_code)
    is_alt = np.where(flipped, alt_code + donor_code == 3, _equal(donor, alt) | nothing_counted)
    # Two minus the dosage of one ALT counts REF only where the site has no other ALT.
    several = np.zeros(len(block), bool)
    for group in block.site_groups():
        several[group] = True
    distrusted = ambiguous & (not one_strand)
    crowded = matched & several[rows] & ~is_alt & ~distrusted
    kept = np.flatnonzero(matched & ~distrusted & ~crowded)
    kept = kept[np.diff(rows[kept], prepend=-1) > 0]
    if flipped.any():
        donor = pc.if_else(pa.array(flipped), pc.if_else(pa.array(is_alt), alt, ref), donor)
    markers = {
        "chrom": block.chrom_column().take(rows[kept]),
        "pos": block.sites["pos"].take(rows[kept]),
        **{name: discovered[name].take(entries[kept]) for name in ("kind", "donor_frequency")},
        **{name: column.take(kept) for name, column in (("ref", ref), ("alt", alt), ("donor_allele", donor))},
        "donor_is_alt": pa.array(is_alt[kept], mask=unoriented[kept]),
    }
    counts = MatchCounts(
        met=int(np.count_nonzero(np.bincount(entries[~_equal(alt, NO_ALT)]))),
        placed=len(kept),
        strict=int(_equal(markers["kind"], "strict").sum()),
        flipped=int(flipped.sum()),
        telling=int((matched & ~ambiguous).sum()),
        distrusted=int(distrusted.sum()),
        crowded=int(crowded.sum()),
    )
    return markers, counts


def _places_in(block: Block, rows: pa.Table) -> np.ndarray:
    """The places of rows that lie on a block's chromosomes, numbered as the block's own."""
    if len(block.chromosome_rows) == 1:
        return rows["pos"].to_numpy()
    numbers = {chromosome_key(chrom): number for number, (chrom, _) in enumerate(block.chromosome_rows)}
    names = rows["chrom"].combine_chunks().dictionary_encode()
    own = np.array([numbers[chromosome_key(name)] for name in names.dictionary.to_pylist()], np.int64)
    return places_at(own[names.indices.to_numpy()], rows["pos"].to_numpy())


def _with_discovered_alts(target: pa.RecordBatch, source: pa.Table, one_strand: bool) -> pa.RecordBatch:
    """Give each invariant site the allele of the discovered SNP that is not its REF."""
    if not (is_invariant := _equal(target["alt"], NO_ALT)).any():
        return target
    ref, (one, other) = base_codes(target)[0], base_codes(source)
    choices = [(one, other), (other, one), *[(3 - one, 3 - other), (3 - other, 3 - one)] * (not one_strand)]
    alt = np.select([ref == first for first, _ in choices], [second for _, second in choices], -1)
    given = is_invariant & (np.min([ref, alt, one, other], axis=0) >= 0)
    letters = pc.if_else(pa.array(given), BASES.take(np.where(given, alt, 0)), target["alt"])
    return pa.RecordBatch.from_pydict({"ref": target["ref"], "alt": letters})


def _equal(these: pa.Array, those: pa.Array | str) -> np.ndarray:
    return pc.equal(these, those).to_numpy(zero_copy_only=False)
