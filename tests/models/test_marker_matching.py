import pandas as pd

from ceara.models.marker_matching import match_discovered, match_listed


def sites(*rows):
    return pd.DataFrame([("1", *row) for row in rows], columns=["chrom", "pos", "ref", "alt"])


def oriented(markers):
    return list(markers[["pos", "donor_allele", "donor_is_alt"]].itertuples(index=False, name=None))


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
    markers, lost, flipped = match_discovered(found, sites((1, "G", "A"), (3, "T", "A"), (4, "A", "C")))
    assert (oriented(markers), sum(lost.values()), flipped) == ([(1, "G", False), (3, "T", False)], 1, 0)
    markers, lost, flipped = match_discovered(found, sites((1, "A", "G"), (2, "T", "C"), (3, "A", "T")))
    assert (oriented(markers), sum(lost.values()), flipped) == ([(1, "G", True), (2, "C", True)], 1, 1)
