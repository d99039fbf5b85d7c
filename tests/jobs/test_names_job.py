import numpy as np
import pandas as pd
import pytest
import yaml

from ceara import InputError, Study
from ceara.analyses import fingerprints
from ceara.analyses.clone_names import CloneNames, under_clone_names
from ceara.analyses.plot_input import read_plots
from ceara.genome.notes import Notes
from tests.support import open_study, write_vcf

MARKERS = 400


def genotypes(count, seed=0):
    return np.random.default_rng(seed).binomial(2, 0.5, (MARKERS, count))


def resampled(calls, errors, missing=0):
    """Another DNA sample of the same plant."""
    copy = calls.copy()
    copy[:errors] = (copy[:errors] + 1) % 3
    copy[MARKERS - missing :] = -1
    return copy


def test_samples_plots_and_pedigree_join(tmp_path, local):
    calls = genotypes(14)
    calls[:, 1] = resampled(calls[:, 0], errors=8)
    calls[-20:, 0] = -1
    calls[:, 6] = resampled(calls[:, 5], errors=4)
    names = ["TMS.1:250001", "TMS.1_A12345", "K:1001", "K:1002", "A.1", "twin", "nick", "out", "TMS30527"]
    write_vcf(tmp_path / "g.vcf", calls, names + [f"N{n}" for n in range(5)])
    clones = ["TMS-1", "K", "A-1", "A_1", "twin", "Real", "TMS30572", "N0"]
    pd.DataFrame({"clone": clones, "trial": "T"}).to_csv(tmp_path / "plots.csv", index=False)
    (tmp_path / "aliases.csv").write_text("alias,clone\nnick,Real\n")
    (tmp_path / "samples.csv").write_text("sample,role\nout,exclude\nlost,\nTMS.1:250001,recipient\n")
    (tmp_path / "pedigree.csv").write_text("clone,female,male\nn1,tms_1,nick\n")
    tables = {name: f"{name}.csv" for name in ("plots", "aliases", "samples", "pedigree")}
    study = open_study(tmp_path, local, genotypes="g.vcf", **tables)
    study.run("ingest")

    samples = study.table("samples").set_index("sample").loc[names]
    assert list(samples["status"]) == [
        "repeat",
        "used",
        "conflict",
        "conflict",
        "ambiguous",
        "used",
        "used",
        "excluded",
        "used",
    ]
    assert study.snapshot().clone_panel().samples[:7] == [
        "TMS-1",
        "K:1001",
        "K:1002",
        "A.1",
        "twin",
        "Real",
        "TMS30527",
    ]
    assert study.table("clones")["role"][0] == "recipient"
    repeats = study.table("repeated_samples").set_index("clone")
    assert repeats.loc["TMS-1", ["markers", "difference", "verdict"]].tolist() == [380, 8 / 380, "same"]
    assert study.table("duplicate_clones")[["clone", "nearest"]].values.tolist() == [
        ["twin", "Real"],
        ["Real", "twin"],
    ]
    assert study.table("pedigree").iloc[0, :3].tolist() == ["n1", "TMS-1", "Real"]
    unmatched = study.table("unmatched_names").set_index(["source", "name"])
    assert unmatched.loc[("genotypes", "A.1"), "candidates"] == "A-1; A_1"
    assert unmatched.loc[("genotypes", "TMS30527"), "candidates"].startswith("TMS30572")
    assert unmatched.loc[("plots", "K"), "reason"] == "its samples conflict"
    assert unmatched.loc[("samples", "lost"), "reason"] == "no genotypes"


def test_a_new_batch_alone_is_read_and_gives_what_a_fresh_run_gives(tmp_path, local, monkeypatch):
    first, second = genotypes(30), genotypes(12, seed=1)
    second[:, 3] = resampled(first[:, 7], errors=2)
    other_platform = genotypes(12, seed=2)
    other_platform[:, 1] = other_platform[:, 0]
    write_vcf(tmp_path / "a.vcf", first, [f"A{n}" for n in range(30)])
    study = open_study(tmp_path, local, genotypes="*.vcf", names={"markers": 256})
    study.run("ingest")
    read, calls_at = [], fingerprints.calls_at
    monkeypatch.setattr(
        fingerprints, "calls_at", lambda panel, sites: read.extend(panel.samples) or calls_at(panel, sites)
    )
    write_vcf(tmp_path / "b.vcf", second, [f"B{n}" for n in range(12)])
    study.run("ingest")
    assert read == [f"B{n}" for n in range(12)]
    write_vcf(
        tmp_path / "c.vcf", other_platform, [f"C{n}" for n in range(12)], pos=100 * np.arange(MARKERS) + 7
    )
    study.run("ingest")
    assert list(study.table("duplicate_clones")["clone"]) == ["A7", "B3", "C0", "C1"]
    fresh = Study.open(tmp_path / "study.yaml", tmp_path / "fresh", engine=local)
    fresh.run("ingest")
    for table in ("fingerprint_sites", "fingerprint_matches", "duplicate_clones", "clones"):
        pd.testing.assert_frame_equal(study.table(table), fresh.table(table))


def test_later_files_get_the_same_clones(tmp_path, local):
    write_vcf(tmp_path / "g.vcf", genotypes(3), ["lab1", "T.2_A12345", "T3"])
    (tmp_path / "samples.csv").write_text("sample,clone\nlab1,T-1\n")
    (tmp_path / "plots.csv").write_text("clone,trial,y\nt_1,T,1\nT-2,T,2\nold,T,3\n")
    (tmp_path / "aliases.csv").write_text("alias,clone\nold,T3\n")
    (tmp_path / "q.txt").write_text("<Trait>\tQ\nlab1\t1\nT.2_A12345\t2\nOLD\t3\nstranger\t4\n")
    tables = {name: f"{name}.csv" for name in ("plots", "aliases", "samples")}
    study = open_study(tmp_path, local, genotypes="g.vcf", **tables)
    study.run("ingest")
    names = CloneNames(study.table("names"), study.table("clones"))
    plots = under_clone_names(read_plots(tmp_path / "plots.csv"), study.table("names"))
    assert list(plots["clone"]) == ["T-1", "T-2", "T3"]
    assert list(names.read_table(str(tmp_path / "q.txt"), Notes()).index) == [
        "T-1",
        "T-2",
        "T3",
        "stranger",
    ]


@pytest.mark.parametrize(
    ("ungenotyped", "example"),
    [([], "One is 'CYCLE2-0001'."), (["CYCLE2-0010"], "'CYCLE2-0001' resembles CYCLE2-0010.")],
)
def test_a_message_suggests_no_name_that_is_already_joined(tmp_path, local, ungenotyped, example):
    write_vcf(tmp_path / "g.vcf", genotypes(2), ["CYCLE1-0001", "CYCLE2-0001"])
    plots = pd.DataFrame({"clone": ["CYCLE1-0001", *ungenotyped], "trial": "T"})
    plots.to_csv(tmp_path / "plots.csv", index=False)
    study = open_study(tmp_path, local, genotypes="g.vcf", plots="plots.csv")
    study.run("ingest")
    (text,) = [text for text in study.table("notes")["text"] if "no plots or values" in text]
    assert example in text
    unmatched = study.table("unmatched_names").set_index("name")
    assert [unmatched.loc["CYCLE2-0001", "candidates"]] == (ungenotyped or ["CYCLE1-0001"])


def test_plots_need_no_genotypes(tmp_path, local):
    (tmp_path / "plots.csv").write_text("clone,trial\nA-1,T\na 1,T\n")
    study = open_study(tmp_path, local, plots="plots.csv")
    study.run("ingest")
    assert list(study.table("names")["clone"]) == ["A-1", "a 1"]
    assert study.table("similar_names").values.tolist() == [["a 1", "A-1"]]
    assert study.table("unmatched_names").empty


def test_excluding_every_sample_is_refused(tmp_path, local):
    write_vcf(tmp_path / "g.vcf", genotypes(1), ["A"])
    (tmp_path / "samples.csv").write_text("sample,role\nA,exclude\n")
    with pytest.raises(InputError, match="No sample of the panel main is left"):
        open_study(tmp_path, local, genotypes="g.vcf", samples="samples.csv").run("ingest")


def test_iita_samples_join_their_plots_without_a_samples_file(tmp_path, local, shared):
    data = shared / "data/iita"
    plots = yaml.safe_load((shared / "studies/iita_partition.yaml").read_text())["plots"]
    study = open_study(
        tmp_path,
        local,
        genotypes=str(data / "*.vcf.gz"),
        plots=plots | {"files": str(data / "plots.csv.gz")},
    )
    study.run("ingest")
    clones = study.table("clones")
    joined = clones[clones["clone"].isin(study.table("names")["clone"])]
    key = pd.read_csv(data / "name_key.csv", index_col="vcf_sample")["germplasmName"]
    assert len(joined) >= 327
    assert list(joined["clone"]) == list(key[joined["sample"]])
    assert list(study.table("repeated_samples").query("verdict != 'same'")["clone"]) == ["IITA-TMS-IBA210092"]


def test_embrapa_duplicates_are_listed_and_kept(tmp_path, local, shared):
    study = Study.open(shared / "studies/embrapa.yaml", tmp_path, engine=local)
    study.run("ingest")
    assert (len(study.table("clones")), len(study.table("duplicate_clones"))) == (415, 237)
