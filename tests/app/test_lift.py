import numpy as np
import pandas as pd
import pytest

from ceara.analyses.genetic_map import read_map
from ceara.conf.sections.ancestry import MapSettings
from ceara.genome.errors import InputError
from ceara.lift import lift

CHAIN = """chain 1 1 9000 + 0 3000 new1 9000 + 500 3500 1
3000

chain 1 1 9000 + 3000 5000 new2 2000 - 0 2000 2
2000
"""


def turned(sequence):
    return sequence.translate(str.maketrans("ACGT", "TGCA"))[::-1]


@pytest.fixture
def files(tmp_path):
    """The new assembly shifts bases 1-3000, inverts 3001-5000, loses 5001-7000 and doubles the rest."""
    rng = np.random.default_rng(0)
    old, extra = ("".join(rng.choice(list("ACGT"), size)) for size in (9000, 500))
    (tmp_path / "old.fa").write_text(f">1\n{old}\n")
    new = {"new1": extra + old[:3000], "new2": turned(old[3000:5000]), "new3": old[7000:], "new4": old[7000:]}
    (tmp_path / "new.fa").write_text("".join(f">{name}\n{letters}\n" for name, letters in new.items()))
    (tmp_path / "a.chain").write_text(CHAIN)
    rows = [
        f"1,{pos},A,{pos / 1000},{old[pos - 61 : pos - 1]}[{old[pos - 1]}/N]{old[pos : pos + 44]}\n"
        for pos in (1000, 2000, 3500, 6000, 8000)
    ]
    (tmp_path / "markers.csv").write_text("Chr,Position,donor_allele,cm,sequence\n" + "".join(rows))
    return tmp_path


@pytest.mark.parametrize(
    "way", [{"chain": "a.chain"}, {"genome": "new.fa"}, {"genome": "new.fa", "source_genome": "old.fa"}]
)
def test_every_way_finds_the_true_places_and_lists_the_rest(files, way, program):
    if "genome" in way:
        program("minimap2")
    lifted = lift(files / "markers.csv", **{key: files / name for key, name in way.items()})
    places = lifted.moved[["Chr", "Position", "donor_allele"]].to_numpy().tolist()
    assert places == [["new1", 1500, "A"], ["new1", 2500, "A"], ["new2", 1501, "T"]]
    assert lifted.failures[["Position", "line"]].to_numpy().tolist() == [["6000", 5], ["8000", 6]]
    if "genome" in way:
        assert lifted.failures["reason"].tolist() == ["its sequence does not align", "it has several places"]
    assert lifted.notes[-1].startswith("Moved 3 of 5")


@pytest.mark.parametrize("strand", ["+", "-"])
def test_an_indel_in_the_flank_does_not_shift_the_marker(files, strand, program):
    program("minimap2")
    old = (files / "old.fa").read_text().split()[1]
    before, after = old[880:930] + old[933:999], old[1000:1060] + "TT" + old[1060:1120]
    before, after = (before, after) if strand == "+" else (turned(after), turned(before))
    (files / "flanks.csv").write_text(f"name,sequence\nm1,{before}[A/C]{after}\nm2,\n")
    lifted = lift(files / "flanks.csv", genome=files / "new.fa")
    assert lifted.moved[["chrom", "pos", "name"]].to_numpy().tolist() == [["new1", 1500, "m1"]]
    assert lifted.failures["reason"].tolist() == ["it has no flanking sequence"]


def test_a_study_s_map_is_lifted_before_it_is_used(files):
    settings = MapSettings(file=str(files / "markers.csv"), lift={"chain": str(files / "a.chain")})
    genetic_map, failures, notes = read_map(settings)
    assert genetic_map.centimorgans("new1", [2000]) == pytest.approx([1.5])
    assert failures["line"].tolist() == [5, 6] and "2 because it lies in a gap" in notes[-1]


def test_mistakes_are_explained(files, monkeypatch):
    with pytest.raises(InputError, match="either chain or genome"):
        lift(files / "markers.csv")
    (files / "other.csv").write_text("chrom,pos\n7,100\n")
    with pytest.raises(InputError, match="No marker.*chromosome is not in the chain"):
        lift(files / "other.csv", chain=files / "a.chain")
    with pytest.raises(InputError, match="no column 'sequence'"):
        lift(files / "other.csv", genome=files / "new.fa")
    monkeypatch.setenv("PATH", str(files))
    with pytest.raises(InputError, match="needs minimap2"):
        lift(files / "markers.csv", genome=files / "new.fa")


@pytest.mark.parametrize("name", ["cassava_cM_pred.v6.allchr.txt", "genmap_awc_May2020.csv"])
def test_the_cassava_maps_are_monotone_and_cold_in_the_introgressions(shared, name):
    genetic_map, _, _ = read_map(MapSettings(file=str(shared / "data" / "maps" / name)))
    assert len(genetic_map.chromosomes) == 18 and 4 < genetic_map.rate < 5
    for chrom in range(1, 19):
        cm = genetic_map.centimorgans(f"Chromosome{chrom:02}", np.arange(1, 36_000_000, 5000))
        assert cm[0] >= 0 and (np.diff(cm) >= 0).all()
    regions = pd.DataFrame(
        {"region": ["a", "b"], "chrom": ["1", "4"], "start": [25e6, 5e6], "end": [99e6, 25e6]}
    )
    first, fourth = genetic_map.suppression(regions)["suppression"]
    assert 0.1 < first < fourth < 0.75
