from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ceara.models.simulation import DESIGNS, Design, Programme, Simulation, panels
from ceara.models.simulation.mosaics import Recombination
from ceara.models.simulation.plots import HARVESTED
from ceara.models.simulation.sites import RECIPIENT_BITS, Genealogies

TINY = DESIGNS["tiny"]


@pytest.fixture(scope="module")
def simulation():
    return Simulation(replace(TINY, repeated_samples=0).with_clones(400))


@pytest.fixture(scope="module")
def alleles(simulation):
    return simulation.gbs.true_alleles(simulation.genome.gbs)


def test_painted_alleles_match_a_look_up_of_each_haplotype(simulation, alleles):
    sites = simulation.genome.gbs
    for column, clone in enumerate(simulation.clones):
        for side, mosaic in enumerate(clone.haplotypes):
            expected = (sites.bits >> mosaic.at(sites.place).astype(np.uint64)) & np.uint64(1)
            assert (alleles[:, column, side] == expected).all()


def test_each_haplotype_comes_from_its_true_parent(simulation, alleles):
    column = {name: index for index, name in enumerate(simulation.gbs.samples)}
    pedigree = simulation.pedigree()

    def could_give(parents, side):
        child = alleles[:, pedigree.clone.map(column), side, None]
        return (alleles[:, parents.map(column)] == child).any(axis=2).all(axis=0)

    assert could_give(pedigree.female, 0).all() and could_give(pedigree.true_male, 1).all()
    wrong = pedigree.male != pedigree.true_male
    assert wrong.sum() == round(TINY.pedigree_errors * len(pedigree))
    assert (could_give(pedigree.male, 1) == ~wrong).all()


def test_strict_markers_count_the_true_segments(simulation, alleles):
    markers = simulation.markers()
    counts = alleles.sum(axis=2)
    donor_copies = np.where((markers.donor_allele == markers.alt).to_numpy()[:, None], counts, 2 - counts)
    expected = np.zeros_like(counts)
    for row in simulation.gbs.segments().itertuples():
        inside = (markers.chrom == row.chrom) & markers.pos.between(row.start, row.end)
        expected[inside, simulation.gbs.samples.index(row.clone)] += row.copies
    strict, varying = markers.kind == "strict", markers.kind == "donor_polymorphic"
    assert {0, 1, 2} == set(expected[strict].ravel())
    assert (donor_copies[strict] == expected[strict]).all()
    assert (donor_copies[varying] <= expected[varying]).all()
    assert 0.02 < (markers.donor_allele == markers.ref)[strict].mean() < 0.2


def test_the_wgs_panel_has_donors_hybrids_and_hidden_introgressions(simulation):
    ancestry = simulation.wgs.true_ancestry(simulation.genome.gbs.place).mean(axis=(0, 2))
    share = pd.Series(ancestry).groupby(simulation.wgs.sample_table().population)
    assert share.min()["Wild"] == 1 and share.min()["Hybrid"] == share.max()["Hybrid"] == 0.5
    assert 0.01 < share.mean()["Cultivated"] < 0.1


def test_the_trees_give_the_neutral_frequency_spectrum():
    design = Design(ld_length=50_000)
    rng = np.random.default_rng(0)
    bits = Genealogies(design, 48, 0).mutate(
        np.sort(rng.integers(design.genome_length, size=60_000)), False, rng
    )
    assert ((bits & ~RECIPIENT_BITS) == 0).all()
    spectrum = np.bincount(np.unpackbits(bits.view(np.uint8)).reshape(-1, 64).sum(axis=1, dtype=int)) / len(
        bits
    )
    theory = 1 / np.arange(1, 48) / (1 / np.arange(1, 48)).sum()
    assert len(spectrum) == 48 and spectrum[0] == 0
    # Every tree gets equally many sites, whatever its length, which favours rare alleles a little.
    assert np.abs(np.cumsum(spectrum[1:]) - np.cumsum(theory)).max() < 0.04


def test_ld_decays_with_distance(simulation):
    sites = simulation.genome.wgs(0, TINY.chromosome_length)
    counts = simulation.gbs.true_alleles(sites).sum(axis=2)
    common = (sites.kind == 3) & (np.abs(counts.mean(axis=1) - 1) < 0.8)
    r2, apart = np.corrcoef(counts[common]) ** 2, np.subtract.outer(sites.place[common], sites.place[common])
    near, middle, far = (r2[(apart > low) & (apart < 3 * low + 5e4)].mean() for low in (0, 3e5, 3e6))
    assert near > 0.15 and near > 2 * middle and middle > far and far < 0.04


def test_crossovers_follow_the_map(simulation):
    recombination, rng = Recombination(TINY), np.random.default_rng(0)
    hybrid = simulation.wgs.individuals[TINY.wgs_donors].haplotypes
    place = np.array([0, 2_000_000, 7_000_000, 9_900_000, 10_000_001])
    origin = np.array([recombination.gamete(hybrid, rng).at(place) >= 48 for _ in range(3000)])
    haldane = (1 - np.exp(-2 * np.diff(recombination.centimorgans(place[:4])) / 100)) / 2
    assert np.diff(origin).mean(axis=0) == pytest.approx([*haldane, 0.5], abs=0.03)
    assert origin.mean(axis=0) == pytest.approx(0.5, abs=0.03)


def test_calls_have_the_asked_errors_and_gaps():
    simulation = Simulation(replace(TINY, genotype_error=0.04, missing_calls=0.1, uncertain_dosages=0.3))
    pieces = list(simulation.gbs.all_calls(dosages=True))
    called = np.concatenate([piece.alleles for piece in pieces]).sum(axis=2)
    dosages = np.concatenate([piece.dosages for piece in pieces])
    truth, missing = simulation.gbs.true_alleles(simulation.genome.gbs).sum(axis=2), called < 0
    assert missing.mean() == pytest.approx(0.1, abs=0.004) and (np.isnan(dosages) == missing).all()
    assert (called != truth)[~missing].mean() == pytest.approx(0.04, abs=0.003)
    assert (dosages != called)[~missing].mean() == pytest.approx(0.3, abs=0.02)
    assert (np.round(dosages) == called)[~missing].all()


def test_calls_from_reads_agree_with_them(simulation):
    calls = simulation.wgs.calls(simulation.wgs.pieces()[0], reads=True)
    depth, called = calls.reads["DP"][..., 0], calls.alleles.sum(axis=2)
    assert (calls.reads["AD"].sum(axis=2) == depth).all() and ((depth == 0) == (called < 0)).all()
    assert (calls.reads["PL"].argmin(axis=2) == called)[depth > 0].all()
    assert depth[depth > 0].mean() == pytest.approx(TINY.wgs_depth, rel=0.03)
    assert (called == simulation.wgs.true_alleles(calls.sites).sum(axis=2))[depth > 0].mean() > 0.99


def test_small_pieces_tile_the_genome_and_hold_every_gbs_site(simulation, monkeypatch):
    monkeypatch.setattr(panels, "_PIECE_CALLS", 5000)
    pieces = [calls.sites for calls in simulation.wgs.all_calls()]
    place, bits = (np.concatenate([getattr(sites, name) for sites in pieces]) for name in ("place", "bits"))
    assert len(pieces) > 50 and len(place) == TINY.wgs_sites and (np.diff(place) > 0).all()
    gbs = simulation.genome.gbs
    assert (bits[np.isin(place, gbs.place)] == gbs.bits).all()


def test_values_follow_from_the_qtl_and_have_the_asked_variances(simulation, alleles):
    qtl = simulation.qtl().merge(simulation.markers().reset_index()[["index", "chrom", "pos"]])
    founders = ~simulation.gbs.sample_table().population.str.startswith("Cycle").to_numpy()
    for trait in TINY.traits:
        own, values = qtl[qtl.trait == trait.name], simulation.values().query("trait == @trait.name")
        summed = own.effect.to_numpy() @ alleles[own["index"]].sum(axis=2)
        assert values.breeding_value.to_numpy() == pytest.approx(summed - summed[founders].mean())
        variances = values[founders][["donor_value", "background_value"]].var(ddof=0).to_numpy()
        shares = np.array([trait.donor_share, 1 - trait.donor_share])
        assert variances == pytest.approx(shares * trait.heritability * trait.sd**2)
    inside = qtl.merge(simulation.regions()).query("start <= pos <= end")
    assert set(inside.origin) == {"donor"} and len(inside) == (qtl.origin == "donor").sum()


def test_selection_raises_the_index(simulation):
    index = pd.Series(simulation.architecture.index(simulation.clones))
    means = index.groupby(simulation.gbs.sample_table().population).mean()
    assert means["Elite"] < means["Cycle1"] < means["Cycle2"]


def test_plots_scatter_round_the_true_values_as_the_heritability_says(simulation):
    plots, trait = simulation.plots(), TINY.traits[0]
    truth = simulation.values().query("trait == 'DM'").set_index("clone").total_value
    rest = plots[trait.column] - plots.germplasmName.map(truth)
    within = rest - rest.groupby([plots.studyName, plots.replicate]).transform("mean")
    assert within.var() == pytest.approx((1 - trait.heritability) * trait.sd**2, rel=0.15)
    assert np.log(plots[TINY.traits[1].column]).corr(plots[HARVESTED]) > 0.1


def test_advanced_trials_give_the_better_clones_more_plots():
    simulation = Simulation(replace(TINY, programmes=(Programme("West", ("Elite", "East"), 3, 2),)))
    plots = simulation.plots().query("entryType == 'test'").germplasmName.value_counts()
    index = pd.Series(
        simulation.architecture.index(simulation.clones), [one.name for one in simulation.clones]
    )
    assert set(plots) == {2, 8, 18} and plots.corr(index) > 0.5


def test_the_default_design_has_the_size_of_the_paper():
    design = Design()
    assert sum(population.clones for population in design.populations) == 2742
    assert sum(population.clones for population in design.with_clones(27_420).populations) == 27_420
    assert design.wgs_donors + design.wgs_hybrids + design.wgs_recipients == 238
    assert (sum(programme.trials for programme in design.programmes), len(design.traits)) == (68, 9)
    simulation = Simulation(design)
    assert len(simulation.markers()) == 120_990
    assert len(simulation.diagnostic_markers()) == pytest.approx(38_000, rel=0.02)


def test_a_piece_depends_on_the_seed_alone():
    busy = Simulation(TINY)
    busy.wgs.segments(), busy.pedigree()
    assert busy.plots().equals(Simulation(TINY).plots())
    assert not busy.plots().equals(Simulation(replace(TINY, seed=1)).plots())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gbs_sites": 20_000}, "gbs_sites"),
        ({"chromosomes": 2}, "chr4"),
        ({"divergence": 0.95}, "more than 1"),
    ],
)
def test_an_impossible_design_says_why(change, message):
    with pytest.raises(ValueError, match=message):
        replace(TINY, **change)
