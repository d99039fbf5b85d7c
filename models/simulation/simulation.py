"""One simulated study. Each piece is made when first asked for, and is the same whatever came before."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from ceara.models.simulation.breeding import breed, record_pedigree
from ceara.models.simulation.design import Design
from ceara.models.simulation.founders import Individual, founder_individuals, wgs_individuals
from ceara.models.simulation.mosaics import Recombination
from ceara.models.simulation.panels import Assay, SimulatedPanel, site_table
from ceara.models.simulation.plots import field_plots
from ceara.models.simulation.sites import DONOR_POLYMORPHIC, Genome
from ceara.models.simulation.traits import Architecture


class Simulation:
    """Panels, plots and their truth. Positions in its tables count from 1, and ranges are inclusive."""

    def __init__(self, design: Design) -> None:
        self.design = design

    @cached_property
    def genome(self) -> Genome:
        return Genome(self.design)

    @cached_property
    def recombination(self) -> Recombination:
        return Recombination(self.design)

    @cached_property
    def _founders(self) -> list[Individual]:
        return founder_individuals(self.design)

    @cached_property
    def architecture(self) -> Architecture:
        return Architecture(self.design, self.genome.gbs, self._founders)

    @cached_property
    def clones(self) -> list[Individual]:
        return breed(self.design, self._founders, self.architecture, self.recombination)

    @cached_property
    def wgs(self) -> SimulatedPanel:
        """The sequenced panel: donors, hybrids and cultivated samples."""
        design, individuals = self.design, wgs_individuals(self.design)
        noise = (design.wgs_genotype_error, design.wgs_missing_calls, design.wgs_depth)
        assay = Assay("wgs", design.wgs_sites, self.genome.wgs, *noise)
        return SimulatedPanel(design, assay, [one.name for one in individuals], individuals)

    @cached_property
    def gbs(self) -> SimulatedPanel:
        """The breeding clones. A sample has its clone's name; a second sample adds ``:2``."""
        design = self.design
        again = design.random("repeated samples").choice(len(self.clones), design.repeated_samples, False)
        repeated = [self.clones[i] for i in np.sort(again)]
        samples = [one.name for one in self.clones] + [f"{one.name}:2" for one in repeated]
        noise = (design.genotype_error, design.missing_calls, design.gbs_depth)
        assay = Assay("gbs", design.gbs_sites, self.genome.gbs.between, *noise)
        return SimulatedPanel(design, assay, samples, self.clones + repeated)

    def gbs_batches(self, count: int) -> list[SimulatedPanel]:
        """The GBS panel as consecutive sets of samples."""
        whole = self.gbs
        edges = [len(whole.samples) * batch // count for batch in range(count + 1)]
        return [
            SimulatedPanel(self.design, whole.assay, whole.samples[start:stop], whole.individuals[start:stop])
            for start, stop in zip(edges, edges[1:], strict=False)
        ]

    def markers(self) -> pd.DataFrame:
        """Every GBS site: chrom, pos, ref, alt, kind, donor_allele and cm."""
        sites = self.genome.gbs
        return site_table(self.design, sites).assign(cm=self.recombination.centimorgans(sites.place))

    def diagnostic_markers(self) -> pd.DataFrame:
        """The GBS sites with an allele that only the donor has."""
        sites = self.genome.gbs
        return site_table(self.design, sites.take(sites.kind <= DONOR_POLYMORPHIC))

    def regions(self) -> pd.DataFrame:
        """The common segments: region, chrom, start and end."""
        length, rows = self.design.chromosome_length, []
        for segment in self.design.common_segments:
            start, stop = self.design.span(segment)
            rows.append((segment.name, str(segment.chromosome), start % length + 1, (stop - 1) % length + 1))
        return pd.DataFrame(rows, columns=["region", "chrom", "start", "end"])

    def pedigree(self) -> pd.DataFrame:
        """clone, female and male as recorded, and true_male."""
        return record_pedigree(self.design, self.clones)

    def qtl(self) -> pd.DataFrame:
        """The QTL's sites, with trait, origin (donor or background) and the effect of an ALT copy."""
        origins = {"donor": self.architecture.donor, "background": self.architecture.background}
        tables = [
            site_table(self.design, qtl.sites).assign(trait=trait, origin=origin, effect=qtl.effects)
            for origin, by_trait in origins.items()
            for trait, qtl in by_trait.items()
            if len(qtl.sites)
        ]
        return pd.concat(tables, ignore_index=True)

    def deleterious_alleles(self) -> pd.DataFrame:
        """chrom, pos, ref, alt and the deleterious allele."""
        table = site_table(self.design, self.architecture.deleterious)[["chrom", "pos", "ref", "alt"]]
        return table.assign(allele=np.where(self.architecture.deleterious_is_alt, table.alt, table.ref))

    def values(self) -> pd.DataFrame:
        """clone, trait, donor_value, background_value, breeding_value and, with load, total_value."""
        load, tables = self.architecture.load(self.clones), []
        for trait in self.design.traits:
            table = pd.DataFrame({"clone": [one.name for one in self.clones], "trait": trait.name})
            table["donor_value"] = self.architecture.donor[trait.name].values(self.clones)
            table["background_value"] = self.architecture.background[trait.name].values(self.clones)
            table["breeding_value"] = table.donor_value + table.background_value
            table["total_value"] = table.breeding_value + self.architecture.load_effect(trait, load)
            tables.append(table)
        return pd.concat(tables, ignore_index=True)

    def plots(self) -> pd.DataFrame:
        """Every plot, under Breedbase's headings."""
        values = self.values().pivot(index="clone", columns="trait", values="total_value")
        return field_plots(self.design, self.gbs.sample_table().drop_duplicates("clone"), values)
