"""Settings of the ancestry stage and of the genetic map."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ceara.conf.fields import InputPath, Names, RegionField, Section, one_or_many

_Chance = Annotated[float, Field(ge=0, lt=1)]
_Positive = Annotated[float, Field(gt=0)]


class LiftSettings(Section):
    """How positions on another assembly are moved to the genotypes' one: by `chain` or by `genome`."""

    chain: InputPath | None = Field(
        None, description="A UCSC chain file from the other assembly to this one."
    )
    genome: InputPath | None = Field(
        None,
        description="This assembly's FASTA, on which minimap2 places each marker's flanking sequence. The "
        "sequences come from a `sequence` column (`ACGT[A/G]ACGT`), or from `source_genome`.",
    )
    source_genome: InputPath | None = Field(None, description="The other assembly's FASTA.")
    flank: int = Field(100, ge=20, le=1000, description="Bases taken from `source_genome` on each side.")

    @model_validator(mode="after")
    def _one_way(self) -> LiftSettings:
        if (self.chain is None) == (self.genome is None):
            raise ValueError("give either chain or genome")
        if self.source_genome and not self.genome:
            raise ValueError("source_genome goes with genome; a chain file needs neither")
        return self


class MapSettings(Section):
    """The genetic map. A path alone stands for `file`."""

    file: InputPath | None = Field(
        None,
        description="A table with `chrom`, `pos` and `cm`, a PLINK .map, or name, position and cM without a "
        "header. It is made monotone.",
    )
    rate: _Positive | None = Field(
        None,
        description="cM per Mb where there is no map. Default: the map's mean rate, or 1 without a file.",
    )
    window: int = Field(1_000_000, ge=1000, description="Bases in a window of the `recombination` table.")
    lift: LiftSettings | None = Field(None, description="Move the map from another assembly first.")

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _something_to_lift(self) -> MapSettings:
        if self.lift and not self.file:
            raise ValueError("lift needs the map to move: add file")
        return self


class CopyingSettings(Section):
    """Haplotype copying (HAPMIX's model), with Wolfe's defaults. Pairs are donor, recipient."""

    panel: str | None = Field(
        None,
        description="A panel with phased donors and recipients. Default: `markers.discover_in`, or "
        "the target.",
    )
    samples: Names = Field(
        [], description="Samples, clones or populations to analyse. Default: all but the reference samples."
    )
    regions: Annotated[list[RegionField], BeforeValidator(one_or_many)] = Field(
        [], description="Spans such as `4:5-25Mb`, or names from `regions`. Default: the whole genome."
    )
    mode: Literal["diploid", "phased"] = Field(
        "diploid",
        description="`diploid` ignores the analysed samples' phase. `phased` trusts it, and is over "
        "ten times faster.",
    )
    recipients: int = Field(
        10, ge=1, description="Samples in the recipient reference: those most distant from the donors."
    )
    spacing: int = Field(1, ge=1, description="Use at most one site in each stretch of this many bases.")
    generations: _Positive = Field(4, description="Generations since admixture (T).")
    donor_share: float = Field(0.2, gt=0, lt=1, description="The donor's expected share of a genome (mu).")
    miscopying: tuple[_Chance, _Chance] = Field(
        (0.05, 0.05), description="The chance of copying from the other ancestry's reference (p)."
    )
    mutation: tuple[_Positive, _Positive] = Field(
        (0.2, 0.2), description="A copied allele is flipped with chance value / (value + haplotypes) (theta)."
    )
    miscopied_mutation: float = Field(
        0.01, gt=0, lt=0.5, description="That chance when miscopying (theta 3)."
    )
    recombination: tuple[_Positive, _Positive] = Field(
        (700, 900), description="The copied haplotype changes 100 x value / haplotypes times a Morgan (rho)."
    )
    threshold: float = Field(0.9, ge=0, le=1, description="A window less sure than this has no copy number.")
    required: bool = Field(
        True, description="Stop when the panel has no phased references. If false, warn and go on without it."
    )


class LoadSettings(Section):
    """Genetic load. A path alone stands for `file`."""

    file: InputPath = Field(description="The deleterious alleles: columns `chrom`, `pos` and `allele`.")
    panel: str | None = Field(None, description="The panel to count them in. Default: the target.")

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value


class AncestrySettings(Section):
    """Donor segments, their common regions, and how selection has treated them."""

    locus_span: int = Field(
        1000,
        ge=1,
        description="Markers within this many bases share reads and history, so they weigh as one.",
    )
    false_frequency: float = Field(
        0.1,
        gt=0,
        le=0.5,
        description="A marker is false, and is ignored, if recipient haplotypes carry its donor allele more "
        "often than this.",
    )
    training_clones: int = Field(
        600,
        ge=10,
        description="The model is learnt on a seeded sample of this many clones, and applied to all.",
    )
    region_frequency: float = Field(
        0.05,
        gt=0,
        le=1,
        description="A common region's donor frequency is this much above the genome's lower quartile.",
    )
    generations: Names = Field(
        [],
        description="Populations in order of time; each one's load is compared with the one before. Default: "
        "all, in the order of the samples file.",
    )
    plot_counts: InputPath | None = Field(
        None,
        description="A table of `clone` and `plots`: how far each clone advanced. Default: the "
        "study's plots.",
    )
    load: LoadSettings | None = Field(None, description="Count deleterious alleles.")
    copying: CopyingSettings | None = Field(None, description="Also infer ancestry by haplotype copying.")
    karyotypes: Names = Field(
        [], description="Clones to paint in the report. Default: the four with the most donor genome."
    )

    @field_validator("copying", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {} if value is None or value is True else None if value is False else value
