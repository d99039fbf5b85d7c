"""Housekeeping over the seasons: archiving, renaming, correcting and withdrawing lose no genotypes."""

import shutil

import numpy as np
import pandas as pd
import pytest

from ceara import InputError, Study
from ceara.check import check_study
from tests.support import InProcess, assert_same_tables, open_study, write_vcf

FIRST, SECOND = np.random.default_rng(0).integers(0, 3, (2, 60, 80))


def deliver(path, samples, sites=range(40), calls=FIRST, **fields):
    path.parent.mkdir(exist_ok=True)
    names, pos = [f"C{k}" for k in samples], 100 * np.array(sites) + 100
    return write_vcf(path, calls[np.ix_(sites, samples)], names, pos=pos, **fields)


def run(folder, files="data/*.vcf", panel="p", **keys):
    study = open_study(folder, InProcess(), genotypes={panel: {"files": files, **keys}})
    study.run("ingest")
    return study


def dosages(study):
    return study.table("dosages").set_index("pos").filter(regex="^C")


def holds(study, calls, samples, sites=range(40)):
    found = dosages(study).loc[100 * np.array(sites) + 100, [f"C{k}" for k in samples]]
    return np.array_equal(found, calls[np.ix_(sites, samples)])


def notes(study):
    return "\n".join(study.table("notes")["text"])


@pytest.fixture(scope="module")
def two_batches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_batches")
    deliver(folder / "data/a.vcf", range(30))
    deliver(folder / "data/b.vcf", range(30, 80))
    run(folder)
    return folder


@pytest.fixture
def folder(two_batches, tmp_path):
    """A study that has run with a.vcf (30 samples) and b.vcf (50)."""
    return shutil.copytree(two_batches, tmp_path / "study")


@pytest.fixture
def archived(folder):
    (folder / "data/a.vcf").unlink()
    return folder


def test_an_archived_batch_outlives_the_name_of_its_folder(archived):
    (archived / "data").rename(archived / "2024")
    study = run(archived, "2024/*.vcf")
    assert list(study.table("clones")["clone"]) == [f"C{k}" for k in range(80)]
    assert holds(study, FIRST, range(80))
    (archived / "2024/b.vcf").unlink()
    (archived / "2024").rename(archived / "old")
    assert holds(run(archived, "old/*.vcf"), FIRST, range(80))


def test_an_archived_batch_outlives_the_name_of_its_panel(archived):
    study = run(archived, panel="gbs")
    assert holds(study, FIRST, range(80))
    assert study.lake.executor.jobs < 3, "Nothing is read again."
    assert set(study.table("genotypes")["panel"]) == {"gbs"}
    assert set(study.table("genotypes", run=1)["panel"]) == {"p"}


def test_a_panel_that_leaves_the_study_comes_back_whole(archived):
    deliver(archived / "other/x.vcf", range(3), calls=SECOND)
    assert dosages(run(archived, "other/x.vcf", "q")).shape == (40, 3)
    open_study(archived, InProcess(), seed=1).run("ingest")
    Study.open(archived / "study.yaml").clean(keep=1)
    assert holds(run(archived), FIRST, range(80))


def test_two_panels_that_swap_their_names_keep_their_archives(archived):
    deliver(archived / "other/x.vcf", range(3), calls=SECOND)
    for main, other in ("pq", "qp"):
        panels = {main: "data/*.vcf", other: "other/*.vcf"}
        study = open_study(archived, InProcess(), genotypes=panels, target=main)
        study.run("ingest")
        assert holds(study, FIRST, range(80))
        assert len(study.panel(other).samples) == 3


def test_more_markers_do_not_replace_an_archived_file(tmp_path):
    between, rest = range(2, 60, 5), [site for site in range(60) if site % 5 != 2]
    first = deliver(tmp_path / "data/a.vcf", range(30), rest)
    run(tmp_path)
    deliver(tmp_path / "data/more.vcf", range(29, -1, -1), between)
    first.unlink()
    assert holds(run(tmp_path), FIRST, range(30), range(60))


@pytest.mark.parametrize("side_by_side", [False, True])
def test_a_cumulative_delivery_replaces_the_first(tmp_path, side_by_side):
    first = deliver(tmp_path / "data/a.vcf", range(30))
    run(tmp_path)
    deliver(tmp_path / "data/all.vcf", range(60), range(5, 50), SECOND)
    if side_by_side:
        run(tmp_path)
    first.unlink()
    study = run(tmp_path)
    assert len(study.table("clones")) == dosages(study).shape[1] == 60
    assert holds(study, SECOND, range(60), range(5, 50))
    assert holds(study, FIRST, range(30), range(5)), "The positions that the new file lacks are kept."
    assert dosages(study).iloc[:5, 30:].isna().all(axis=None)
    some = study.panel().with_samples(["C45", "C7"])
    calls = np.concatenate([block.calls() for block in some.blocks()])
    assert calls[[0, 9]].tolist() == [[-1, FIRST[0, 7]], [SECOND[9, 45], SECOND[9, 7]]]


def test_a_corrected_file_under_a_new_name_and_less_one_sample(archived):
    deliver(archived / "data/corrected.vcf", range(1, 30), calls=SECOND)
    study = run(archived)
    assert holds(study, SECOND, range(1, 30)) and holds(study, FIRST, [0, *range(30, 80)])
    assert len(study.table("clones")) == 80
    assert "lacks 1 sample(s) of data/a.vcf, whose old calls are kept: C0." in notes(study)
    assert holds(run(archived, withdrawn_files="corrected.vcf"), FIRST, range(80))


def test_corrected_alleles_leave_no_trace_of_the_old_ones(archived):
    deliver(archived / "data/z.vcf", range(30), range(39), SECOND, ref="C", alt="T")
    study = run(archived, withdrawn_batches="b.vcf")
    assert study.table("dosages")["alt"].tolist() == ["T"] * 39 + ["G"]
    deliver(archived / "data/z.vcf", range(31), range(39), SECOND, ref="C", alt="T")
    study = run(archived, withdrawn_batches="b.vcf")
    assert study.table("dosages")["alt"].tolist() == ["T"] * 39 + ["G"]
    assert holds(study, SECOND, range(31), range(39)) and holds(study, FIRST, range(30), [39])


def test_one_corrected_chromosome_completes_its_batch(tmp_path):
    wrong = deliver(tmp_path / "data/chr1.vcf", range(30))
    deliver(tmp_path / "data/chr2.vcf", range(30), chrom="2")
    run(tmp_path)
    wrong.unlink()
    deliver(tmp_path / "data/chr1_v2.vcf", range(1, 30), calls=SECOND)
    found = dosages(run(tmp_path))
    assert found.shape == (80, 30)
    assert found["C1"].tolist() == [*SECOND[:40, 1], *FIRST[:40, 1]]
    assert found["C0"].tolist() == [*FIRST[:40, 0]] * 2


def test_archiving_leaves_the_checks_of_two_deliveries_as_repeats(folder):
    deliver(folder / "data/c.vcf", [0, 31, 32, 33], calls=SECOND)
    before = dosages(run(folder))
    (folder / "data/a.vcf").unlink()
    pd.testing.assert_frame_equal(dosages(run(folder)), before)


def test_a_file_that_no_complete_run_had_leaves_with_its_deletion(tmp_path):
    deliver(tmp_path / "data/a.vcf", range(30))
    wrong = deliver(tmp_path / "data/wrong.vcf", range(30, 40))
    (tmp_path / "s.csv").write_text("no,such\ncolumn,here\n")
    failing = open_study(tmp_path, InProcess(), genotypes={"p": "data/*.vcf"}, samples="s.csv")
    with pytest.raises(InputError, match="s.csv"):
        failing.run("ingest")
    states = {stage.stage: stage.state for stage in failing.status().stages}
    assert (states["ingest"], states["names"]) == ("finished", "not run")
    stored = set(tmp_path.glob("lake/genotypes/*/*.parquet"))
    wrong.unlink()
    study = run(tmp_path)
    assert dosages(study).shape == (40, 30) and len(study.table("genotypes")) == 40
    assert set(tmp_path.glob("lake/genotypes/*/*.parquet")) == stored, "a.vcf is not read again."
    assert "no run was completed with it: data/wrong.vcf" in notes(study)


def test_a_file_that_is_no_longer_named_is_set_aside_and_can_return(folder):
    study = run(folder, "data/b.vcf")
    assert dosages(study).shape[1] == 50
    assert study.table("genotype_files")["state"].tolist() == ["set aside", "used"]
    with pytest.raises(InputError, match="is an input"):
        study.export("dosages", folder / "data/a.vcf")
    (folder / "data/a.vcf").unlink()
    assert holds(run(folder), FIRST, range(80))


def test_another_delivery_under_an_old_name_is_a_choice(folder):
    deliver(folder / "data/a.vcf", range(30, 60), calls=SECOND)
    with pytest.raises(InputError, match=r"lacks 30 of the 30 samples.*add (data/a.vcf@\w+) to") as refusal:
        run(folder)
    old = str(refusal.value).split("add ")[1].split()[0]
    assert "C0" not in dosages(run(folder, withdrawn_files=old))
    deliver(folder / "data/b.vcf", range(30, 80), [*range(12), *range(40, 60)])
    with pytest.raises(InputError, match="lacks 28 of the 40 positions"):
        run(folder, withdrawn_files=old)
    deliver(folder / "data/b.vcf", range(30, 80), range(3, 43))
    assert "data/b.vcf has changed, and no longer has 3 position(s)" in notes(
        run(folder, withdrawn_files=old)
    )


def test_a_replaced_file_that_comes_back_does_not_undo_its_correction(archived):
    corrected = deliver(archived / "data/corrected.vcf", range(30), calls=SECOND)
    run(archived)
    corrected.unlink()
    run(archived)
    old = deliver(archived / "data/a.vcf", range(30))
    assert "conflicting calls made missing" in notes(run(archived))
    old.unlink()
    assert holds(run(archived), SECOND, range(30))


def test_swapping_the_files_back_undoes_a_correction(archived):
    corrected = deliver(archived / "data/corrected.vcf", range(30), calls=SECOND)
    run(archived)
    corrected.unlink()
    deliver(archived / "data/a.vcf", range(30))
    assert holds(run(archived), FIRST, range(80))


def test_deliveries_that_are_archived_together_still_replace_each_other(folder):
    deliver(folder / "data/all.vcf", range(80), calls=SECOND)
    run(folder)
    for path in folder.glob("data/*"):
        path.unlink()
    study = run(folder)
    assert dosages(study).shape[1] == 80 and holds(study, SECOND, range(80))


def test_merged_panels_bring_their_archives(folder):
    path = deliver(folder / "other/x.vcf", range(3), range(40, 50))
    open_study(folder, InProcess(), genotypes={"p": "data/*.vcf", "q": "other/*.vcf"}, target="p").run(
        "ingest"
    )
    path.unlink()
    assert dosages(run(folder, ["data/*.vcf", "other/*.vcf"])).shape == (50, 83)


def test_a_panel_that_may_have_been_renamed_with_its_folder_is_a_choice(folder):
    shutil.rmtree(folder / "data")
    deliver(folder / "new/c.vcf", range(3), range(40, 50))
    with pytest.raises(InputError, match="If that is its new name, run once with the old name"):
        run(folder, "new/*.vcf", "gbs")


def test_one_file_of_a_batch_can_be_withdrawn(folder):
    deliver(folder / "data/a_wrong.vcf", range(30), calls=SECOND)
    assert holds(run(folder, withdrawn_files="a_wrong.vcf"), FIRST, range(80))
    shutil.copy(folder / "data/b.vcf", folder / "data/b_copy.vcf")
    with pytest.raises(InputError, match="have the same content. List them all"):
        run(folder, withdrawn_files="b_copy.vcf")
    assert dosages(run(folder, withdrawn_batches="a_wrong.vcf")).shape[1] == 50


def test_a_withdrawal_always_means_the_same_samples(folder):
    deliver(folder / "data/c.vcf", [0, 31], calls=SECOND)
    deliver(folder / "more/c.vcf", [0, 5, 6])
    files = ["data/*.vcf", "more/*.vcf"]
    for keys, message in (
        ({"withdrawn_batches": 2}, r"number 2 would mean another batch.*data/b.vcf \(now 2\)"),
        ({"withdrawn_samples": "C0#2"}, "data/a.vcf:C0, data/c.vcf:C0, more/c.vcf:C0"),
        ({"withdrawn_files": "c.vcf"}, "Write one of: data/c.vcf, more/c.vcf"),
        ({"withdrawn_samples": "b.vcf:C0"}, "the panel has no b.vcf:C0"),
    ):
        with pytest.raises(InputError, match=message):
            run(folder, files, **keys)
    study = run(folder, files, withdrawn_samples=["data/c.vcf:C0", "C31"], withdrawn_files="a.vcf")
    assert holds(study, FIRST, [0]) and not {"C0#2", "C31", "C31#2"} & set(dosages(study))


def test_the_order_of_arrival_changes_no_table(tmp_path):
    deliveries = {
        "a_chr1": {"samples": range(30), "ref": "G", "alt": "A"},
        "a_chr2": {"samples": range(29, -1, -1), "chrom": "chr2"},
        "b_chr1": {"samples": range(28, 60), "calls": SECOND},
        "b_chr2": {"samples": range(28, 60), "chrom": "2"},
        "c_chr1": {"samples": range(60, 80)},
    }
    studies = []
    for name, arrivals in (
        ("one", [deliveries]),
        ("other", [["c_chr1"], ["b_chr1", "b_chr2", "a_chr2"], ["a_chr1"]]),
    ):
        (folder := tmp_path / name).mkdir()
        pd.DataFrame({"clone": [f"C{k}" for k in range(80)], "y": FIRST[3] + SECOND[0]}).to_csv(
            folder / "y.csv", index=False
        )
        for arrival in arrivals:
            for file in arrival:
                deliver(folder / f"{file}.vcf", **deliveries[file])
            study = run(folder, "*.vcf") if name == "other" and arrival != ["a_chr1"] else None
        study = open_study(
            folder, InProcess(), genotypes={"p": "*.vcf"}, clone_values="y.csv", prediction={"repeats": 1}
        )
        study.run("prediction")
        studies.append(study)
    assert studies[0].table("batches")["state"].tolist() == ["used", "used", "waiting"]
    packing = {"panel_samples", "fingerprints"}  # The first file to arrive sets the order of packed calls.
    assert_same_tables(*studies, set(studies[0].tables()) - packing)
    pd.testing.assert_frame_equal(*(study.table("dosages") for study in studies))
    assert studies[1].table("genotypes").groupby("batch").size().to_dict() == {1: 80, 2: 80, 3: 40}


def test_the_order_of_the_columns_changes_no_fold(folder):
    pd.DataFrame({"clone": [f"C{k}" for k in range(80)], "y": FIRST[3] + SECOND[0]}).to_csv(
        folder / "y.csv", index=False
    )
    folds = []
    for files in (["data/a.vcf", "data/b.vcf"], ["data/b.vcf", "data/a.vcf"]):
        study = open_study(
            folder, InProcess(), genotypes={"p": files}, clone_values="y.csv", prediction={"repeats": 1}
        )
        study.run("prediction")
        folds.append(study.table("folds").groupby("clone")["fold"].first())
    assert study.table("clones")["clone"][0] == "C30"
    pd.testing.assert_series_equal(*folds)


def test_an_archived_files_synonyms_still_join_its_samples(tmp_path):
    path = deliver(tmp_path / "data/a.vcf", range(3))
    path.write_text(path.read_text().replace("##FORMAT", '##SynonymsOfAccessions=" C1=(Kola)"\n##FORMAT'))
    (tmp_path / "y.csv").write_text("clone,y\nKola,1\nC2,2\n")
    study = open_study(tmp_path, InProcess(), genotypes={"p": "data/*.vcf"}, clone_values="y.csv")
    study.run("ingest")
    path.unlink()
    study.run("ingest")
    assert study.table("clones")["clone"].tolist() == ["C0", "Kola", "C2"]


def test_a_batch_does_not_wait_for_what_another_has_extra(tmp_path):
    deliver(tmp_path / "data/old.vcf", range(30))
    deliver(tmp_path / "data/new.vcf", range(30, 60), range(45), chrom=["1"] * 40 + ["chloroplast"] * 5)
    study = run(tmp_path)
    assert dosages(study).shape == (45, 60)
    assert "(data/old.vcf) lacks the chromosomes chloroplast" in notes(study)


def test_check_counts_archived_files_as_a_run_does(archived):
    study = run(archived, ["data/a.vcf", "data/b.vcf"])
    findings = check_study(study.settings, study.folder, study.lake)
    assert not [finding for finding in findings if finding.level == "error"]
    assert any("2 batch(es), 80 samples" in finding.text for finding in findings)
    assert "error" in [finding.level for finding in check_study(study.settings)]


def test_a_second_study_in_the_folder_has_its_own_lake(archived, caplog):
    first = run(archived)
    (archived / "second.yaml").write_text("genotypes: {gbs: data/*.vcf}\n")
    second = Study.open(archived / "second.yaml", engine=InProcess())
    second.run("ingest")
    assert second.lake.location == str(archived / "lake-second")
    assert "lacks the archived data/a.vcf" in caplog.text
    assert Study.open(first.file, engine=InProcess()).run("ingest").run is None
    assert holds(first, FIRST, range(80))
    with pytest.raises(InputError, match="belongs to .*study.yaml"):
        Study.open(archived / "second.yaml", archived / "lake", engine=InProcess()).run("ingest")

    shutil.rmtree(archived / "lake-second")
    shutil.copytree(archived / "lake", archived / "lake-second")
    second = Study.open(archived / "second.yaml", engine=InProcess())
    second.run("ingest")
    assert holds(second, FIRST, range(80))
    (archived / "second.yaml").rename(archived / "third.yaml")
    with pytest.raises(InputError, match="rename the folder to lake-third"):
        Study.open(archived / "third.yaml")


def test_a_copy_may_use_the_originals_lake_only_while_it_is_the_same(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    twin = Study.open(copy / "study.yaml", folder / "lake", engine=InProcess())
    assert twin.run("ingest").run is None
    deliver(copy / "data/trial.vcf", range(3), calls=SECOND)
    with pytest.raises(InputError, match="belongs to"):
        twin.run("ingest")


def test_a_renamed_study_file_keeps_its_lake(archived):
    (archived / "study.yaml").rename(archived / "cassava.yaml")
    (archived / "yam.yaml").write_text("genotypes: {p: 'yam/*.vcf'}\n")
    assert Study.open(archived / "yam.yaml").lake.location.endswith("lake-yam")
    study = Study.open(archived / "cassava.yaml", engine=InProcess())
    study.run("ingest")
    assert holds(study, FIRST, range(80))
    shutil.copy(archived / "cassava.yaml", archived / "study.yaml")
    assert Study.open(archived / "study.yaml").lake.location.endswith("lake-study")


def test_deleted_genotypes_are_read_again_unless_they_were_the_only_copy(folder):
    shutil.rmtree(folder / "lake/genotypes")
    assert holds(run(folder), FIRST, range(80))
    (folder / "data/a.vcf").unlink()
    shutil.move(folder / "lake/genotypes", folder / "elsewhere")
    with pytest.raises(InputError, match="held the only copy of data/a.vcf"):
        run(folder)
    shutil.move(folder / "elsewhere", folder / "lake/genotypes")
    assert holds(run(folder), FIRST, range(80))
