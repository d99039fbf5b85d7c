from itertools import chain

import numpy as np
import pandas as pd
import pytest

from ceara.store import parquet_files
from ceara.store.site_table import SiteTable
from tests.support import assert_same_tables, open_study, write_vcf


def discovered(folder, spark):
    folder.mkdir()
    random = np.random.default_rng(3)
    frequencies = np.repeat(random.choice([0, 0, 1, 1, 0.4], (600, 2)), [4, 12], axis=1)
    chrom = np.repeat(["chr2", "chr10", "scaffold"], [400, 199, 1])
    pos, alt = 10 * (np.arange(600) * 3 // 4 + 1), np.tile(["C", "G", "T"], 200)
    write_vcf(folder / "a.vcf", random.binomial(2, frequencies), chrom=chrom, pos=pos, alt=alt)
    roles = {"sample": [f"S{k:03}" for k in range(16)], "role": ["donor"] * 4 + ["recipient"] * 12}
    pd.DataFrame(roles).to_csv(folder / "s.csv", index=False)
    markers = {"discover_in": "p", "panel_size": 4, "distance_window": 20}
    study = open_study(folder, spark, genotypes={"p": "a.vcf"}, samples="s.csv", markers=markers)
    study.run("introgression")
    return study


@pytest.fixture
def small_pieces(monkeypatch):
    def shrink():
        monkeypatch.setattr(parquet_files, "_ROW_GROUP", 7)
        monkeypatch.setattr("ceara.store.assembler.BLOCK_CALLS", 16 * 23)
        monkeypatch.setattr("ceara.analyses.markers.diagnostic._ROWS_THROUGH_DRIVER", 0)

    return shrink


def test_each_block_gets_the_rows_of_its_stretch(tmp_path, local, small_pieces):
    small_pieces()
    study = discovered(tmp_path / "a", local)
    whole, table = study.table("discovered_markers"), study.snapshot().site_table("discovered_markers")
    assert len(table.parts) > 20
    sent = SiteTable.of_rows(study.lake.executor, study.snapshot().read_arrow("discovered_markers"))
    for block, near in chain.from_iterable(
        own.beside(study.panel().blocks(read=())) for own in (table, sent)
    ):
        inside = (whole["chrom"] == block.chrom) & whole["pos"].between(block.pos[0], block.pos[-1])
        assert near.to_pylist() == whole[inside].to_dict("records")


def test_markers_do_not_depend_on_how_their_tables_are_cut(tmp_path, local, small_pieces):
    whole = discovered(tmp_path / "a", local)
    small_pieces()
    assert len(whole.table("diagnostic_markers")) > 100
    assert_same_tables(whole, discovered(tmp_path / "b", local))
