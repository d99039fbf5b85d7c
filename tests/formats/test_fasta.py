import gzip
import pickle
import subprocess

import numpy as np
import pytest

from ceara.formats.fasta import Fasta
from ceara.genome.errors import InputError


@pytest.mark.parametrize("kind", ["plain", "gzip", "bgzip"])
def test_any_region_of_ragged_lines(tmp_path, request, kind):
    rng = np.random.default_rng(1)
    sizes = {"Chromosome01": 200_000, "empty": 0, "Chromosome02": 70_001}
    truth = {name: "".join(rng.choice(list("ACGTacgtN"), size)) for name, size in sizes.items()}
    text = ""
    for name, letters in truth.items():
        cuts = [0, *np.sort(rng.integers(0, len(letters) + 1, 900)), len(letters)]
        text += f">{name} a -> b\r\n" + "".join(
            letters[a:b] + "\r\n" for a, b in zip(cuts, cuts[1:], strict=False)
        )
    data = text.rstrip().encode()
    if kind == "bgzip":
        bgzip = request.getfixturevalue("program")("bgzip")
        data = subprocess.run([bgzip], input=data, capture_output=True, check=True).stdout
    path = tmp_path / "genome"
    path.write_bytes(gzip.compress(data, 1) if kind == "gzip" else data)

    fasta = pickle.loads(pickle.dumps(Fasta.open(str(path))))

    assert fasta.lengths == sizes
    assert "chr2" in fasta and "3" not in fasta
    for spelling, name in [("1", "Chromosome01"), ("chr2", "Chromosome02"), ("empty", "empty")]:
        assert fasta.fetch(spelling) == truth[name].upper()
        for start in rng.integers(-50, sizes[name] + 50, 40):
            end = max(start + int(rng.choice([0, 1, 80, 70_000])), 0)
            assert fasta.fetch(spelling, start, end) == truth[name][max(start - 1, 0) : end].upper()


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "is not FASTA"),
        ("ACGT\n>1\nAC\n", "is not FASTA"),
        (">1\nAC\n>1\nAC\n", "two sequences named '1'"),
        (">\nAC\n", "nameless"),
        (">p\nAC\nMKLE\n", "'L' at position 5"),
    ],
)
def test_bad_files_are_refused(tmp_path, text, message):
    (tmp_path / "a.fa").write_text(text)
    with pytest.raises(InputError, match=message):
        Fasta.open(str(tmp_path / "a.fa"))


def test_an_absent_chromosome_lists_those_present(tmp_path):
    (tmp_path / "a.fa").write_text(">NC_1\nACGT\n")
    with pytest.raises(InputError, match="no sequence '1'; it has NC_1"):
        Fasta.open(str(tmp_path / "a.fa")).fetch("1", 1, 2)
