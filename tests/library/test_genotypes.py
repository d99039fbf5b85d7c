"""Genotypes from files and frames, with no study."""

import gc
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ceara
from ceara.formats.genotypes.glow import GLOW_SCHEMA, glow_rows
from tests.support import write_vcf

CALLS = np.array([[0, 1, 2], [2, -1, 0], [1, 1, 0]])
DOSAGES = pd.DataFrame(np.where(CALLS < 0, np.nan, CALLS), ["S1_100", "S1_200", "S1_300"], list("ABC"))
SITES = pd.DataFrame({"chrom": "1", "pos": [100, 200, 300]}, DOSAGES.index)


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    monkeypatch.setattr("ceara.execution.local.usable_cores", lambda: 1)


def test_files_are_aligned_and_leave_nothing_behind(tmp_path):
    write_vcf(tmp_path / "a.vcf", CALLS[:, :2], ["A", "B"])
    write_vcf(tmp_path / "b.vcf", 2 - CALLS[:, 2:], ["C"], ref="G", alt="A")
    genotypes = ceara.read_genotypes(tmp_path / "*.vcf")
    assert any("swapped" in note.text for note in genotypes.notes)
    part, folder = genotypes.with_samples(["C", "B"]), genotypes.lake.location
    del genotypes
    np.testing.assert_array_equal(part.to_frame()[["C", "B"]], DOSAGES[["C", "B"]])
    del part
    gc.collect()
    assert not os.path.exists(folder) and len(os.listdir(tmp_path)) == 2


@pytest.mark.parametrize(
    "frame",
    [
        DOSAGES,
        DOSAGES.T,
        DOSAGES.T.astype("Int64"),
        DOSAGES[::-1],
        SITES.join(DOSAGES),
        SITES.join(DOSAGES).set_index(["chrom", "pos"]),
        SITES.rename(columns=str.upper).assign(REF="A", ALT="G").join(DOSAGES),
    ],
)
def test_each_layout_of_a_frame_gives_the_same_genotypes(frame):
    genotypes = ceara.Genotypes.from_frame(frame)
    table = genotypes.to_frame()
    assert (genotypes.samples, table["pos"].tolist()) == (["A", "B", "C"], [100, 200, 300])
    assert genotypes.has_alleles == ("REF" in frame)
    np.testing.assert_array_equal(table[genotypes.samples], DOSAGES)


def test_markers_without_positions_are_all_kept():
    genotypes = ceara.Genotypes.from_frame(pd.DataFrame(DOSAGES.to_numpy().T))
    np.testing.assert_array_equal(genotypes.to_frame()[["0", "1", "2"]], DOSAGES)
    assert "numbered along one chromosome" in genotypes.notes[0].text


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (DOSAGES.fillna(-9), "-9 for the sample B, at the marker S1_200"),
        (DOSAGES.assign(B="x"), "other than numbers"),
        (DOSAGES.set_axis(list("ABA"), axis=1), "repeats the sample A"),
        (SITES.assign(pos=[1, 2.5, 3]).join(DOSAGES), "marker 2 has no chromosome, or no whole position"),
        (SITES, "no dosages"),
    ],
)
def test_a_bad_frame_is_refused(frame, message):
    with pytest.raises(ceara.InputError, match=message):
        ceara.Genotypes.from_frame(frame)


@pytest.mark.both_sparks
def test_a_session_is_used_and_a_glow_frame_is_read(tmp_path, spark):
    genotypes = ceara.read_genotypes(write_vcf(tmp_path / "a.vcf", CALLS, list("ABC")), spark)
    samples = pa.array(genotypes.samples)
    frame = genotypes.scan(lambda blocks: (glow_rows(block, samples) for block in blocks), GLOW_SCHEMA)
    assert frame.sparkSession is spark
    pd.testing.assert_frame_equal(ceara.Genotypes.from_frame(frame).to_frame(), genotypes.to_frame())
