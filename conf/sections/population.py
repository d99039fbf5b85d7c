"""Settings of the population stage."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ceara.conf.fields import Names, RegionField, Section, one_or_many

_MANY = BeforeValidator(one_or_many)
MarkerLimit = Annotated[
    Annotated[int, Field(ge=10)] | None, BeforeValidator(lambda x: None if x == "all" else x)
]


def _check_step(window: int, step: int | None) -> None:
    if step is not None and not window / 1000 <= step <= window:
        raise ValueError(f"step is {step}, but must lie between a thousandth of window and window ({window})")


class SubsetSettings(Section):
    """A named set of clones. A clone must meet every condition that is given."""

    populations: Names = Field([], description="Populations of the samples file.")
    groups: Names = Field([], description="Admixture groups, such as `group1`.")
    clones: Names = Field([], description="Clones, by name.")
    trait: str | None = Field(
        None,
        description="Choose by this trait: the clone's mean over its plots, or its `clone_values` entry.",
    )
    min: float | None = Field(None, description="The lowest value of that trait to keep.")
    max: float | None = Field(None, description="The highest value of that trait to keep.")
    top: float | None = Field(None, gt=0, lt=1, description="This share of clones with the highest values.")
    bottom: float | None = Field(None, gt=0, lt=1, description="This share of clones with the lowest values.")
    optional: bool = Field(
        False, description="If it cannot be made, warn and leave it out, with all that uses it."
    )

    @model_validator(mode="after")
    def _complete(self) -> SubsetSettings:
        cut = any(value is not None for value in (self.min, self.max, self.top, self.bottom))
        if cut != (self.trait is not None):
            raise ValueError("give trait together with min, max, top or bottom")
        if not (cut or self.populations or self.groups or self.clones):
            raise ValueError("choose the clones with populations, groups, clones or trait")
        return self


class PcaSettings(Section):
    """Principal components."""

    markers: Annotated[list[Literal["all", "diagnostic", "background"]], _MANY] = Field(
        ["all"], min_length=1, description="One analysis for each set. Tag markers are only in `all`."
    )
    scaling: Literal["prcomp", "gcta"] = Field(
        "gcta",
        description="Divide each marker by its standard deviation, or by the root of 2pq (also PLINK).",
    )
    components: int = Field(10, ge=1, le=1000, description="Components to keep.")
    loadings: int = Field(2, ge=0, description="Leading components whose marker loadings are stored.")
    maf: float = Field(
        0.01, ge=0, lt=0.5, description="Use markers with at least this minor allele frequency."
    )
    hard_calls: bool = Field(False, description="Use GT even where there are dosages, as PLINK does.")
    colour_by: Names = Field(
        ["population", "group"],
        description="The report's colourings: `population`, `group` (admixture), `subset`, or a trait.",
    )

    @property
    def traits(self) -> list[str]:
        """The colourings that are traits."""
        return [
            name for name in dict.fromkeys(self.colour_by) if name not in ("population", "group", "subset")
        ]


class AdmixtureSettings(Section):
    """ADMIXTURE's model."""

    k: Annotated[list[Annotated[int, Field(ge=1, le=50)]], _MANY] = Field(
        list(range(1, 13)), min_length=1, description="The numbers of ancestral populations to fit."
    )
    chosen_k: int | None = Field(
        None,
        ge=1,
        description="The K that makes the groups. Default: the one of least cross-validation error.",
    )
    folds: int = Field(5, ge=0, le=100, description="Folds of masked genotypes; 0 for no cross-validation.")
    maf: float = Field(
        0.05, ge=0, lt=0.5, description="Use markers with at least this minor allele frequency."
    )
    prune: bool = Field(True, description="First drop markers in LD (50 markers, step 10, r2 0.3).")
    max_markers: MarkerLimit = Field(2000, description="Fit a seeded sample of this many markers, or `all`.")
    starts: int = Field(6, ge=1, le=1000, description="Starting points that compete for each K.")
    tolerance: float = Field(
        1e-7,
        ge=1e-9,
        le=1e-3,
        description="Stop when three steps gain less than this share of the log-likelihood.",
    )

    @model_validator(mode="after")
    def _can_choose(self) -> AdmixtureSettings:
        if self.folds == 1:
            raise ValueError("folds must be 0, or 2 or more")
        if self.chosen_k is not None and self.chosen_k not in self.k:
            raise ValueError(f"chosen_k is {self.chosen_k}, which is not in k: {self.k}")
        if not self.folds and self.chosen_k is None and len(set(self.k)) > 1:
            raise ValueError("without folds nothing chooses among the values of k; add chosen_k")
        return self


class RelationshipSettings(Section):
    """Distances, the tree and IBD sharing."""

    maf: float = Field(0, ge=0, lt=0.5, description="Use markers with at least this minor allele frequency.")
    tree: bool = Field(True, description="Build the neighbour-joining tree.")
    ibd: bool = Field(True, description="Estimate IBD sharing over the whole genome.")
    ibd_regions: dict[str, RegionField] = Field(
        {}, description="Named regions that each get their own IBD estimate."
    )
    max_clones: int = Field(
        5000, ge=2, description="With more clones, these tables of all pairs are left out with a warning."
    )

    @model_validator(mode="after")
    def _reserved(self) -> RelationshipSettings:
        if "genome" in self.ibd_regions:
            raise ValueError(
                "ibd_regions: 'genome' stands for the whole genome. Give the region another name"
            )
        return self


class DiversitySettings(Section):
    """Diversity, Tajima's D and Fst. They have no filter on allele frequency."""

    window: int = Field(100_000, ge=10, description="Window length in bases.")
    step: int | None = Field(
        None, ge=1, description="Bases from one sliding window to the next. Default: `window`."
    )
    by_site: bool | Literal["auto"] = Field(
        "auto", description="Write `site_diversity`; `auto` does up to a million rows."
    )
    unfiltered: bool = Field(False, description="Also use the sites that the `quality` filters dropped.")
    max_window_pairs: int = Field(
        100, ge=0, description="With more pairs of populations, Fst is given genome-wide only."
    )

    @model_validator(mode="after")
    def _steps(self) -> DiversitySettings:
        _check_step(self.window, self.step)
        return self


class SweepSettings(Section):
    """A contrast of two sets of clones along the genome."""

    selected: str = Field(description="The subset, population or group that may have lost diversity.")
    reference: str = Field(description="The one to compare it with.")
    window: int = Field(500_000, ge=10, description="Window length in bases.")
    step: int | None = Field(None, ge=1, description="Bases between windows. Default: a fifth of `window`.")
    min_markers: int = Field(10, ge=1, description="Variable sites that a window needs to be judged.")
    min_loss: float = Field(
        0.5,
        gt=0,
        lt=1,
        description="List windows whose diversity ratio is this share below the median window's.",
    )

    @model_validator(mode="after")
    def _sound(self) -> SweepSettings:
        _check_step(self.window, self.step)
        if self.selected == self.reference:
            raise ValueError(f"selected and reference are both '{self.selected}'; name two different sets")
        return self


class HeatMapSettings(Section):
    """An LD heat map of one region."""

    region: RegionField = Field(description='A chromosome or a part of one, such as `"1:20-35Mb"`.')
    population: str | None = Field(None, description="A subset, population or group. Default: every clone.")


class LdSettings(Section):
    """Linkage disequilibrium."""

    maf: float = Field(
        0.05, ge=0, lt=0.5, description="Least minor allele frequency, within each set of clones."
    )
    max_markers: MarkerLimit = Field(
        5000, description="Use a seeded sample of this many markers of each chromosome, or `all`."
    )
    max_distance: int = Field(5_000_000, ge=10, description="The decay curve's longest distance, in bases.")
    bin_width: int | None = Field(
        None, ge=1, description="Equal bins of this many bases. Default: ten a decade."
    )
    threshold: float = Field(
        0.1, gt=0, lt=1, description="Report the distance at which mean r2 falls to this."
    )
    chromosome_sets: dict[str, Names] = Field(
        {}, description="Named sets of chromosomes with a curve each; the others make the set `rest`."
    )
    chromosome_maps: bool = Field(True, description="A heat map of each chromosome, for all clones.")
    heat_maps: dict[str, HeatMapSettings] = Field({}, description="More heat maps, by name.")
    map_cells: int = Field(
        80, ge=2, le=1000, description="Cells along a heat map's side; markers are pooled to fit."
    )
    block_length: int = Field(
        1_000_000, ge=100, description="The scale of LD blocks, and their least length."
    )
    block_r2: float = Field(
        0.8, gt=0, le=1, description="The r2 at which two distant markers count as linked."
    )
    block_share: float = Field(
        0.03, gt=0, le=1, description="The share of the distant pairs across a place that must be linked."
    )

    @model_validator(mode="after")
    def _sound(self) -> LdSettings:
        if taken := {"all", "rest"} & set(self.chromosome_sets):
            raise ValueError(f"chromosome_sets: the name '{min(taken)}' is taken. Choose another")
        if self.bin_width and self.max_distance > 10_000 * self.bin_width:
            raise ValueError("bin_width makes over 10,000 bins; widen it or lower max_distance")
        return self


def _part(section: type[Section], description: str) -> Any:
    return Field(default_factory=section, description=f"{description} `false` leaves it out.")


class PopulationSettings(Section):
    """Population genetics of one panel."""

    panel: str | None = Field(None, description="The panel in `genotypes` to describe. Default: the target.")
    populations: Names = Field([], description="Analyse only the clones of these populations.")
    compare: Annotated[list[Literal["population", "group"]], _MANY] | None = Field(
        None,
        description="Whose diversity, Fst, distances and LD are compared: the populations, the "
        "admixture groups, or both. Default: the populations if there are two or more, else the groups.",
    )
    subsets: dict[str, SubsetSettings] = Field(
        {}, description="Named sets of clones, for sweeps and heat maps."
    )
    pca: PcaSettings | None = _part(PcaSettings, "Principal components.")
    admixture: AdmixtureSettings | None = _part(AdmixtureSettings, "Ancestral populations and groups.")
    relationships: RelationshipSettings | None = _part(RelationshipSettings, "Distances, tree and IBD.")
    diversity: DiversitySettings | None = _part(DiversitySettings, "Diversity and Fst.")
    sweeps: dict[str, SweepSettings] = Field(
        {}, description="Contrasts that look for lost diversity, by name."
    )
    ld: LdSettings | None = _part(LdSettings, "LD decay, heat maps and blocks.")

    @field_validator("pca", "admixture", "relationships", "diversity", "ld", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {} if value is None or value is True else None if value is False else value

    @property
    def traits(self) -> list[str]:
        """The traits that choose or colour clones."""
        choosing = [subset.trait for subset in self.subsets.values() if subset.trait]
        return choosing + (self.pca.traits if self.pca else [])

    @property
    def uses_diagnostic_markers(self) -> bool:
        """They make marker sets, and the loadings count their donor alleles."""
        return self.pca is not None and (self.pca.loadings > 0 or set(self.pca.markers) != {"all"})

    @property
    def uses_tags(self) -> bool:
        return self.pca is not None and "background" in self.pca.markers
