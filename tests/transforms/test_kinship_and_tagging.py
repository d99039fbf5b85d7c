"""Kinships, LD tagging and the threshold sweep against dense formulas, and GCTA's against PLINK 1.9."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import ceara
from ceara.analyses.kinships import Kinships
from ceara.transforms.kinship import kinships
from tests.support import linked_calls, open_study, write_vcf


def a_mat(dosages):
    p = np.nanmean(dosages, axis=1, keepdims=True) / 2
    kept = (np.minimum(p, 1 - p) >= 0.5 / dosages.shape[1] - 1e-12).ravel()
    centred = np.nan_to_num(dosages - 2 * p)[kept]
    return centred.T @ centred / (2 * p * (1 - p))[kept].sum()


@pytest.fixture(scope="module")
def swept(tmp_path_factory, local):
    """A third of the sites follow one donor segment, and half of those are listed as diagnostic."""
    folder, random = tmp_path_factory.mktemp("kinship"), np.random.default_rng(2)
    calls = linked_calls(random, 450, 150)
    calls[:150] = np.where(random.random((150, 150)) < 0.85, random.binomial(2, 0.3, 150), calls[:150])
    calls[random.random(calls.shape) < 0.03] = -1
    dosages = np.where(
        calls < 0, np.nan, np.clip(calls + (calls == 1) * random.normal(0, 0.2, calls.shape), 0, 2).round(2)
    )
    write_vcf(folder / "a.vcf", calls, dosages=dosages)
    pd.DataFrame({"chrom": 1, "pos": np.arange(100, 15_001, 200), "donor_allele": "G"}).to_csv(
        folder / "m.csv", index=False
    )
    study = open_study(
        folder,
        local,
        genotypes={"p": "a.vcf"},
        markers={"file": "m.csv"},
        spark={"partitions": 3},
        methods="published",
    )
    study.run("kinship")
    return study, dosages, study.table("markers")


def test_ld_is_the_sum_and_the_largest_of_r2(swept):
    _, dosages, markers = swept
    diagnostic, varies = markers["kind"] == "strict", np.nanstd(dosages, axis=1) > 0
    filled = np.where(np.isnan(dosages), np.nanmean(dosages, axis=1, keepdims=True), dosages)
    r2 = np.corrcoef(filled[varies])[np.ix_(~diagnostic[varies], diagnostic[varies])] ** 2
    np.testing.assert_allclose(markers.loc[varies & ~diagnostic, "total_ld"], r2.sum(axis=1), rtol=1e-4)
    np.testing.assert_allclose(markers.loc[varies & ~diagnostic, "max_ld"], r2.max(axis=1), rtol=1e-4)
    assert markers.loc[diagnostic, "total_ld"].isna().all()
    assert (markers.loc[~varies & ~diagnostic, "total_ld"] == 0).all()


def test_the_three_kinships_are_a_mats(swept):
    study, dosages, markers = swept
    for name, rows in {
        "all": slice(None),
        "donor": markers["kind"] != "other",
        "background": markers["kind"] == "other",
    }.items():
        np.testing.assert_allclose(
            Kinships(study.snapshot().read_arrow).load(name).matrix, a_mat(dosages[rows]), atol=1e-5
        )


def test_the_sweep_holds_true_correlations_and_finds_the_segment(swept):
    study, dosages, markers = swept
    sweep, diagnostic, upper = study.table("tag_sweep"), markers["kind"] == "strict", np.triu_indices(150, 1)
    assert len(sweep) == 13
    for row in sweep.query("tags > 0").itertuples():
        tags = markers[row.statistic] > row.threshold
        parts = [
            a_mat(dosages[rows])[upper] for rows in (tags, diagnostic, ~tags & ~diagnostic, tags | diagnostic)
        ]
        found = (row.tag_vs_diagnostic, row.tag_vs_background, row.donor_vs_background)
        np.testing.assert_allclose(found, np.corrcoef(parts)[[0, 0, 3], [1, 2, 2]], atol=1e-4)
    tagged = markers["kind"] == "tag"
    assert sweep.query("chosen")["tags"].item() == tagged.sum()
    assert tagged[1:150:2].all()
    assert tagged[150:].mean() < 0.1


def test_other_methods(swept, program, tmp_path):
    study, dosages, _ = swept
    flags = [
        "--vcf",
        study.folder / "a.vcf",
        "--double-id",
        "--maf",
        "0.05",
        "--make-rel",
        "square",
        "--out",
        tmp_path / "g",
    ]
    subprocess.run([program("plink1.9"), "--memory", "512", *flags], check=True, capture_output=True)
    gcta = kinships(study.panel(), method="gcta", maf=0.05, hard_calls=True)["all"]
    np.testing.assert_allclose(gcta.matrix, np.loadtxt(tmp_path / "g.rel"), atol=2e-5)

    calls = np.rint(dosages)
    p = np.nanmean(calls, axis=1, keepdims=True) / 2
    coded = np.select([calls == 0, calls == 1, calls == 2], [-2 * p**2, 2 * p * (1 - p), -2 * (1 - p) ** 2])
    expected = coded.T @ coded / ((2 * p * (1 - p)) ** 2).sum()
    np.testing.assert_allclose(kinships(study.panel(), method="dominance")["all"].matrix, expected, atol=1e-5)


def test_a_panel_that_is_summed_in_integers_gives_a_mat():
    random = np.random.default_rng(4)
    dosages = random.binomial(2, random.beta(0.5, 0.5, (20_000, 1)), (20_000, 1000)).astype(np.float32)
    dosages[random.random(dosages.shape) < 0.1] = np.nan
    frame = pd.DataFrame(dosages.T).rename(index="c{}".format, columns=lambda site: f"S1_{site + 1}")
    found = ceara.kinship(ceara.Genotypes.from_frame(frame)).to_frame()
    np.testing.assert_allclose(found, a_mat(dosages.astype(float)), atol=1e-5)
