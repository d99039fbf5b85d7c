"""Placing diagnostic markers on a target panel's variants, with the donor allele oriented."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pandas as pd

_COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}
_FLIPPED_SHARE = 0.01
_PLACE = ["chrom", "pos"]
_RESULT = ["chrom", "pos", "ref", "alt", "kind", "donor_allele", "donor_is_alt", "donor_frequency"]


def match_listed(listed: pd.DataFrame, sites: pd.DataFrame) -> tuple[pd.DataFrame, Counter[str]]:
    """A published list (chrom, pos, donor_allele, kind, donor_frequency) on the target's ``sites``.

    A list has no second allele to tell its strand by, so a donor allele that is neither REF nor ALT is
    dropped, never flipped. Sites without letters are matched by position, and left unoriented. Returns the
    markers, and how many were lost for each reason.
    """
    pairs = sites.merge(listed.assign(entry=range(len(listed))), on=_PLACE)
    unlettered = pairs["ref"] == ""
    is_alt = pairs["alt"] == pairs["donor_allele"]
    is_ref = (pairs["ref"] == pairs["donor_allele"]) & (pairs["ref"].str.len() == pairs["alt"].str.len())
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


def match_discovered(found: pd.DataFrame, sites: pd.DataFrame) -> tuple[pd.DataFrame, Counter[str], int]:
    """Markers of another panel, which have both alleles, on the target's ``sites``.

    The pair of alleles must agree, in either order or on the other strand. Once more than 1% of the SNPs
    are on the other strand, A/T and C/G SNPs cannot be trusted and are dropped. Returns the markers, the
    losses, and how many were flipped.
    """
    own = found.rename(columns={"ref": "one", "alt": "other"}).assign(entry=range(len(found)))
    pairs = sites.merge(own, on=_PLACE)
    ref, alt, one, other = (pairs[name] for name in ("ref", "alt", "one", "other"))
    turned_one, turned_other = one.map(_COMPLEMENT), other.map(_COMPLEMENT)
    swappable = one.str.len() == other.str.len()
    direct = ((ref == one) & (alt == other)) | ((ref == other) & (alt == one) & swappable) | (ref == "")
    turned = ((ref == turned_one) & (alt == turned_other)) | ((ref == turned_other) & (alt == turned_one))
    ambiguous = direct & turned
    flipped = turned & ~direct.groupby([pairs["chrom"], pairs["pos"]]).transform("any").astype(bool)
    distrusted = ambiguous & (flipped.sum() > _FLIPPED_SHARE * ((direct | flipped) & ~ambiguous).sum())
    pairs["donor_allele"] = pairs["donor_allele"].where(~flipped, pairs["donor_allele"].map(_COMPLEMENT))
    pairs["donor_is_alt"] = (pairs["donor_allele"] == alt).astype("boolean").mask(ref == "")
    # Two minus the dosage of one ALT counts REF only where the site has no other ALT.
    crowded = (
        pairs.duplicated(["entry", "ref"], keep=False) & (pairs["donor_allele"] == ref) & (direct | flipped)
    )
    markers = pairs[(direct | flipped) & ~distrusted & ~crowded].drop_duplicates([*_PLACE, "ref", "alt"])
    lost = {
        "they are A/T or C/G SNPs, and the panels differ in strand": int(distrusted.sum()),
        "their donor allele is REF at a site with several ALT alleles": int((crowded & ~distrusted).sum()),
    }
    lost["the target panel has other alleles there"] = max(
        pairs["entry"].nunique() - len(markers) - sum(lost.values()), 0
    )
    return markers[_RESULT], +Counter(lost), int(np.sum(flipped))
