import numpy as np
import pytest

from ceara.check import check_study
from ceara.conf.loading import load_settings, settings_from
from ceara.genome.errors import InputError
from ceara.init import write_study_file
from tests.support import write_vcf

PLOTS = (
    "Accession,Trial,Rep,Plot,yield: t/ha #1,NO,notes\nA-1,T,1,1,1.5,1,\nA-1,T,2,2,2.5,2,wet\nB,T,1,3,3,1,\n"
)


@pytest.fixture
def folder(tmp_path):
    calls = np.zeros((2, 3), int)
    (tmp_path / "gbs").mkdir()
    for chrom in ("1", "2", "10"):
        write_vcf(tmp_path / f"gbs/chr{chrom}.vcf", calls, ["A.1_A12345", "B", "C"], chrom)
    write_vcf(tmp_path / "wild: 2.vcf", calls[:, :2], ["W", "R"])
    (tmp_path / "field ‘24’.csv").write_text(PLOTS, encoding="utf-8")
    (tmp_path / "key.csv").write_text("sample,role\nW,donor\nR,recipient\n")
    (tmp_path / "parents.txt").write_text("Accession\tFemale_Parent\tMale_Parent\nC\tA-1\tB\n")
    (tmp_path / "weather.csv").write_text("day,rain\n1,0\n")
    return tmp_path


def errors_of(folder, **written):
    return {
        found.subject: found.text
        for found in check_study(settings_from(written, folder))
        if found.level == "error"
    }


def test_init_finds_each_file_by_its_content(folder):
    path = write_study_file(folder)
    settings = load_settings(path)
    assert {name: panel.files for name, panel in settings.genotypes.items()} == {
        "main": [f"{folder}/gbs/chr*.vcf"],
        "reference": [f"{folder}/wild: 2.vcf"],
    }
    assert (settings.target_panel, settings.markers.discover_in) == ("main", "reference")
    assert [settings.samples, settings.pedigree] == [f"{folder}/key.csv", f"{folder}/parents.txt"]
    assert list(settings.traits) == ["yield: t/ha #1", "NO"]
    assert "#   weather.csv" in path.read_text(encoding="utf-8")
    findings = check_study(settings)
    assert {found.level for found in findings} == {"note"}
    assert "2 of the 2 clones in the plots have genotypes." in [found.text for found in findings]
    with pytest.raises(InputError, match="already there"):
        write_study_file(folder)


def test_init_in_an_empty_folder_gives_a_file_to_fill_in(tmp_path):
    assert "# genotypes:" in write_study_file(tmp_path).read_text()


def test_check_reports_every_fault_at_once(folder):
    (folder / "plots.csv").write_text(PLOTS.replace("2.5", "dead"))
    traits = ["yield: t/ha #1", "height"]
    errors = errors_of(folder, genotypes="weather.csv", plots="plots.csv", pedigree="gone.tsv", traits=traits)
    assert set(errors) == {"genotypes.main", "pedigree", *(f"traits.{trait}" for trait in traits)}
    assert "line 3" in errors["traits.yield: t/ha #1"]


def test_check_finds_mixed_assemblies_and_missing_donors(folder):
    for name, length in (("a", 1000), ("b", 2000)):
        path = write_vcf(folder / f"{name}.vcf", np.zeros((1, 1), int), [name])
        path.write_text(path.read_text().replace("<ID=1>", f"<ID=1,length={length}>"))
    assert "different assemblies" in errors_of(folder, genotypes=["a.vcf", "b.vcf"])["genotypes.main"]
    assert "role donor" in errors_of(folder, genotypes="a.vcf", markers={"discover_in": "main"})["names"]
