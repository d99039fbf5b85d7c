"""Decoding: names and tables in every encoding that is read."""

import random

import pytest

from ceara.formats.streams import decode_text, read_lines, text_splits
from ceara.genome.text import decode
from tests.genotype_files import read_file

WESTERN = ["João", "Né", "Ñ1", "Água", "ÇÃO", "A×B", "°C", "µg/g", "“K1”", "TMS–30572", "€"]
NAMES = [*WESTERN, "Ọ̀yọ́", "木薯1", "≥5"]


def test_single_names():
    assert [decode_text(name.encode()) for name in NAMES] == NAMES
    assert [decode_text(name.encode("cp1252")) for name in WESTERN] == WESTERN


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_tables_are_read_whole_and_as_streams(tmp_path, encoding):
    rng, path = random.Random(2), tmp_path / "table"
    for rows in (1, 2, 3, 10, 900):
        names = rng.choices(WESTERN if encoding == "cp1252" else NAMES, k=rows)
        lines = ["clone,yield", *(f"{name},{rng.randrange(99)}" for name in names)]
        path.write_bytes("\n".join(lines).encode(encoding))
        assert decode(path.read_bytes()).lstrip("\ufeff").split("\n") == lines
        assert [decode_text(line) for line in read_lines(str(path))] == lines
    assert (len(text_splits(str(path), 100)) == 1) == encoding.startswith(("utf-16", "utf-32"))


def test_a_vcf_whose_lines_end_in_returns(tmp_path):
    text = "##fileformat=VCFv4.2\r#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a\r1 5 . A G . . . GT 0/1\r"
    (tmp_path / "a.vcf").write_bytes(text.replace(" ", "\t").encode())
    assert read_file(tmp_path / "a.vcf", 30).text == "1:5:A:G=1"
