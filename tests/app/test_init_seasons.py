import numpy as np
import pytest
import yaml

from ceara.check import check_study
from ceara.conf.loading import load_settings
from ceara.init import log, write_study_file
from tests.support import write_vcf


def plots(seed, header="clone,rep,DM"):
    values = np.random.default_rng(seed).normal(30, 3, 6).round(2)
    return header + "\n" + "".join(f"{'ABC'[row % 3]},{row // 3 + 1},{y}\n" for row, y in enumerate(values))


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Runs init on files given as text, or as a VCF's samples. Gives the settings and what it said."""

    def init(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                (tmp_path / name).write_text(content)
            else:
                write_vcf(tmp_path / name, np.zeros((2, len(content)), int), content)
        said = []
        monkeypatch.setattr(log, "warning", lambda text, *values: said.append(text % values))
        settings = load_settings(write_study_file(tmp_path))
        assert not [found.text for found in check_study(settings) if found.level == "error"]
        return settings, said

    return init


def names(paths):
    return ["/".join(path.split("/")[-2:]) for path in paths]


def test_every_season_is_taken(init):
    settings, said = init(
        {
            "2023/calls.vcf": ["A", "B"],
            "2024/calls.vcf": ["A", "B"],
            "2025/calls.vcf": ["C", "D", "WILD"],
            "2023/plots.csv": "clone,DM\nA,30.5\nB,28.1\n",
            "2024/plots.csv": plots(0),
            "2025/plots.csv": plots(1, "Accession,Replicate,dm"),
            "samples.csv": "sample,role\nWILD,donor\n",
        }
    )
    assert list(settings.genotypes) == ["main"] == [settings.markers.discover_in]
    assert names(settings.genotypes["main"].files) == [f"{year}/calls.vcf" for year in (2023, 2024, 2025)]
    assert names(settings.plots.files) == [f"{year}/plots.csv" for year in (2023, 2024, 2025)]
    assert list(settings.traits) == ["DM"] and not said


def test_what_is_left_out_is_said_with_the_reason(init, tmp_path):
    settings, said = init(
        {
            "a/calls.vcf": ["A", "B"],
            "a/later.vcf": ["C"],
            "backup/calls.vcf": ["B", "A"],
            "a/dosages.csv": "marker,KOLA\nS1_100,0\nS1_200,1\n",
            "a/peaks.csv": "CHROM,POS,REF,ALT,Beta,Z\n1,100,A,G,0.2,5.1\n1,200,A,G,0.5,1.3\n",
            "a/plots.csv": plots(0),
            "a/tidy.csv": plots(0, "genotype,replicate,dry matter"),
            "a/pedigree.csv": "clone,dam,sire\nC,A,B\n",
            "a/other.csv": "clone,dam,sire\nD,A,B\n",
            "lake/export.csv": plots(2),
            "lake-second/ledger/_delta_log/0.json": "",
            "lake-second/export.csv": plots(3),
        }
    )
    assert names(settings.genotypes["main"].files) == ["a/calls.vcf", "a/later.vcf"]
    assert names([*settings.plots.files, settings.pedigree]) == ["a/plots.csv", "a/pedigree.csv"]
    reasons = dict(line.removeprefix("Left out ").split(": ", 1) for line in said)
    expected = {
        "backup/calls.vcf": "same samples as a/calls.vcf",
        "a/dosages.csv": "allele letters",
        "a/tidy.csv": "100% of its values in a/plots.csv",
        "a/peaks.csv": "above 2",
        "a/other.csv": "takes one",
        "lake/": "like a lake",
    }
    assert reasons.keys() == expected.keys()
    for path, reason in expected.items():
        assert reason in reasons[path] and f"#   {path}: " in (tmp_path / "study.yaml").read_text()


def test_other_programs_files_are_recognised(init):
    settings, said = init(
        {
            "calls.vcf": ["A", "B", "C"],
            "about/linkage.txt": "chr position rate(cM/Mb) Map(cM)\n1 500000 1.0 0.0\n1 1500000 2.0 1.0\n",
            "about/list.csv": "chrom,pos,donor_allele\n1,1200,G\n1,5600,A\n",
            "about/dm.pheno": "FID IID DM\n0 A 31.5\n0 B -9\n0 C 28.2\n",
        }
    )
    found = [settings.markers.file, settings.map.file, settings.clone_values]
    assert names(found) == ["about/list.csv", "about/linkage.txt", "about/dm.pheno"]
    assert list(settings.traits) == ["DM"] and not said


def test_a_marker_map_in_another_folder_is_named(tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "numeric.txt").write_text("taxa\tmkA\tmkB\tmkC\nA\t0\t1\t2\nB\t1\t2\t2\nC\t2\t0\t1\n")
    (tmp_path / "maps/places.csv").write_text("SNP,Chromosome,Position\nmkA,1,1200\nmkB,1,5600\nmkC,2,7400\n")
    text = write_study_file(tmp_path).read_text()
    assert yaml.safe_load(text) == {
        "genotypes": {"main": {"marker_map": "maps/places.csv", "files": ["numeric.txt"]}}
    }
    assert "Left out" not in text
