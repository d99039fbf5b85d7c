"""Quality control keeps the sites and samples that VCFtools and PLINK keep."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from ceara.genome.errors import InputError
from ceara.report.pictures import picture
from ceara.report.sections.quality import sections
from ceara.report.style import house_style
from tests.support import open_study, report_results, write_vcf

SITES, SAMPLES = 600, 40
HEADER = """##fileformat=VCFv4.2
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Depth">
"""


@pytest.fixture(scope="module")
def vcf(tmp_path_factory):
    """Crowded sites on two chromosomes, with every measure spread across its threshold."""
    rng = np.random.default_rng(7)
    calls = rng.binomial(2, rng.beta(0.6, 1.5, (SITES, 1)), (SITES, SAMPLES))
    calls[(calls == 1) & (rng.random((SITES, 1)) < 0.2)] = 2
    calls[rng.random(calls.shape) < rng.beta(1, 4, (SITES, 1)) + rng.beta(1, 12, SAMPLES)] = -1
    depths = rng.poisson(rng.uniform(1, 14, (SITES, 1)), calls.shape)
    lines = [
        "\t".join(
            ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *(f"s{n}" for n in range(SAMPLES))]
        )
    ]
    for row, pos in enumerate(np.cumsum(rng.integers(1, 7, (2, SITES // 2)), axis=1).ravel()):
        cells = [
            f"{['0/0', '0/1', '1/1', './.'][call]}:{'.' if call < 0 and depth % 2 else depth}"
            for call, depth in zip(calls[row], depths[row], strict=True)
        ]
        info = f"AR2={row % 10 / 10};DR2={row % 7 / 10}"
        lines.append("\t".join([f"{1 + 2 * row // SITES}\t{pos}\tm{row}\tA\tG\t.\t.\t{info}\tGT:DP", *cells]))
    path = tmp_path_factory.mktemp("quality") / "calls.vcf"
    path.write_text(HEADER + "\n".join(lines) + "\n")
    return path


def checked(folder, spark, panel, quality, /, **settings):
    study = open_study(folder, spark, genotypes={"gbs": panel}, quality=quality, **settings)
    study.run("quality")
    return study


def sites_of(frame):
    return [(str(chrom), pos) for chrom, pos in frame.iloc[:, :2].itertuples(index=False)]


def vcftools_sites(program, vcf, folder, options):
    source = "--gzvcf" if vcf.suffix == ".gz" else "--vcf"
    command = [program("vcftools"), source, vcf, *options.split(), "--kept-sites", "--out", folder / "peer"]
    subprocess.run(command, check=True, capture_output=True)
    return sites_of(pd.read_csv(folder / "peer.kept.sites", sep="\t"))


@pytest.mark.parametrize(
    "masks, quality, options",
    [
        ({"min_depth": 3, "max_depth": 12}, {"min_call_rate": 0.5}, "--minDP 3 --maxDP 12 --max-missing 0.5"),
        (
            {"min_depth": 6},
            {"min_mean_depth": 4, "max_mean_depth": 9.3},
            "--minDP 6 --min-meanDP 4 --max-meanDP 9.3",
        ),
        ({}, {"min_maf": 0.05, "min_hwe_p": 0.01, "thin": 5}, "--maf 0.05 --hwe 0.01 --thin 5"),
    ],
)
def test_the_same_sites_as_vcftools(tmp_path, local, program, vcf, masks, quality, options):
    study = checked(tmp_path, local, {"files": str(vcf), **masks}, quality)
    expected = vcftools_sites(program, vcf, tmp_path, options)
    assert 50 < len(expected) < SITES - 50
    assert sites_of(study.table("dosages")) == expected
    assert study.table("quality_steps")["left"].iloc[-1] == len(expected)


def test_the_same_sites_as_vcftools_on_real_calls(tmp_path, local, program, shared):
    vcf = shared / "data/nrcri/unimputed/chr1_DCas20_5440.vcf.gz"
    quality = {"min_call_rate": 0.2, "max_mean_depth": 60, "min_maf": 0.01, "min_hwe_p": 1e-6, "thin": 5}
    study = checked(tmp_path, local, {"files": str(vcf), "min_depth": 5, "max_depth": 50}, quality)
    options = "--minDP 5 --maxDP 50 --max-missing 0.2 --max-meanDP 60 --maf 0.01 --hwe 1e-6 --thin 5"
    assert sites_of(study.table("dosages")) == vcftools_sites(program, vcf, tmp_path, options)
    assert (study.table("quality_steps")["removed"] > 0).all()


def test_the_same_samples_sites_and_counts_as_plink(tmp_path, local, program, vcf):
    quality = {"min_sample_call_rate": 0.7, "min_call_rate": 0.75, "min_hwe_p": 0.01, "min_maf": 0.1}
    study = checked(tmp_path, local, str(vcf), quality, spark={"partitions": 5})
    options = [
        "--mind",
        "0.3",
        "--geno",
        "0.25",
        "--hwe",
        "0.01",
        "--maf",
        "0.1",
        "--make-bed",
        "--memory",
        "256",
        "--threads",
        "1",
    ]
    command = [program("plink1.9"), "--vcf", vcf, *options, "--out", tmp_path / "peer"]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    dosages, steps = study.table("dosages"), study.table("quality_steps")
    assert sites_of(dosages) == sites_of(pd.read_csv(tmp_path / "peer.bim", sep="\t", header=None)[[0, 3]])
    assert list(dosages.columns[4:]) == list(pd.read_csv(tmp_path / "peer.fam", sep=" ", header=None)[1])
    assert f"\n{steps['removed'][0]} people removed" in log
    assert f"\n{steps['removed'][1]} variants removed due to missing" in log
    assert (steps["removed"] > 0).all()
    with house_style():
        [section] = sections(
            report_results({name: study.table(name) for name in study.tables() if "geno" not in name})
        )
        assert all(picture(part.figure) for part in section.parts if hasattr(part, "figure"))
    assert f"{SITES - len(dosages)} variants" in section.findings[0]


def test_imputation_quality_bounds_are_inclusive(tmp_path, local, vcf):
    study = checked(tmp_path, local, str(vcf), {"min_allelic_r2": 0.7, "min_dosage_r2": 0.3})
    assert len(study.table("dosages")) == sum(row % 10 >= 7 and row % 7 >= 3 for row in range(SITES))


def test_heterozygosity_exclusions_and_absent_measures(tmp_path, local):
    calls = [[1, 0, 0, 0, 2], [1, 1, 0, -1, 0], [1, 2, 2, 1, 0], [0, 0, 0, 0, 2]]
    (tmp_path / "samples.csv").write_text("sample,role\ne,exclude\n")
    quality = {"min_heterozygosity": 0.25, "max_heterozygosity": 0.5, "min_maf": 0.01, "min_dosage_r2": 0.5}
    vcf = write_vcf(tmp_path / "x.vcf", calls, list("abcde"))
    study = checked(tmp_path, local, str(vcf), quality, samples="samples.csv")
    np.testing.assert_allclose(study.table("sample_quality")["heterozygosity"], [3 / 4, 1 / 4, 0, 1 / 3])
    dropped = study.table("dropped_samples")[["sample", "step"]].to_numpy().tolist()
    assert dropped == [["a", "max_heterozygosity"], ["c", "min_heterozygosity"]]
    assert list(study.table("dosages")["pos"]) == [200, 300]
    assert study.table("notes").query("level == 'warning'")["text"].str.contains("without INFO/DR2").any()


def test_a_site_with_several_alleles_is_judged_once(tmp_path, local):
    rows = [
        f"1\t{pos}\t.\tA\tC,T\t.\t.\t.\tGT\t{calls}"
        for pos, calls in ((5, "1/2\t0/1\t1/1"), (9, "1/1\t1/1\t1/2"))
    ]
    header = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc"
    (tmp_path / "x.vcf").write_text(HEADER + "\n".join([header, *rows]) + "\n")
    study = checked(tmp_path, local, "x.vcf", {"min_maf": 0.3, "thin": 2})
    assert list(study.table("dosages")["pos"]) == [5, 5]
    assert list(study.table("sample_quality")["heterozygosity"]) == [0.5, 0.5, 0.5]


@pytest.mark.parametrize(
    "quality, cause",
    [
        ({"min_mean_depth": 500}, "min_mean_depth: 500 leaves no site"),
        ({"min_sample_call_rate": 1}, "leaves no sample"),
        ({"panels": "wgs"}, "quality.panels names wgs"),
        ({"min_depth": 4}, "genotypes.<panel>.min_depth"),
    ],
)
def test_refusals(tmp_path, local, vcf, quality, cause):
    with pytest.raises(InputError, match=cause):
        checked(tmp_path, local, str(vcf), quality)


def test_each_named_panel_is_filtered_and_the_others_are_not(tmp_path, local):
    panels = {name: str(write_vcf(tmp_path / f"{name}.vcf", [[0, 0], [0, 1]])) for name in "abc"}
    quality = {"panels": ["a", "b"], "min_maf": 0.1}
    study = open_study(tmp_path, local, genotypes=panels, target="a", quality=quality)
    study.run("quality")
    assert [sum(map(len, study.panel(name).blocks())) for name in "abc"] == [1, 1, 2]
