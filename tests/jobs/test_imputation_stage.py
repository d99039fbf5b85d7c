"""Imputation, from the study file to the new panel."""

import os
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from ceara.conf.sections.quality import LassoSettings
from ceara.formats.beagle import DEBIAN_JAR
from ceara.formats.vcf_writer import vcf_header, vcf_records
from ceara.genome.block import Block
from ceara.genome.errors import InputError
from ceara.models.imputation import assign_folds, fill_by_lasso
from ceara.report.sections.quality import sections
from ceara.transforms.imputation import by_lasso, by_mean
from tests.genotype_files import read_file
from tests.support import open_study, report_results, write_vcf


@pytest.fixture
def beagle(program):
    program("beagle")
    assert os.path.exists(DEBIAN_JAR)


def haplotypes(seed, markers=120, samples=60):
    """Markers x samples x 2, each haplotype a mosaic of six founders."""
    rng = np.random.default_rng(seed)
    founders = rng.permuted(np.tile([0, 0, 0, 1, 1, 1], (markers, 1)), axis=1)
    switches = np.cumsum(rng.random((markers, 2 * samples)) < 0.005, axis=0)
    copied = rng.integers(0, 6, (markers + 1, 2 * samples))[switches, np.arange(2 * samples)]
    return np.take_along_axis(founders, copied, axis=1).reshape(markers, samples, 2)


def masked(calls, share=0.1):
    hidden = np.random.default_rng(2019).random(calls.shape) < share
    return np.where(hidden, -1, calls), hidden & (calls >= 0)


def imputed(folder, spark, imputation, **settings):
    study = open_study(folder, spark, **{"genotypes": {"gbs": "gbs.vcf"}, **settings}, imputation=imputation)
    study.run("imputation")
    return study


def matrix(study, name=None):
    return np.concatenate([block.dosages() for block in study.panel(name).blocks()])


def test_the_mean_makes_a_new_panel_of_what_passed(tmp_path, local):
    calls = [[0, 1, -1, 2], [-1, -1, -1, 2], [0, 0, -1, 2], [2, 0, 0, 0], [1, 1, 1, 0]]
    write_vcf(tmp_path / "gbs.vcf", calls, list("abcd"), chrom=["1", "1", "1", "2", "2"])
    (tmp_path / "samples.csv").write_text("sample,role,population\nd,exclude,x\n")
    settings = {"quality": {"max_heterozygosity": 1}, "samples": "samples.csv"}
    study = imputed(tmp_path, local, {"method": "mean", "min_maf": 0.1}, **settings)
    assert matrix(study).tolist() == [[0, 1, 0.5], [2, 0, 0], [1, 1, 1]]
    assert np.isnan(matrix(study, "gbs")).sum() == 5
    summary = study.table("imputation_summary")
    assert summary[["variants", "added", "dropped", "filled"]].to_numpy().tolist() == [
        [1, 0, 2, 2],
        [2, 0, 0, 0],
    ]
    assert "gbs_imputed" in sections(report_results({"imputation_summary": summary}))[0].parts[0].text

    layout, notes = study.panel().layout, study.table("notes")
    (tmp_path / "samples.csv").write_text("sample,role,population\nd,exclude,other\n")
    assert "imputation" in study.run("names").ran
    assert study.panel().layout.digest == layout.digest
    assert notes["text"].isin(study.table("notes")["text"]).all()
    assert list(study.table("clones")["clone"]) == ["a", "b", "c"]


def test_several_alleles_never_add_up_to_more_than_two():
    calls = np.array([[1, 0, 1, -1], [1, 1, 0, -1], [0, 1, 1, -1]])
    [block] = by_mean([Block.of_arrays("1", [5] * 3, ["A"] * 3, list("CGT"), calls=calls)], Counter())
    assert block.calls()[:, 3].sum() == 2


@pytest.mark.parametrize("size", [7, 50, 300])
def test_the_lasso_does_not_depend_on_blocks(size):
    calls, hidden = masked(haplotypes(1, markers=300, samples=30).sum(axis=2))
    whole = Block.of_arrays("1", np.arange(1, 301), ["A"] * 300, ["G"] * 300, calls=calls)
    blocks = [whole.take(slice(start, start + size)) for start in range(0, 300, size)]
    counts, how = Counter(), LassoSettings(predictors=4, flank=12, folds=3)
    found = np.concatenate([block.dosages() for block in by_lasso(blocks, counts, how, seed=5)])
    expected = fill_by_lasso(whole.dosages(), slice(None), assign_folds(30, 3, 5), predictors=4, flank=12)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert counts["filled"] == hidden.sum()


def test_beagle_fills_and_phases_sites_that_it_would_refuse(tmp_path, local, beagle):
    truth = haplotypes(2)
    truth[10] *= 1 - truth[9]
    calls, hidden = masked(truth.sum(axis=2))
    pos = 3_000_000_000 + 5000 * np.arange(120)
    pos[10] = pos[9]
    names, alt = (
        [f"clone {number}" for number in range(60)],
        ["T" if row == 10 else "G" for row in range(120)],
    )
    write_vcf(tmp_path / "gbs.vcf", calls, names, chrom=["chr 1"] * 119 + ["scaffold9"], pos=pos, alt=alt)
    study = imputed(tmp_path, local, "beagle")
    found, first = matrix(study), np.concatenate([b.haplotypes() for b in study.panel().blocks()])[:119]
    assert study.panel().samples == names and list(study.table("dosages")["pos"]) == list(pos)
    assert np.array_equal(found[~hidden], calls[~hidden])
    assert (found == truth.sum(axis=2))[hidden].mean() > 0.9
    assert first.min() == 0 and (first[9] + first[10]).max() == 1
    flipped = [(first[:, s, 0] != truth[:119, s, 0])[calls[:119, s] == 1] for s in range(60)]
    assert np.concatenate([np.diff(one) for one in flipped]).mean() < 0.05  # Switch errors.


@pytest.mark.parametrize("phased", [True, False])
def test_beagle_imputes_up_to_a_reference_on_the_other_strand(tmp_path, local, beagle, phased):
    truth, pos = haplotypes(3), 5000 * np.arange(1, 121)
    lines = vcf_records("Chromosome01", pos, ["A"] * 120, ["G"] * 120, truth[:, :45], phased=phased)
    (tmp_path / "wgs.vcf").write_bytes(vcf_header([f"w{n}" for n in range(45)], {}) + bytes(lines))
    calls = truth[:, 45:].sum(axis=2)
    # Every fourth site, with REF and ALT swapped and complemented; and one that the reference lacks.
    write_vcf(tmp_path / "gbs.vcf", [*(2 - calls[::4]), calls[0]], pos=[*pos[::4], 999_999], ref="C", alt="T")
    panels = {"gbs": "gbs.vcf", "wgs": "wgs.vcf"}
    study = imputed(tmp_path, local, {"method": "beagle", "reference": "wgs"}, genotypes=panels)
    found, block = matrix(study), next(study.panel().blocks())
    assert set(zip(block.ref, block.alt, strict=True)) == {("A", "G")}
    assert np.array_equal(found[::4], calls[::4])
    assert np.abs(found - calls).mean() < 0.1
    assert np.nanmedian(block.measure("dosage_r2")) > 0.8
    assert study.table("imputation_summary")[["variants", "added", "dropped"]].to_numpy().tolist() == [
        [120, 90, 1]
    ]


@pytest.mark.parametrize(
    "imputation, cause",
    [
        ({"method": "beagle", "beagle": {"jar": "absent.jar"}}, "absent.jar"),
        ({"method": "beagle", "beagle": {"jar": "gbs.vcf"}}, "Beagle stopped.*is Beagle 5"),
        ({"method": "beagle", "reference": "gbs"}, "other than the target"),
        ({"method": "lasso", "reference": "wgs"}, "only Beagle"),
    ],
)
def test_refusals(tmp_path, local, imputation, cause):
    write_vcf(tmp_path / "gbs.vcf", [[0, 1], [-1, 2]])
    with pytest.raises(InputError, match=cause):
        imputed(tmp_path, local, imputation)


NRCRI = {
    "imputed": "chr1_DCas20_5510_WA_REFimputedAndFiltered.vcf.gz",
    "raw": "unimputed/chr1_DCas20_5440.vcf.gz",
}


def accuracy(found, truth):
    return {"rmse": np.sqrt(np.mean((found - truth) ** 2)), "right": np.mean(np.floor(found + 0.5) == truth)}


@pytest.mark.slow
@pytest.mark.parametrize("kind", NRCRI)
def test_both_methods_beat_the_mean_on_real_calls(tmp_path, local, shared, beagle, kind):
    """Prints the figures of docs/quality.md."""
    content = read_file(shared / "data/nrcri" / NRCRI[kind])
    truth, (_, pos, ref, alt) = content.matrix("calls"), map(np.array, zip(*content.sites, strict=True))
    used = (truth >= 0).mean(axis=1) >= 0.2
    calls, hidden = masked(truth[used])
    write_vcf(tmp_path / "gbs.vcf", calls, pos=pos[used], ref=ref[used], alt=alt[used])
    scores = pd.DataFrame(
        {
            method: accuracy(matrix(imputed(tmp_path, local, method))[hidden], truth[used][hidden])
            for method in ("mean", "lasso", "beagle")
        }
    ).T
    print(f"\n{kind}: {calls.shape}, {hidden.sum():,} calls masked\n{scores.round(4)}")
    assert (scores["rmse"][1:] < scores["rmse"]["mean"]).all()
    assert (scores["right"][1:] > scores["right"]["mean"]).all()


@pytest.mark.slow
def test_a_reference_panel_raises_the_density_of_real_calls(tmp_path, local, shared, beagle):
    content = read_file(shared / "data/nrcri" / NRCRI["imputed"])
    truth, (_, pos, ref, alt) = content.matrix("haplotypes"), map(np.array, zip(*content.sites, strict=True))
    in_target, sparse = np.arange(truth.shape[1]) % 4 == 0, np.arange(len(truth)) % 10 == 0
    calls, known = truth[:, in_target].sum(axis=2), truth[:, ~in_target]
    header = vcf_header([f"w{number}" for number in range(known.shape[1])], {})
    (tmp_path / "wgs.vcf").write_bytes(header + bytes(vcf_records("1", pos, ref, alt, known, phased=True)))
    write_vcf(tmp_path / "gbs.vcf", calls[sparse], pos=pos[sparse], ref=ref[sparse], alt=alt[sparse])
    panels = {"gbs": "gbs.vcf", "wgs": "wgs.vcf"}
    found = matrix(imputed(tmp_path, local, {"method": "beagle", "reference": "wgs"}, genotypes=panels))
    means = np.broadcast_to(known.sum(axis=2).mean(axis=1, keepdims=True), calls.shape)
    by_beagle, by_means = (accuracy(values[~sparse], calls[~sparse]) for values in (found, means))
    print(
        f"\n{calls.shape} from {known.shape}, {sparse.sum()} sites given: Beagle {by_beagle}, mean {by_means}"
    )
    assert by_beagle["rmse"] < by_means["rmse"] / 2
