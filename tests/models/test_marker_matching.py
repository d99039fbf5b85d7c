from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ceara.genome.block import Block
from ceara.models.marker_matching import match_discovered, match_listed

COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}


def sites(*rows):
    return pd.DataFrame([("1", *row) for row in rows], columns=["chrom", "pos", "ref", "alt"])


def oriented(markers):
    return list(markers[["pos", "donor_allele", "donor_is_alt"]].itertuples(index=False, name=None))


def placed(found, target):
    columns = [target[name].tolist() for name in ("pos", "ref", "alt")]
    block = Block.of_arrays("1", *columns, calls=np.zeros((len(target), 1)))
    one_strand = match_discovered(pa.table(found), block, True)[1].one_strand
    markers, counts = match_discovered(pa.table(found), block, one_strand)
    return pa.table(markers).to_pandas(), counts


def test_a_listed_allele_is_never_flipped():
    listed = pd.DataFrame({"chrom": "1", "pos": [1, 2, 3, 4, 9], "donor_allele": list("GATAG")})
    target = sites((1, "A", "G"), (2, "A", "G"), (3, "A", "G"), (4, "A", "C"), (4, "A", "G"))
    markers, lost = match_listed(listed.assign(kind="strict", donor_frequency=1.0), target)
    assert oriented(markers) == [(1, "G", True), (2, "A", False)]
    assert list(lost.values()) == [1, 1]


def test_discovered_markers_follow_swaps_and_strands():
    found = sites((1, "A", "G"), (2, "A", "G"), (3, "A", "T"), (4, "A", "G")).assign(
        kind="strict", donor_allele=list("GGTG"), donor_frequency=1.0
    )
    markers, counts = placed(found, sites((1, "G", "A"), (3, "T", "A"), (4, "A", "C")))
    assert (oriented(markers), counts.lost.total(), counts.flipped) == (
        [(1, "G", False), (3, "T", False)],
        1,
        0,
    )
    markers, counts = placed(found, sites((1, "A", "G"), (2, "T", "C"), (3, "A", "T")))
    assert (oriented(markers), counts.lost.total(), counts.flipped) == (
        [(1, "G", True), (2, "C", True)],
        1,
        1,
    )
    markers, counts = placed(found, sites((2, "", ""), (7, "", "")))
    assert (oriented(markers), counts.lost.total()) == ([(2, "G", None)], 0)
    assert placed(found, sites((7, "A", "G")))[1].placed == 0


def random_sites(random):
    alleles = ["A", "C", "G", "T", "AT"]
    rows = {}
    for pos in sorted(random.integers(1, 120, 200)):
        ref, alt = map(str, random.choice(alleles, 2, replace=False))
        rows.setdefault((pos, frozenset((ref, alt))), (pos, ref, alt))
    return sites(*rows.values())


def pair_by_pair(found, target):
    def same(site, one, other):
        return (site.ref, site.alt) == (one, other) or (
            (site.alt, site.ref) == (one, other) and len(one) == len(other)
        )

    def turned(site, entry):
        return {site.ref, site.alt} == {COMPLEMENT.get(entry.ref), COMPLEMENT.get(entry.alt)}

    pairs = [(s, e) for s in target.itertuples() for e in found.itertuples() if s.pos == e.pos]
    direct_at = {s.pos for s, e in pairs if same(s, e.ref, e.alt)}
    alts = Counter(zip(target["pos"], target["ref"], strict=True))
    markers, flips = {}, 0
    for site, entry in pairs:
        flipped = turned(site, entry) and site.pos not in direct_at
        flips += flipped
        donor = COMPLEMENT[entry.donor_allele] if flipped else entry.donor_allele
        usable = flipped or (same(site, entry.ref, entry.alt) and not turned(site, entry))
        if usable and not (donor == site.ref and alts[site.pos, site.ref] > 1):
            markers.setdefault(site.Index, (site.pos, donor, donor == site.alt))
    return list(markers.values()), flips, len({entry.Index for _, entry in pairs})


@pytest.mark.parametrize("seed", range(5))
def test_matching_is_the_rule_applied_pair_by_pair(seed):
    random = np.random.default_rng(seed)
    found, target = random_sites(random), random_sites(random)
    donor = np.where(random.random(len(found)) < 0.5, found["ref"], found["alt"])
    found = found.assign(kind="strict", donor_allele=donor, donor_frequency=1.0)
    markers, counts = placed(found, target)
    assert not counts.one_strand
    assert (oriented(markers), counts.flipped, counts.met) == pair_by_pair(found, target)
