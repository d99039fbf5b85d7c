"""``ceara.kinship`` against VanRaden's formula."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd

_SCRIPT = (
    "import ceara, sys; ceara.kinship(ceara.read_genotypes(sys.argv[1])).to_frame().to_pickle(sys.argv[2])"
)


def test_a_real_file_gives_vanradens_kinship_without_java(shared, tmp_path):
    path = shared / "data/embrapa/dosage.tsv.gz"
    environment = {**os.environ, "JAVA_HOME": str(tmp_path / "none"), "PATH": ""}
    subprocess.run([sys.executable, "-c", _SCRIPT, path, tmp_path / "k.pkl"], env=environment, check=True)
    kinship = pd.read_pickle(tmp_path / "k.pkl")
    table = pd.read_csv(path, sep="\t")
    dosages = table[kinship.index].to_numpy(float)
    p = np.nanmean(dosages, axis=1, keepdims=True) / 2
    centred = np.nan_to_num(dosages - 2 * p)
    assert list(kinship.columns) == list(kinship.index) == list(table.columns[-len(kinship) :])
    np.testing.assert_allclose(kinship, centred.T @ centred / (2 * p * (1 - p)).sum(), atol=1e-4)
