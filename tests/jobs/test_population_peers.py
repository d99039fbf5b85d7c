"""The population stage against VCFtools, PLINK 1.9 and PHYLIP, to the precision that they print."""

import gzip
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import squareform

from tests.population_support import admixed, assert_printed, phylip_tree, printed, run_in, splits
from tests.support import open_study, write_vcf


def real_calls(paths, out, missing):
    """The GT of some VCFs as one, with a share of the calls masked. Returns the samples."""
    random, lines = np.random.default_rng(0), ["##fileformat=VCFv4.2"]
    for path in paths:
        with gzip.open(path, "rt") as file:
            header, *records = (line.rstrip().split("\t") for line in file if not line.startswith("##"))
        lines += ["\t".join(header)] * (len(lines) == 1)
        for cells in records:
            masked = (random.random(len(cells) - 9) < missing).tolist()
            calls = ["./." if gone else cell[:3] for gone, cell in zip(masked, cells[9:], strict=True)]
            lines.append(
                "\t".join([*cells[:2], f"S{cells[0]}_{cells[1]}", *cells[3:5], ".\t.\t.\tGT", *calls])
            )
    out.write_text("\n".join(lines) + "\n")
    return header[9:]


def simulated_calls(out, missing):
    """Dense sites, so that some lie on windows' edges, with constant ones among them."""
    calls = admixed(7, clones=45, markers=900, missing=missing)[0]
    calls[::40] = np.minimum(calls[::40], 0)
    calls[3, :30] = -1 if missing else 2
    pos = np.sort(np.random.default_rng(7).choice(np.arange(1, 1500), 450, replace=False))
    write_vcf(out, calls, chrom=np.repeat(["1", "2"], 450), pos=np.tile(pos, 2))
    return [f"S{i:03}" for i in range(45)]


def _case(name, missing):
    slow = name != "simulated"
    return pytest.param((name, missing), id=f"{name}-{missing}", marks=[pytest.mark.slow] * slow)


@pytest.fixture(
    scope="module",
    params=[
        *(_case(name, missing) for name in ("simulated", "heliconius", "nrcri") for missing in (0, 0.15)),
    ],
)
def case(request, tmp_path_factory, local):
    (name, missing), folder = request.param, tmp_path_factory.mktemp("peers")
    if name == "simulated":
        samples, window = simulated_calls(folder / "in.vcf", missing), 100
    else:
        data = request.getfixturevalue("shared") / "data" / name
        files = sorted(data.glob("*.vcf.gz"), key=lambda path: int(re.search(r"chr(\d+)", path.name)[1]))
        samples = real_calls(files, folder / "in.vcf", missing)
        window = 10_000 if name == "heliconius" else 500_000
    sheet = pd.DataFrame({"sample": samples, "population": [*"aabbbc" * 100][: len(samples)]})
    sheet["population"] = sheet["population"].sort_values().to_numpy()
    sheet.to_csv(folder / "samples.csv", index=False)
    for population, rows in sheet.groupby("population"):
        rows["sample"].to_csv(folder / population, index=False, header=False)
    reach = window // 10 if name == "heliconius" else window
    population = {
        "admixture": False,
        "pca": {"maf": 0.01, "components": 4, "loadings": 0},
        "diversity": {"window": window, "step": window // 2, "by_site": True},
        "ld": {
            "max_markers": "all",
            "max_distance": reach,
            "bin_width": reach // 5,
            "chromosome_maps": False,
        },
    }
    population["ld"]["block_length"] = 10**9
    settings = {"genotypes": "in.vcf", "samples": "samples.csv", "spark": {"partitions": 3}}
    study = open_study(folder, local, **settings, population=population)
    study.run("population")
    return SimpleNamespace(
        folder=folder, table=study.table, window=window, reach=reach, samples=samples, missing=missing
    )


@pytest.fixture
def vcftools(case, program):
    return lambda *options: run_in(case.folder, program("vcftools"), "--vcf", "in.vcf", *options)


@pytest.fixture
def plink(case, program):
    fixed = ["--vcf", "in.vcf", "--double-id", "--allow-extra-chr", "--memory", 1000, "--threads", 1]
    return lambda *options: run_in(case.folder, program("plink1.9"), *fixed, *options)


def test_diversity_and_tajimas_d_are_those_of_vcftools(case, vcftools):
    windows, sites = (
        case.table(name).query("population == 'b'") for name in ("window_diversity", "site_diversity")
    )
    vcftools("--keep", "b", "--site-pi")
    assert_printed(sites["site_pi"], printed(case.folder / "out.sites.pi")["PI"].dropna())
    vcftools("--keep", "b", "--window-pi", case.window, "--window-pi-step", case.window // 2)
    theirs, ours = printed(case.folder / "out.windowed.pi"), windows.query("segregating > 0")
    assert (
        ours[["start", "end", "segregating"]].to_numpy().tolist() == theirs.iloc[:, 1:4].to_numpy().tolist()
    )
    assert_printed(ours["pi"], theirs["PI"])
    vcftools("--keep", "b", "--TajimaD", case.window)
    theirs, ours = printed(case.folder / "out.Tajima.D").dropna(), windows.dropna(subset="tajima_d")
    assert_printed(ours[ours["start"] % case.window == 1]["tajima_d"], theirs["TajimaD"])


def test_fst_is_that_of_vcftools(case, vcftools):
    pair, which = (
        ["--weir-fst-pop", "a", "--weir-fst-pop", "c"],
        "population_a == 'a' and population_b == 'c'",
    )
    log = vcftools(*pair, "--fst-window-size", case.window, "--fst-window-step", case.window // 2)
    theirs, ours = printed(case.folder / "out.windowed.weir.fst"), case.table("window_fst").query(which)
    assert ours[["start", "end", "sites"]].to_numpy().tolist() == theirs.iloc[:, 1:4].to_numpy().tolist()
    assert_printed(ours[["weighted", "mean"]], theirs[["WEIGHTED_FST", "MEAN_FST"]])
    overall = [list(map(float, re.findall(r"Fst estimate: (\S+)", log)))]
    assert_printed(case.table("fst").query(which)[["mean", "weighted"]], overall, digits=5)


def test_distances_and_ibd_are_those_of_plink(case, plink):
    plink("--distance", "square", "1-ibs", "--genome")
    theirs = squareform(np.loadtxt(case.folder / "plink.mdist"), checks=False)
    # With missing calls PLINK rounds the markers' weights to integers, which can tip its last digit.
    assert_printed(case.table("distances")["distance"], theirs, units=1 if case.missing else 0.5001)
    theirs, ours = printed(case.folder / "plink.genome"), case.table("ibd")
    assert ours[["clone_a", "clone_b"]].to_numpy().tolist() == theirs[["IID1", "IID2"]].to_numpy().tolist()
    columns = ["z0", "z1", "z2", "pi_hat"]
    np.testing.assert_allclose(ours[columns], theirs[list(map(str.upper, columns))], rtol=0, atol=0.50001e-4)


def test_components_are_those_of_plink(case, plink):
    plink("--maf", 0.01, "--pca", 4)
    assert_printed(case.table("pca_variance")["eigenvalue"], np.loadtxt(case.folder / "plink.eigenval"))
    theirs = printed(case.folder / "plink.eigenvec", header=None).iloc[:, 2:].to_numpy()
    ours = case.table("pca_scores").pivot(index="clone", columns="component", values="score")
    ours = ours.loc[case.samples].to_numpy()
    assert_printed((ours * np.sign((ours * theirs).sum(axis=0))).ravel(), theirs.ravel())


def test_ld_decay_is_the_mean_of_plinks_r2(case, plink):
    everything = ["--ld-window", 10**6, "--ld-window-kb", (case.reach + 0.5) / 1000, "--ld-window-r2", 0]
    plink("--maf", 0.05, "--r2", *everything)
    pairs = printed(case.folder / "plink.ld", usecols=["BP_A", "BP_B", "R2"]).dropna()
    theirs = pairs["R2"].groupby(np.maximum(pairs["BP_B"] - pairs["BP_A"] - 1, 0) // (case.reach // 5))
    ours = case.table("ld_decay").query("population == 'all'")
    assert ours["pairs"].tolist() == theirs.size().tolist()
    np.testing.assert_allclose(ours["r2"], theirs.mean(), rtol=5e-7)


def test_the_tree_has_the_splits_of_phylip(case, program):
    numbers = {sample: f"n{i}" for i, sample in enumerate(case.samples)}
    newick = case.table("tree_newick")["newick"][0].replace("'", "")
    ours = splits(re.sub(r"(?<=[(,])[^(),:]+", lambda name: numbers[name[0]], newick))
    theirs = splits(
        phylip_tree(program("phylip"), case.folder, squareform(case.table("distances")["distance"]))
    )
    assert ours == pytest.approx(theirs, abs=6e-6)


def test_sites_with_several_alleles_are_counted_as_vcftools_does(tmp_path, local, program):
    random, samples = np.random.default_rng(8), [f"S{i}" for i in range(24)]
    lines = [
        "##fileformat=VCFv4.2",
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples]),
    ]
    for pos in range(5, 1000, 5):
        alts = ["C", "G", "T"][: random.integers(1, 4)]
        calls = [
            "{}/{}".format(*random.integers(len(alts) + 1, size=2)) if random.random() > 0.1 else "./."
            for _ in samples
        ]
        lines.append("\t".join([f"1\t{pos}\t.\tA\t{','.join(alts)}\t.\t.\t.\tGT", *calls]))
    (tmp_path / "in.vcf").write_text("\n".join(lines) + "\n")
    pd.DataFrame({"sample": samples, "population": [*"ab"] * 12}).to_csv(
        tmp_path / "samples.csv", index=False
    )
    (tmp_path / "a").write_text("\n".join(samples[::2]))
    (tmp_path / "b").write_text("\n".join(samples[1::2]))
    population = dict.fromkeys(["pca", "admixture", "relationships", "ld"], False) | {
        "diversity": {"window": 100}
    }
    study = open_study(tmp_path, local, genotypes="in.vcf", samples="samples.csv", population=population)
    study.run("population")
    fst = ["--weir-fst-pop", "a", "--weir-fst-pop", "b", "--fst-window-size"]
    for options in (["--window-pi"], ["--TajimaD"], fst):
        run_in(tmp_path, program("vcftools"), "--vcf", "in.vcf", *options, 100)
    ours = study.table("window_diversity").query("population == 'all'")
    assert_printed(ours["pi"], printed(tmp_path / "out.windowed.pi")["PI"])
    assert_printed(ours["tajima_d"], printed(tmp_path / "out.Tajima.D")["TajimaD"])
    theirs = printed(tmp_path / "out.windowed.weir.fst")[["WEIGHTED_FST", "MEAN_FST"]]
    assert_printed(study.table("window_fst")[["weighted", "mean"]], theirs)
