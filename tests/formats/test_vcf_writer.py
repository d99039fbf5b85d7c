import gzip
import subprocess

import numpy as np
import pyarrow as pa
import pytest

from ceara.formats.bgzf import END_BLOCK
from ceara.formats.output import write_bgzf
from ceara.formats.vcf_writer import vcf_header, vcf_records


def obvious_cell(alleles, phased, dosage, counts):
    def number(value):
        return "." if value < 0 else str(value)

    fields = [("|" if phased else "/").join(map(number, alleles))]
    if dosage is not None:
        fields.append("." if np.isnan(dosage) else f"{dosage:.4f}".rstrip("0").rstrip("."))
    return ":".join(fields + [",".join(map(number, values)) for values in counts])


@pytest.mark.parametrize("seed", range(16))
def test_records_match_plain_formatting(seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 9), rng.integers(1, 70))
    alleles = rng.integers(-1, 128 if seed & 1 else 3, (*shape, 2))
    phased = rng.random(shape) < 0.5 if seed & 2 else bool(seed & 4)
    dosages = (
        np.where(rng.random(shape) < 0.1, np.nan, rng.integers(0, 20001, shape) / 1e4) if seed & 4 else None
    )
    counts = (
        {"AD": rng.integers(-1, 32768, (*shape, 2)), "DP": rng.integers(-1, 12, (*shape, 1))}
        if seed & 8
        else {}
    )
    pos = np.sort(rng.integers(1, 3_000_000_000, shape[0]))
    names = [[None, "", "snp_é"][row % 3] for row in range(shape[0])]
    alt = pa.array(["skipped", *["T,GA"] * shape[0]])[1:]

    text = vcf_records(
        "chr1",
        pos,
        ["A"] * shape[0],
        alt,
        alleles,
        marker=names,
        phased=phased,
        dosages=dosages,
        counts=counts,
    )

    fields = ":".join(["GT", *["DS"] * (dosages is not None), *counts])
    lines = bytes(text).decode().split("\n")
    assert lines.pop() == "" and len(lines) == shape[0]
    for row, line in enumerate(lines):
        cells = [
            obvious_cell(
                alleles[row, sample],
                np.broadcast_to(phased, shape)[row, sample],
                None if dosages is None else dosages[row, sample],
                [values[row, sample] for values in counts.values()],
            )
            for sample in range(shape[1])
        ]
        assert line.split("\t") == [
            "chr1",
            str(pos[row]),
            names[row] or ".",
            "A",
            "T,GA",
            *"...",
            fields,
            *cells,
        ]


def test_fields_of_another_shape_are_refused_before_the_kernel():
    with pytest.raises(ValueError, match=r"\(1, 2, 2\).*\(1, 1\)"):
        vcf_records("1", np.array([1]), ["A"], ["C"], np.zeros((1, 2, 2)), dosages=np.zeros((1, 1)))


def test_bcftools_indexes_and_reads_the_file(program, tmp_path):
    rng = np.random.default_rng(0)
    alleles, pos = rng.integers(2, size=(3000, 20, 2)), np.arange(1, 3001)
    header = vcf_header([f"s{i}" for i in range(20)], {"1": 5000}, ["GT", "DS"])
    records = vcf_records(
        "1", pos, ["A"] * 3000, ["C"] * 3000, alleles, phased=True, dosages=alleles.sum(2) / 2
    )
    write_bgzf(path := tmp_path / "a.vcf.gz", [header, records])

    subprocess.run([program("bcftools"), "index", path], check=True)
    query = [program("bcftools"), "query", "-r", "1:2900", "-f", "[%GT %DS ]", path]
    found = subprocess.run(query, check=True, capture_output=True, text=True)

    assert found.stderr == ""
    assert found.stdout == "".join(f"{a}|{b} {(a + b) / 2:g} " for a, b in alleles[2899])


def test_text_that_does_not_compress_still_fits_its_blocks(tmp_path):
    noise = np.random.default_rng(1).bytes(200_000)
    write_bgzf(path := tmp_path / "noise.gz", [noise, b"", b"end"])
    assert gzip.decompress(path.read_bytes()) == noise + b"end"
    assert path.read_bytes().endswith(END_BLOCK)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def failing():
        yield b"half"
        raise KeyboardInterrupt

    write_bgzf(path := tmp_path / "a.gz", [b"old"])
    with pytest.raises(KeyboardInterrupt):
        write_bgzf(path, failing())
    assert list(tmp_path.iterdir()) == [path] and gzip.decompress(path.read_bytes()) == b"old"
