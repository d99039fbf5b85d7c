import numpy as np
import pandas as pd
import pytest

from ceara.genome.errors import InputError
from ceara.genome.packing import pack_calls
from ceara.models.names import nearest
from ceara.models.names.fingerprints import compare_pairs, earlier_matches, fingerprints_of
from ceara.models.names.register import Register
from ceara.models.names.repeats import duplicate_groups, repeat_tolerance, repeated_pairs, settle_samples
from ceara.models.names.roster import Sources, build_roster
from ceara.models.names.spelling import Stems

CLONES = [
    "IITA-TMS-IBA000070",
    "KIROBA",
    "B1-42",
    "9624-09",
    "007",
    "A-1",
    "A_1",
    "TMS 30",
    "TMS30",
    "B73",
    "Nyélé",
]


def roster_of(samples, sheet=(), **sources):
    frame = pd.DataFrame({"panel": "gbs", "sample": samples}, dtype=object)
    rows = pd.DataFrame(
        [(*row, None, None)[:4] for row in sheet], columns=["sample", "clone", "role", "population"]
    )
    return build_roster(Sources(frame, rows, **sources))


@pytest.mark.parametrize(
    ("name", "clone"),
    [
        ("IITA.TMS.IBA000070_A35051", "IITA-TMS-IBA000070"),
        ("IITA-TMS-IBA000070.CEL", "IITA-TMS-IBA000070"),
        ("iitatmsiba000070:250249804", "IITA-TMS-IBA000070"),
        ("KIROBA:CA8RLANXX:2:525796", "KIROBA"),
        ("KIROBA.250437577", "KIROBA"),
        ("NR.NG.0001_A01...KIROBA", "KIROBA"),
        ("KIROBA#2", "KIROBA"),
        ("X9624.09", "9624-09"),
        ("TMS.30", "TMS 30"),
        ("NYELE", "Nyélé"),
        ("A_1", "A_1"),
        ("A.1", None),
        ("B14-2", None),
        ("B142", None),
        ("7", None),
        ("B73+", None),
        ("KIROBA_2", None),
    ],
)
def test_a_name_joins_only_the_one_clone_that_fits(name, clone):
    assert Register(CLONES).match(name).clone == clone


def test_aliases_chain_and_may_be_ambiguous_but_not_circular():
    register = Register(["old"])
    register.add_aliases([("old", "newer"), ("newer", "newest"), ("x", "P"), ("x", "Q")])
    assert register.match("old:123456").clone == "newest"
    assert register.match("x").candidates == ("P", "Q")
    with pytest.raises(InputError, match="circle"):
        register.add_aliases([("a", "b"), ("b", "a")])


def test_plot_names_are_merged_only_by_an_alias_or_a_synonym():
    plots = ["TMS-1", "tms 1", "Old", "New", "Accession", "nickname", "bgm4"]
    roster = roster_of(
        ["s1", "s2", "nick.2_A12345"],
        [("s1", "TMS-1"), ("s2", "BGM-4")],
        names={"plots": plots},
        aliases=[("Old", "New")],
        plot_synonyms={"Accession": ("nickname", "nick-2")},
    )
    names = roster.names().query("source == 'plots'")
    assert list(names["clone"]) == ["TMS-1", "tms 1", "New", "New", "Accession", "Accession", "BGM-4"]
    assert list(roster.samples["clone"]) == ["TMS-1", "BGM-4", "Accession"]


def test_a_file_names_samples_or_clones_as_a_whole():
    sheet = [("A", "B"), ("s2", "C"), ("s3", "D")]  # The sample labelled A is really B.
    roster = roster_of(
        ["A", "s2", "s3"], sheet, names={"plots": ["A", "C", "D"], "clone_values": ["A", "s2"]}
    )
    assert list(roster.clones_in("plots")) == ["A", "C", "D"]
    assert list(roster.clones_in("clone_values")) == ["B", "C"]


def test_the_sheet_finds_samples_that_a_laboratory_renamed():
    roster = roster_of(
        ["T.1:250001", "U", "u"], [("T-1", None, "donor"), ("U", None, "exclude"), ("gone", None)]
    )
    assert list(roster.samples["role"]) == ["donor", "exclude", None]
    assert roster.unused_rows == ["gone"]


@pytest.mark.parametrize(
    ("genotypes", "sheet", "expected"),
    [
        ("aa-", [], ["repeat", "used", "excluded"]),
        ("ab-", [], ["conflict", "conflict", "excluded"]),
        ("aab", [], ["repeat", "used", "conflict"]),
        ("abc", [], ["conflict"] * 3),
        ("ab?", [], ["conflict"] * 3),
        ("abb", [("X:1000", "X")], ["used", "conflict", "conflict"]),
    ],
)
def test_a_clone_gets_the_best_sample_of_a_majority(genotypes, sheet, expected):
    truth = dict(zip(["X:1000", "X:1001", "X:1002"], genotypes, strict=True))
    excluded = [(name, None, "exclude") for name in truth if truth[name] == "-"]
    roster = roster_of(list(truth), sheet + excluded, names={"plots": ["X"]})
    pairs = repeated_pairs(roster.samples, "gbs")
    kinds = [{truth[a], truth[b]} for a, b in pairs[["sample_a", "sample_b"]].values]
    pairs["verdict"] = [
        "unconfirmed" if "?" in kind else "conflict" if len(kind) > 1 else "same" for kind in kinds
    ]
    called = dict(zip(truth, [1, 2, 3], strict=True))
    settled = settle_samples(roster.samples, "gbs", pairs, known=["X"], called=called)
    assert list(settled["status"]) == expected
    assert list(settled["clone"][settled["used"]]).count("X") == expected.count("used")


@pytest.mark.parametrize("all_pairs", [0, 10**6])
def test_nearest_candidates(monkeypatch, all_pairs):
    monkeypatch.setattr(nearest, "_ALL_PAIRS", all_pairs)
    pool = [f"NR{number}" for number in range(500, 900)] + ["TMS30572", "IITA-TMS-IBA000070"]
    found = nearest.nearest_names(["tms-30527_A12345", "IBA70", "zzz"], pool, Stems())
    assert [entry[0][1] if entry else None for entry in found] == ["TMS30572", "IITA-TMS-IBA000070", None]


@pytest.mark.parametrize(("markers", "samples"), [(31, 5), (64, 16), (333, 43)])
def test_bit_counts_agree_with_counting_calls(markers, samples):
    rng = np.random.default_rng(markers)
    calls = rng.integers(0, 3, (markers, 4))[:, rng.integers(0, 4, samples)]
    calls = np.where(rng.random(calls.shape) < 0.15, rng.integers(-1, 3, calls.shape), calls).astype(np.int8)
    prints = fingerprints_of(
        {row: packed.tobytes() for row, packed in enumerate(pack_calls(calls))}, markers, samples
    )
    a, b = np.triu_indices(samples, 1)
    both = (calls[:, a] >= 0) & (calls[:, b] >= 0)
    unlike = (both & (calls[:, a] != calls[:, b])).sum(axis=0)
    called, difference = compare_pairs(prints, a, b)
    np.testing.assert_array_equal(called, both.sum(axis=0))
    np.testing.assert_array_equal(difference, unlike / called)
    near = (difference <= 0.15) & (called >= 0.9 * markers)
    found = earlier_matches(prints, range(samples), 0.15, int(np.ceil(0.9 * markers)))
    assert sorted(map(tuple, found)) == sorted(zip(a[near], b[near], called[near], unlike[near], strict=True))


@pytest.mark.parametrize(
    ("differences", "tolerance"),
    [([0.3, 0.3], 0.2), ([0.02] * 4 + [0.3], 0.2), ([0.14] * 4 + [0.5], 0.28), ([0.5] * 5, 0.34)],
)
def test_the_tolerance_follows_noise_but_not_mislabelling(differences, tolerance):
    assert repeat_tolerance(np.array(differences), between_clones=0.51) == tolerance


def test_duplicates_are_grouped_through_unused_samples():
    matches = pd.DataFrame(
        [("a", "x", 200, 0.01), ("x", "b", 200, 0.02), ("c", "d", 200, 0.03), ("e", "y", 200, 0.0)],
        columns=["sample_a", "sample_b", "markers", "difference"],
    )
    groups = duplicate_groups(matches, {name: name.upper() for name in "abcde"})
    assert groups[["clone", "group"]].values.tolist() == [["A", 1], ["B", 1], ["C", 2], ["D", 2]]
    assert list(groups["nearest"][2:]) == ["D", "C"]


@pytest.mark.parametrize(
    "written",
    ["{0}_{0}", "0_{0}", "FAM1_{0}", "CROSS_7_{0}", "{0}|38812", "{0}:250001_{0}:250001", "F2_{0}|7"],
)
def test_plink_and_breedbase_names_join_their_clones_and_their_rows(written):
    clones = ["CL01", "TMS_30_572", "B_B", "30572"]
    samples = [written.format(name) for name in [*clones, "seedling"]]
    roster = roster_of(samples, names={"plots": clones})
    assert list(roster.samples["clone"]) == [*clones, None]
    roster = roster_of(samples, [(name, None, "donor") for name in clones])
    assert list(roster.samples["role"]) == ["donor"] * 4 + [None]


@pytest.mark.parametrize(
    ("samples", "plots"),
    [
        (["KOLA", "MIRU", "BC1_KOLA", "BC1_MIRU"], ["KOLA", "MIRU"]),
        (["S1_KOLA", "S2_KOLA", "S1_MIRU", "S2_MIRU"], ["KOLA", "MIRU"]),
        (["A", "BC1_KOLA", "BC1_MIRU"], ["A", "KOLA", "MIRU", "B", "C", "D"]),
        (["F_1", "F_2", "F_3"], ["1", "2", "3"]),
        (["A_KOLA_A_KOLA", "0_A_MIRU"], ["KOLA", "MIRU"]),
    ],
)
def test_names_that_only_end_like_a_clone_are_not_joined(samples, plots):
    roster = roster_of(samples, names={"plots": plots})
    assert list(roster.samples["clone"]) == [name if name in plots else None for name in samples]


def test_a_breedbase_sample_keeps_the_synonyms_of_its_accession():
    roster = roster_of(["I070|38812"], names={"plots": ["KOLA"]}, sample_synonyms={"I070": ["KOLA"]})
    assert list(roster.samples["clone"]) == ["KOLA"]


def test_spellings_that_the_samples_file_lists_apart_are_no_repeats():
    roster = roster_of(["Wild", "WILD", "Kola", "KOLA"], [("Wild", None, "donor"), ("WILD", None, "donor")])
    assert list(roster.samples["stem"]) == ["Wild", "WILD", "KOLA", "KOLA"]
