"""Settings of quality control and imputation."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, model_validator

from ceara.conf.fields import InputPath, Names, Section


def _share(description: str, most: float = 1) -> Any:
    return Field(None, ge=0, le=most, description=description)


class QualitySettings(Section):
    """Filters, in the order that they run. Each is off unless it is set, and a value at the bound passes."""

    panels: Names = Field([], description="The panels to filter. Default: the target alone.")
    min_sample_call_rate: float | None = _share("Drop samples that are called at a lower share of the sites.")
    min_heterozygosity: float | None = _share("Drop samples with a lower share of heterozygous calls.")
    max_heterozygosity: float | None = _share("Drop samples with a higher share of heterozygous calls.")
    min_call_rate: float | None = _share(
        "Drop sites that are called in a lower share of the samples: 0.2 drops those over 80% missing."
    )
    min_mean_depth: float | None = Field(None, ge=0, description="Drop sites with a lower mean DP.")
    max_mean_depth: float | None = Field(None, ge=0, description="Drop sites with a higher mean DP.")
    min_allelic_r2: float | None = _share("Drop sites whose INFO/AR2 is lower.")
    min_dosage_r2: float | None = _share("Drop sites whose INFO/DR2 is lower.")
    min_maf: float | None = _share("Drop sites with a lower minor allele frequency.", 0.5)
    min_hwe_p: float | None = _share("Drop sites with a lower p-value in the exact Hardy-Weinberg test.")
    thin: int | None = Field(
        None, ge=1, description="Keep a site only if it is at least this many bp after the last one kept."
    )

    @model_validator(mode="before")
    @classmethod
    def _depth_masks_are_the_panels(cls, value: Any) -> Any:
        for key in ("min_depth", "max_depth"):
            if isinstance(value, dict) and key in value:
                raise ValueError(f"{key} masks calls as a file is read. Move it to genotypes.<panel>.{key}")
        return value

    @model_validator(mode="after")
    def _bounds_in_order(self) -> QualitySettings:
        for name in ("heterozygosity", "mean_depth"):
            low, high = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if low is not None and high is not None and low > high:
                raise ValueError(f"min_{name} is above max_{name}, so nothing would be kept")
        return self


class LassoSettings(Section):
    """The penalised regression of each marker on others."""

    predictors: int = Field(default=60, ge=1, le=1000, description="Markers in each regression.")
    flank: int = Field(
        default=500, ge=1, le=20_000, description="Markers on each side to choose predictors from."
    )
    folds: int = Field(
        default=10, ge=2, le=100, description="Folds of the cross-validation that sets the penalty."
    )


class BeagleSettings(Section):
    """Beagle 5. Genetic positions come from the study's `map`."""

    jar: InputPath | None = Field(
        default=None, description="Beagle's jar. Default: that of Debian's `beagle` package."
    )
    memory_gb: float | None = Field(
        default=None, gt=0, description="Java's heap for each task. Default: Java's own."
    )
    threads: int = Field(default=1, ge=1, description="Threads for each task. Beagle's result depends on it.")
    iterations: int = Field(default=12, ge=1, description="Phasing iterations.")
    effective_size: int = Field(
        default=1000,
        ge=1,
        description="Effective population size (`ne`), from which Beagle starts its own estimate.",
    )
    window_cm: float = Field(
        default=40, ge=5, description="The length that Beagle works on at a time, in cM."
    )


class ImputationSettings(Section):
    """Fill the target panel's missing calls, after quality control. The analyses then use the result."""

    method: Literal["mean", "lasso", "beagle"] = Field(
        "lasso", description="The marker's mean; a lasso on its neighbours; or Beagle, which also phases."
    )
    reference: str | None = Field(
        None,
        description="For Beagle: a panel in `genotypes` to impute from. The result has that panel's sites.",
    )
    min_dosage_r2: float | None = _share("Drop sites that Beagle imputed from a reference with a lower DR2.")
    min_maf: float | None = _share("Drop sites with a lower minor allele frequency after imputation.", 0.5)
    lasso: LassoSettings = Field(default_factory=LassoSettings, description="The `lasso` method.")
    beagle: BeagleSettings = Field(default_factory=BeagleSettings, description="The `beagle` method.")

    @model_validator(mode="before")
    @classmethod
    def _method_alone(cls, value: Any) -> Any:
        return {"method": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _reference_needs_beagle(self) -> ImputationSettings:
        if self.reference is not None and self.method != "beagle":
            raise ValueError("only Beagle uses a reference panel. Set method: beagle")
        if self.min_dosage_r2 is not None and self.reference is None:
            raise ValueError(
                "Beagle gives DR2 only with a reference panel. Name one, or remove min_dosage_r2"
            )
        return self
