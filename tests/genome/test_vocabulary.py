import itertools

import numpy as np
import pandas as pd
import pytest

from ceara import InputError
from ceara.genome.block import Block
from ceara.genome.chromosomes import chromosome_key, sort_chromosomes
from ceara.genome.regions import Region
from ceara.genome.site_keys import site_keys
from ceara.genome.sites import Sites


def test_chromosome_spellings_and_order():
    assert {chromosome_key(name) for name in ["1", "01", "chr1", "Chr01", "Chromosome01", "S1", "chr_1"]} == {
        "1"
    }
    assert (
        len({chromosome_key(name) for name in ["1", "10", "Scaffold1", "scaffold_1", "1A", "X", "S000001"]})
        == 7
    )
    assert sort_chromosomes(["Scaffold10", "chr10", "X", "2", "Scaffold9"]) == [
        "2",
        "chr10",
        "Scaffold9",
        "Scaffold10",
        "X",
    ]


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("4:5000000-25000000", 5e6, 25e6),
        ("4:5-25Mb", 5e6, 25e6),
        ("4:5,000-6kb", 5000, 6000),
        ("4:-90", 1, 90),
    ],
)
def test_regions_parse(text, start, end):
    assert Region.parse(text) == Region("4", start, end) == Region.parse(str(Region.parse(text)))


@pytest.mark.parametrize("text", ["1:9-3", "1:abc", ":1-2", ""])
def test_bad_regions_are_refused(text):
    with pytest.raises(InputError):
        Region.parse(text)


def test_site_keys_tell_every_short_pair_apart_but_not_a_swapped_snp():
    alleles = ["".join(letters) for length in (1, 2) for letters in itertools.product("ACGT", repeat=length)]
    pairs = [(one, other) for one in alleles for other in alleles if one != other]
    keys = site_keys(np.full(len(pairs), 3 << 31), *map(list, zip(*pairs, strict=True)))
    variants = [frozenset(pair) if len(pair[0]) == len(pair[1]) else pair for pair in pairs]
    assert len(set(keys)) == len(set(variants)) == len(set(zip(keys, variants, strict=True)))


@pytest.mark.parametrize("samples", [1, 3, 8, 33, 130])
def test_a_block_returns_what_was_packed(samples):
    random = np.random.default_rng(samples)
    calls = random.integers(-1, 3, (40, samples))
    phase = np.where(random.random((40, 1)) < 0.3, -1, random.integers(-1, 2, calls.shape))
    dosages = np.where(random.random((40, 1)) < 0.5, np.nan, random.integers(0, 20001, calls.shape) / 1e4)
    block = Block.of_arrays(
        "1", np.arange(40), ["A"] * 40, ["C"] * 40, calls=calls, phase=phase, dosages=dosages
    )
    rows = random.permutation(40)[:25]
    some = block.take(rows)
    assert np.array_equal(some.calls(), calls[rows])
    assert np.array_equal(some.phase(), np.select([calls == 1, calls < 0], [phase, -1], calls // 2)[rows])
    expected = np.where(np.isnan(dosages), np.where(calls < 0, np.nan, calls), dosages)
    np.testing.assert_array_equal(some.dosages(float), expected[rows])
    assert np.array_equal(
        some.genotype_counts(), np.stack([(calls[rows] == k).sum(axis=1) for k in range(3)], axis=1)
    )


def test_a_site_with_several_alts_counts_its_commonest_allele():
    calls = np.array([[1, 0, 0, 0, -1], [0, 1, 1, 0, -1], [0, 0, 1, 0, 0], [2, 2, 1, 2, 0], [1, 1, 1, 1, 1]])
    block = Block.of_arrays(
        "1", [5, 5, 9, 9, 9], ["A", "A", "C", "C", "CT"], list("CGATC"), calls=calls
    ).one_row_per_site()
    assert list(block.alt) == ["G", "T", "C"]
    assert block.calls().tolist() == [[1, 1, 1, 0, -1], [2, 2, 1, 2, 0], [1, 1, 1, 1, 1]]


def test_sites_find_rows_whatever_the_spelling():
    sites = Sites(
        pd.DataFrame(
            {"chrom": ["chr2", "1", "Chr02"], "pos": [7, 7, 3], "ref": list("GAA"), "alt": list("ACC")}
        )
    )
    block = Block.of_arrays("2", [3, 7, 7], list("AAA"), list("CCG"), calls=np.zeros((3, 2)))
    assert sites.rows(block).tolist() == [2, -1, 0]
