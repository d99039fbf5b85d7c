import gzip
import subprocess

import numpy as np
import pandas as pd
import pytest

from ceara.conf.loading import load_settings
from ceara.conf.settings import OPTIONAL_STAGES
from ceara.demo import write_demo
from ceara.formats.fasta import Fasta
from ceara.genome.errors import InputError
from ceara.models.simulation import DESIGNS, Simulation, panels
from ceara.simulated_files import FIELD_SETS, write_panel


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo"), "tiny").parent


@pytest.fixture(scope="module")
def simulation():
    return Simulation(DESIGNS["tiny"])


@pytest.mark.parametrize("fields", FIELD_SETS)
def test_bcftools_reads_back_the_simulated_calls(simulation, program, tmp_path, fields):
    (path,) = write_panel(simulation.gbs, tmp_path / "a.vcf.gz", fields=fields)
    query = [program("bcftools"), "query", "-f", "[%GT\n]", path]
    found = subprocess.run(query, check=True, capture_output=True, text=True)
    pieces = [simulation.gbs.calls(piece, reads="AD" in fields) for piece in simulation.gbs.pieces()]
    counts = np.concatenate([piece.alleles for piece in pieces]).sum(axis=2).ravel()
    assert found.stderr == ""
    assert found.stdout.split() == np.array(["0/0", "0/1", "1/1", "./.", ""])[counts].tolist()


def test_threads_and_files_do_not_change_the_records(simulation, tmp_path, monkeypatch):
    def records(paths):
        return [
            line
            for path in paths
            for line in gzip.decompress(path.read_bytes()).splitlines()
            if line[:1] != b"#"
        ]

    monkeypatch.setattr(panels, "_PIECE_CALLS", 20_000)
    whole = write_panel(simulation.wgs, tmp_path / "whole.vcf.gz")
    split = write_panel(simulation.wgs, tmp_path / "chr{chrom}.vcf.gz", threads=3)
    assert [path.name for path in split] == [f"chr{number}.vcf.gz" for number in "1234"]
    assert records(whole) == records(split) and len(records(whole)) == simulation.design.wgs_sites


def test_batches_share_out_the_samples_and_keep_their_alleles(simulation):
    batches, sites = simulation.gbs_batches(3), simulation.genome.gbs
    assert [name for batch in batches for name in batch.samples] == simulation.gbs.samples
    joined = np.concatenate([batch.true_alleles(sites) for batch in batches], axis=1)
    assert (joined == simulation.gbs.true_alleles(sites)).all()


def test_the_fasta_has_every_ref_allele_and_open_reading_frames(demo):
    fasta = Fasta.open(str(demo / "data/genome.fa.gz"))
    sequence = {chrom: fasta.fetch(chrom, 1, length) for chrom, length in fasta.lengths.items()}
    sites = pd.read_csv(demo / "data/wgs.vcf.gz", sep="\t", comment="#", header=None, usecols=[0, 1, 3])
    assert [sequence[str(chrom)][pos - 1] for chrom, pos in zip(sites[0], sites[1], strict=True)] == list(
        sites[3]
    )

    features = pd.read_csv(demo / "data/genes.gff3", sep="\t", comment="#", header=None)
    transcripts = features[features[2] == "CDS"].sort_values(3).groupby(8)
    assert len(transcripts) == len(pd.read_csv(demo / "data/expression.csv")) > 100
    for _, parts in transcripts:
        coding = "".join(
            sequence[str(chrom)][start - 1 : end] for chrom, start, end in parts[[0, 3, 4]].values
        )
        if parts[6].iloc[0] == "-":
            coding = coding[::-1].translate(str.maketrans("ACGT", "TGCA"))
        codons = [coding[at : at + 3] for at in range(0, len(coding), 3)]
        assert (codons[0], codons[-1]) == ("ATG", "TAA") and not {"TAA", "TAG", "TGA"} & set(codons[:-1])


def test_the_demo_study_turns_on_every_stage(demo):
    settings = load_settings(demo / "study.yaml")
    assert settings.preset == "wolfe2019"
    assert all(getattr(settings, stage) is not None for stage in OPTIONAL_STAGES)


@pytest.mark.parametrize(("preset", "traits"), [("rabbi2017", 3), ("zhang2018", 2)])
def test_the_demo_under_another_preset(tmp_path, preset, traits):
    settings = load_settings(write_demo(tmp_path, "tiny", preset=preset))
    plots = pd.read_csv(tmp_path / "data/plots.csv", skiprows=3)
    assert (settings.preset, len(settings.traits)) == (preset, traits)
    assert {trait.column for trait in settings.traits.values()} <= set(plots)


def test_the_demo_does_not_write_over_a_study(tmp_path):
    (tmp_path / "study.yaml").write_text("genotypes: mine.vcf")
    with pytest.raises(InputError, match="would write over study.yaml"):
        write_demo(tmp_path, "tiny")
    assert (tmp_path / "study.yaml").read_text() == "genotypes: mine.vcf"


def test_writing_the_demo_again_gives_the_same_files(demo):
    before = {path: path.read_bytes() for path in demo.rglob("*.*")}
    write_demo(demo, "tiny")
    assert before == {path: path.read_bytes() for path in demo.rglob("*.*")}
