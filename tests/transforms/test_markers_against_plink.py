"""Pruning and Hamming distances against PLINK 1.9, and discovery against a loop over sites."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from ceara.execution.frames import collect
from ceara.models.diagnostic_markers import DonorDistance, choose_panels
from ceara.transforms.discovery import window_distances
from ceara.transforms.pruning import pruned_sites
from tests.support import linked_calls, open_study, write_vcf


def plink(program, vcf, out, *flags):
    common = [
        "--vcf",
        vcf,
        "--double-id",
        "--allow-extra-chr",
        "--set-missing-var-ids",
        "S@_#",
        "--memory",
        512,
    ]
    subprocess.run(
        [program("plink1.9"), *map(str, [*common, *flags, "--out", out])], check=True, capture_output=True
    )


def kept_by_both(program, tmp_path, spark, vcf, rule):
    plink(program, vcf, tmp_path / "p", "--indep-pairwise", *rule)
    study = open_study(tmp_path, spark, genotypes={"p": str(vcf)})
    study.run("ingest")
    kept = collect(pruned_sites(study.panel(), *rule))
    ours = ("S" + kept["chrom"] + "_" + kept["pos"].astype(str)).tolist()
    return ours, (tmp_path / "p.prune.in").read_text().split()


@pytest.mark.parametrize(
    ("samples", "missing", "rule"),
    [(70, 0, (50, 10, 0.3)), (70, 0.15, (50, 10, 0.3)), (9, 0.3, (50, 10, 0.3)), (130, 0.02, (20, 7, 0.5))],
)
def test_pruning_keeps_plinks_set(program, tmp_path, local, monkeypatch, samples, missing, rule):
    monkeypatch.setattr("ceara.store.assembler.BLOCK_CALLS", 37 * samples)
    calls = linked_calls(np.random.default_rng(samples), 3000, samples, missing)
    calls[5], calls[9] = 1, -1
    vcf = write_vcf(tmp_path / "a.vcf", calls, chrom=np.repeat(["1", "2", "3"], [1793, 1200, 7]))
    ours, theirs = kept_by_both(program, tmp_path, local, vcf, rule)
    assert 100 < len(theirs) < 2500
    assert ours == theirs


@pytest.mark.parametrize(
    "file",
    ["heliconius/heliconius92.chr18.500001-1500000.phased.vcf.gz", "nrcri/unimputed/chr1_DCas20_5440.vcf.gz"],
)
def test_pruning_keeps_plinks_set_on_real_calls(program, shared, tmp_path, local, file):
    ours, theirs = kept_by_both(program, tmp_path, local, shared / "data" / file, (50, 10, 0.3))
    assert ours == theirs


def test_distances_are_plinks(program, tmp_path, local):
    vcf = write_vcf(tmp_path / "a.vcf", linked_calls(np.random.default_rng(1), 250, 20, 0.1))
    study = open_study(tmp_path, local, genotypes={"p": "a.vcf"})
    study.run("ingest")
    samples = study.panel().samples
    windows = collect(window_distances(study.panel(), samples[:3], samples[3:], 100))
    assert windows["snps"].tolist() == [100, 100, 50]
    for window in windows.itertuples():
        plink(
            program,
            vcf,
            tmp_path / "d",
            "--chr",
            1,
            "--from-bp",
            window.start,
            "--to-bp",
            window.end,
            "--distance",
            "square",
        )
        np.testing.assert_allclose(
            window.distances, np.loadtxt(tmp_path / "d.dist")[:3, 3:].mean(axis=0), rtol=2e-5
        )


def test_distances_over_many_sites_are_those_of_a_loop_over_pairs():
    random = np.random.default_rng(2)
    calls = np.where(random.random((700, 37)) < 0.1, -1, random.integers(0, 3, (700, 37))).astype(np.int8)
    calls[:400, 0], calls[:400, 5] = 0, 2  # As far apart as two samples can be.
    distance = DonorDistance(37, np.array([0, 36]))
    distance.add(calls[:300])
    distance.add(calls[300:])
    dosages = np.where(calls < 0, np.nan, calls)
    pq = np.nanmean(dosages, axis=1) / 2 * (1 - np.nanmean(dosages, axis=1) / 2)
    weights, apart = pq * (1 - pq), [abs(dosages - dosages[:, [donor]]) for donor in (0, 36)]
    expected = [np.nansum(own, axis=0) * weights.sum() / (weights @ ~np.isnan(own)) for own in apart]
    np.testing.assert_allclose(distance.mean(), np.mean(expected, axis=0))


def test_an_outlier_window_borrows_the_nearest_panel():
    windows = pd.DataFrame(
        {"chrom": ["1", "1", "1", "2"], "start": [1, 100, 900, 1], "end": [99, 199, 999, 99]}
    )
    distances = np.array([[9, 8, 1], [1, np.nan, 2], [1, 8, 10], [0, 1, 0]], float)
    chosen = choose_panels(windows, distances, 1, 5)
    assert chosen.dropped.tolist() == [False, True, False, True]
    assert chosen.members.ravel().tolist() == [0, 0, 2, 1]


@pytest.mark.parametrize("panel_size", [4, "all"])
def test_discovery_is_the_rule_applied_site_by_site(tmp_path, local, panel_size):
    random = np.random.default_rng(5)
    frequencies = np.repeat(random.choice([0, 0, 1, 1, 0.4], (600, 2)), [4, 12], axis=1)
    calls = np.where(random.random((600, 16)) < 0.25, -1, random.binomial(2, frequencies))
    names = [f"S{k:03}" for k in range(16)]
    write_vcf(tmp_path / "a.vcf", calls, names)
    pd.DataFrame({"sample": names, "role": ["donor"] * 4 + ["recipient"] * 10 + [None, "exclude"]}).to_csv(
        tmp_path / "s.csv", index=False
    )
    markers = {"discover_in": "p", "panel_size": panel_size, "distance_window": 20}
    study = open_study(tmp_path, local, genotypes={"p": "a.vcf"}, samples="s.csv", markers=markers)
    study.run("markers")

    expected = {}
    if panel_size != "all":
        windows, panels = study.table("window_distances"), study.table("recipient_panels")
    for row, pos in enumerate(range(100, 60_001, 100)):
        members = range(4, 14)
        if panel_size != "all":
            nearest = windows["window"][np.maximum(windows["start"] - pos, pos - windows["end"]).idxmin()]
            members = [names.index(name) for name in panels.loc[panels["window"] == nearest, "sample"]]
        donor, recipient = (
            [call for call in calls[row, list(group)] if call >= 0] for group in (range(4), members)
        )
        if len(donor) >= 2 and len(recipient) >= len(members) / 2 and set(recipient) in ({0}, {2}):
            frequency = abs(np.mean(donor) - recipient[0]) / 2
            if frequency > 0:
                expected[pos] = (
                    "strict" if frequency == 1 else "donor_polymorphic",
                    "A" if recipient[0] else "G",
                )
    found = study.table("markers").query("kind != 'other'")
    assert len(expected) > 100
    assert (
        dict(zip(found["pos"], zip(found["kind"], found["donor_allele"], strict=True), strict=True))
        == expected
    )
