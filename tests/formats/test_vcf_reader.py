"""The VCF kernel against a slow, obvious parser, on seeded random files cut into splits of any size."""

import gzip

import numpy as np
import pytest

from ceara import InputError
from ceara.formats.bgzf import END_BLOCK
from ceara.formats.genotypes.source import ReadOptions, Tally
from ceara.formats.genotypes.vcf import VcfSource
from ceara.formats.genotypes.vcf_records import parse_chunks
from ceara.formats.streams import PADDING, Chunk
from ceara.genome.block import Block
from tests.support import bgzip, open_study, write_vcf

HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"


def random_record(random, pos, samples):
    """A line, and the rows that it should give: (pos, alt, calls, dosages, phase, mean depth)."""
    alts = list(random.permutation(["C", "G", "TT"])[: random.choice([1, 1, 1, 2, 3])])
    keys = random.choice(["GT", "GT", "GT:DS", "GT:AD:DP:PL", "DP:GT:DS"]).split(":")
    odd = random.random() < 0.4
    cells, rows, depths = [], [(pos, alt, [], [], []) for alt in alts], []
    for _ in range(samples):
        pair = [-1, -1] if random.random() < 0.1 else list(random.integers(0, len(alts) + 1, 2))
        if odd and random.random() < 0.1:
            pair[random.integers(2)] = -1
        mark, depths = random.choice(["/", "|"]), [*depths, random.choice([0, 7, 35, 1200])]
        stated = (
            random.integers(0, 2001, len(alts)) / 1000 if "DS" in keys and random.random() < 0.9 else None
        )
        values = {
            "GT": mark.join("." if allele < 0 else str(allele) for allele in pair),
            "DS": "." if stated is None else ",".join(f"{value:g}" for value in stated),
            "DP": str(depths[-1]),
            "AD": ",".join(["123456"] * random.integers(1, 9)),
            "PL": "0,30,255",
        }
        cells.append(":".join(values[key] for key in keys))
        for index, (_, _, calls, dosages, phase) in enumerate(rows, 1):
            calls.append(-1 if -1 in pair else pair.count(index))
            dosages.append(stated[index - 1] if stated is not None else np.nan if -1 in pair else calls[-1])
            phase.append(-1 if -1 in pair or (calls[-1] == 1 and mark == "/") else int(pair[0] == index))
    line = "\t".join(["1", str(pos), ".", "a", ",".join(alts), ".", ".", ".", ":".join(keys), *cells])
    return line, [(*row, np.mean(depths) if "DP" in keys else np.nan) for row in rows]


def read_rows(path, size, samples, options=None):
    source, rows = VcfSource(str(path)), []
    for split in source.splits(size):
        for records in source.read(split, options or ReadOptions(), Tally()):
            block = Block.of_records("1", records, samples)
            assert np.array_equal(records["het_count"], block.genotype_counts()[:, 1])
            assert np.array_equal(records["called"], block.genotype_counts().sum(axis=1))
            matrices = (block.calls(), block.dosages(float), block.phase(), block.measure("mean_depth"))
            rows += zip(block.pos, block.alt, *matrices, strict=True)
    return rows


@pytest.mark.parametrize("seed", range(12))
def test_random_files_read_as_written(tmp_path, seed):
    random = np.random.default_rng(seed)
    samples = int(random.choice([1, 4, 7, 8, 9, 41, 70]))
    records = [random_record(random, (1 << 31) + 10 * index, samples) for index in range(40)]
    lines = [HEADER + "\t".join(f"S{k}" for k in range(samples)), *(line for line, _ in records), ""]
    text = "\n".join(lines).replace("\n", random.choice(["\n", "\r\n"])).encode()
    path = tmp_path / "any.name"
    path.write_bytes([text, gzip.compress(text), bgzip(text, 97)][seed % 3])
    expected = [row for _, rows in records for row in rows]
    for size in (1 << 20, int(random.integers(64, 900))):
        found = read_rows(path, size, samples)
        assert [row[:2] for row in found] == [row[:2] for row in expected]
        for column in range(2, 6):
            np.testing.assert_allclose(
                [row[column] for row in found], [row[column] for row in expected], rtol=1e-6
            )


def test_depth_bounds_mask_the_call_and_its_dosage(tmp_path):
    cells = "0/1:0.9:1\t0/1:0.9:2\t1/1:1.9:50\t1/1:1.9:51\t0/0:0.1:."
    (tmp_path / "a.vcf").write_text(f"{HEADER}A\tB\tC\tD\tE\n1\t5\t.\tA\tG\t.\t.\t.\tGT:DS:DP\t{cells}\n")
    ((_, _, calls, dosages, _, depth),) = read_rows(tmp_path / "a.vcf", 999, 5, ReadOptions(2, 50))
    assert calls.tolist() == [-1, 1, 2, -1, -1]
    np.testing.assert_array_equal(dosages, [np.nan, 0.9, 1.9, np.nan, np.nan])
    assert depth == pytest.approx(104 / 5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\t0/1\n", "\n", "has 12 columns, but the header has 13"),
        ("\t0/1\n", "\t0/1\t0/1\n", "has 14 columns"),
        ("\t0/1\n", "\t0/x\n", "genotype '0/x' in sample S003 at 1:17000"),
        ("\t0/1\n", "\t0/7\n", "allele index 7 at 1:17000"),
        ("\t17000\t", "\t1.7E+04\t", "spreadsheet has rounded it"),
        ("\t17000\t", "\t-4\t", "POS '-4'"),
        ("\tA\tG\t", "\t\tG\t", "is no allele"),
        ("GT\t0/1", "GT:DS\t0/1:2.4", "no number from 0 to 2"),
        ("GT\t0/1", "GT:DS\t0/1:0,9", "decimal point"),
    ],
)
def test_a_fault_names_its_file_and_line_and_commits_nothing(tmp_path, local, old, new, cause):
    lines = write_vcf(tmp_path / "a.vcf", np.ones((200, 4), int)).read_text().splitlines(keepends=True)
    lines[173] = lines[173].replace(old, new)
    (tmp_path / "a.vcf").write_bytes(bgzip("".join(lines).encode(), 300))
    study = open_study(tmp_path, local, genotypes={"p": "a.vcf"}, spark={"partitions": 7})
    with pytest.raises(InputError, match=f"a.vcf, line 174: .*{cause}"):
        study.run("ingest")
    assert study.tables() == ["notes"]
    assert not list(tmp_path.glob("lake/genotypes/**/*.parquet"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda text: bgzip(text, 300)])
def test_a_cut_file_is_refused(tmp_path, local, pack):
    whole = pack(write_vcf(tmp_path / "a.vcf", np.ones((50, 4), int)).read_bytes())
    study = open_study(tmp_path, local, genotypes={"p": "a.vcf"})
    for lost in (2, 3, 4, 9, len(END_BLOCK), 70):
        (tmp_path / "a.vcf").write_bytes(whole[:-lost])
        with pytest.raises(InputError, match=r"a\.vcf.*truncated"):
            study.run("ingest")


def test_a_damaged_block_is_refused(tmp_path, local):
    packed = bytearray(bgzip(write_vcf(tmp_path / "a.vcf", np.ones((50, 4), int)).read_bytes(), 300))
    packed[-60] ^= 1
    (tmp_path / "a.vcf").write_bytes(packed)
    with pytest.raises(InputError, match="damaged"):
        open_study(tmp_path, local, genotypes={"p": "a.vcf"}).run("ingest")


def test_joined_files_read_only_if_their_samples_are_the_same(tmp_path):
    first = write_vcf(tmp_path / "a.vcf", [[0, 1]]).read_text()
    (tmp_path / "b.vcf").write_text(first + write_vcf(tmp_path / "b.vcf", [[2, 1]], pos=[900]).read_text())
    assert [row[0] for row in read_rows(tmp_path / "b.vcf", 999, 2)] == [100, 900]
    (tmp_path / "b.vcf").write_text(
        first + write_vcf(tmp_path / "b.vcf", [[2, 1]], ["S001", "S000"]).read_text()
    )
    with pytest.raises(InputError, match="other samples"):
        read_rows(tmp_path / "b.vcf", 999, 2)


@pytest.mark.parametrize("samples", [1, 31, 32, 33, 64, 97])
def test_lines_of_plain_calls_read_as_those_with_another_field(tmp_path, samples):
    """They take different paths, and the calls of one are read 32 at a time."""
    random, lines = np.random.default_rng(samples), {"": [], ":9": []}
    usual = ["0/0", "0/1", "1/0", "1/1", "./.", "0|0", "0|1", "1|0", "1|1", ".|."]
    for pos in range(1, 300):
        cells = random.choice([usual[:5], usual[5:], usual][random.integers(3)], samples).astype(object)
        if pos % 3 == 0:
            cells[random.integers(samples)] = random.choice(["./1", "0|.", "1", "0/1 "])
        name = random.choice([".", "a name", '"q"', "x" * random.integers(1, 70)])
        for extra, own in lines.items():
            site = [
                "1",
                str(pos),
                name,
                "A",
                "." if pos % 7 == 0 else "G",
                ".",
                "PASS",
                ".",
                "GT" + ":GQ" * bool(extra),
            ]
            own.append("\t".join([*site, *(cell + extra for cell in cells)]) + "\n")
    tables = []
    for own in lines.values():
        (tmp_path / "a.vcf").write_text(
            HEADER + "\t".join(f"S{k}" for k in range(samples)) + "\n" + "".join(own)
        )
        source = VcfSource(str(tmp_path / "a.vcf"))
        tables.append(list(source.read(source.splits(1 << 30)[0], ReadOptions(), Tally())))
    assert tables[0] == tables[1]
    assert len(tables[0][0]) > 250
    assert {name.strip("x") for name in tables[0][0]["marker"].drop_null().to_pylist()} == {"a name", "q", ""}


def test_rows_of_many_chunks_keep_their_chromosomes_and_names():
    lines = [
        f"{'12'[pos // 7000 % 2]}\t{pos}\té{pos}\tA\tG\t.\t.\t.\tGT" + "\t0/1" * 240 + "\n"
        for pos in range(20_000)
    ]
    texts = ["".join(lines[start : start + 3000]).encode() for start in range(0, 20_000, 3000)]
    chunks = [Chunk(bytearray(text + bytes(PADDING)), len(text)) for text in texts]
    batches = list(parse_chunks(chunks, ("S",) * 240, ReadOptions(), Tally()))
    rows = [
        row
        for batch in batches
        for row in zip(*batch.select(["chrom", "pos", "marker"]).to_pydict().values(), strict=True)
    ]
    assert len(batches) == 2
    assert rows == [("12"[pos // 7000 % 2], pos, f"é{pos}") for pos in range(20_000)]
