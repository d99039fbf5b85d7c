import gzip

import numpy as np
import pytest

from ceara.formats.allele_list import read_allele_list
from ceara.formats.chain import read_chain
from ceara.formats.genetic_map import read_genetic_map
from ceara.genome.errors import InputError


def written(tmp_path, text):
    (tmp_path / "file.txt").write_text(text)
    return str(tmp_path / "file.txt")


@pytest.mark.parametrize(
    "text",
    [
        "chrom\tpos\tcm\n2\t100\t0.5\n2\t900\t1.5\n",
        '"Chr","pos","cM","SNP_ID"\n2,100,0.5,"2_100"\n2,900,1.5,"2_900"\n',
        "S2_100;100;     0.5\nS2_900;900;     1.5\n",
        "2 a 0.5 100\n2 b 1.5 900\n",
        "2\t100\t0.5\n2\t900\t1.5\n",
        "Chromosome\tPosition(bp)\tRate(cM/Mb)\tMap(cM)\n2\t100\t9\t0.5\n2\t900\t9\t1.5\n",
    ],
)
def test_every_layout_gives_the_same_map(tmp_path, text):
    rows, _ = read_genetic_map(written(tmp_path, text))
    assert rows.to_numpy().tolist() == [["2", 100, 0.5], ["2", 900, 1.5]]


def test_incomplete_rows_are_counted(tmp_path):
    rows, notes = read_genetic_map(written(tmp_path, "chrom,pos,cm\n1,5,1\n1,6,NA\n1,NA,2\n1,9,3\n"))
    assert len(rows) == 2 and "left out 2 marker(s)" in notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 a 0 100\n1 b 0 900\n", "no genetic map"),
        ("chrom,pos\n1,5\n", "no column 'cm'"),
        ("chrom,pos,cm\n1,5,1\n1,6,far\n", "line 3"),
        ("S1_5;5;1\nodd;6;2\n", "line 2.*does not hold a chromosome"),
    ],
)
def test_a_bad_map_is_located(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_genetic_map(written(tmp_path, text))


@pytest.mark.parametrize("seed", range(10))
def test_chains_agree_with_a_base_by_base_walk(tmp_path, seed):
    rng = np.random.default_rng(seed)
    text, places = "# made up\n", {}
    for number in range(4):
        strand, source, target = rng.choice(["+", "-"]), *rng.integers(0, 200, 2)
        first, blocks = (source, target), rng.integers([1, 0, 0], [20, 5, 5], (3, 3))
        blocks[-1, 1:] = 0
        for size, source_gap, target_gap in blocks:
            for base in range(size):
                new = target + base + 1 if strand == "+" else 500 - target - base
                places.setdefault(source + base + 1, []).append([f"new{number}", new, strand])
            source, target = source + size + source_gap, target + size + target_gap
        text += (
            f"chain 9 Chromosome01 300 + {first[0]} {source} new{number} 500 {strand} {first[1]} {target} 1\n"
        )
        text += "".join(f"{a}\t{b}\t{c}\n" for a, b, c in blocks[:-1]) + f"{blocks[-1, 0]}\n\n"
    (tmp_path / "a.chain.gz").write_bytes(gzip.compress(text.encode()))
    moved = read_chain(str(tmp_path / "a.chain.gz")).lift(np.array(["1"] * 300 + ["2"]), np.arange(1, 302))
    for pos, (*place, reason) in enumerate(moved.to_numpy().tolist()[:-1], 1):
        expected = places.get(pos, [])
        assert [place] == expected if len(expected) == 1 else ("several" if expected else "gap") in reason
    assert "chromosome" in moved["reason"].iloc[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">chr1\nACGT\n", "line 1 does not start a chain"),
        ("chain 1 a 9 + 0 9 b 9 + 0 9\n4 1 1\n", "ends inside a chain"),
        ("chain 1 a 9 + 0 9 b 9 + 0 9\n4 1\n", "line 2: expected"),
        ("chain 1 a 9 + 0 9 b 9 + 0 9\n8\n", "line 2: the blocks do not add up"),
        ("# nothing\n", "holds no chain"),
    ],
)
def test_a_bad_chain_is_located(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_chain(written(tmp_path, text))


def test_an_allele_list_counts_repeats_once_and_wants_letters(tmp_path):
    rows, notes = read_allele_list(written(tmp_path, "chr,pos,deleterious_allele\n1,5,a\nchr1,5,A\n1,9,TG\n"))
    assert rows.to_numpy().tolist() == [["1", 5, "A"], ["1", 9, "TG"]] and "1 repeated" in notes[-1]
    with pytest.raises(InputError, match="line 2.*is no allele"):
        read_allele_list(written(tmp_path, "chrom,pos,allele\n1,5,1\n"))
