"""Settings of the traits, and of the trials, blups and prediction stages."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator, model_validator

from ceara.conf.fields import InputPath, Names, Section
from ceara.conf.formulas import Formula, names_in, parse_formula

FOLD_GROUPS = ("family", "cycle", "population", "year")


class TraitSettings(Section):
    """One trait. Its value is read or derived, checked against `range`, and then transformed."""

    column: str | None = Field(None, description="The column that holds it. Default: the trait's name.")
    formula: str | None = Field(
        None,
        description="Derive it from other traits (in range, before their transform) and columns, as in "
        "`RTWT / (RTWT + SHTWT)` or `mean(CMD1S, CMD3S, CMD6S)`. There are `+ - * / ^`, `log`, `sqrt`, `abs` "
        "and, skipping missing values, `mean`, `sum`, `min` and `max`. Put a name with spaces in backticks.",
    )
    range: tuple[float | None, float | None] = Field(
        (None, None), description="The lowest and highest valid value, such as `[1, 5]` or `[0, null]`."
    )
    transform: Literal["none", "log"] = Field(
        "none", description="`log` takes the natural logarithm, and drops values of zero or less."
    )
    covariates: Names = Field(
        [], description="Columns or traits to fit as fixed slopes, such as the number of plants harvested."
    )
    analyse: bool = Field(
        True, description="False for a trait that only serves as a covariate or in a formula."
    )
    remove_outliers: bool = Field(
        True, description="False exempts it from `trials.outlier_limit`, as a skewed score may need."
    )

    @model_validator(mode="after")
    def _consistent(self) -> TraitSettings:
        if self.formula is not None:
            if self.column is not None:
                raise ValueError("give column or formula, not both")
            parse_formula(self.formula)
        low, high = self.range
        if low is not None and high is not None and low > high:
            raise ValueError(f"range [{low:g}, {high:g}] holds no value: put the lowest first")
        return self

    def source(self, name: str) -> Formula:
        """The column or parsed formula behind the trait called `name`."""
        return (self.column or name) if self.formula is None else parse_formula(self.formula)


def plot_variables(traits: Mapping[str, TraitSettings]) -> list[str]:
    """The columns of the plot files that these traits and their covariates read."""
    columns: list[str] = []
    for name, trait in traits.items():
        # A trait's own name in its formula, or any name under `column`, is a column.
        sources = names_in(trait.source(name))
        columns += [part for part in sources if trait.formula is None or part == name or part not in traits]
        columns += [covariate for covariate in trait.covariates if covariate not in traits]
    return list(dict.fromkeys(columns))


class TrialSettings(Section):
    """Models for each trial, and across the trials of each programme."""

    outlier_limit: float | None = Field(
        None,
        gt=0,
        description="Drop plots whose residual is beyond this many standard deviations, such as 3.3.",
    )
    outlier_rounds: int = Field(2, ge=1, description="How often to fit and drop outliers.")
    per_trial: bool = Field(True, description="Fit the models to each trial alone. `curate` implies it.")
    curate: bool = Field(
        False, description="Leave the trials that fail Wolfe's three rules out of every later model."
    )
    curation_alpha: float = Field(0.05, gt=0, lt=1, description="The significance level of rules 1 and 2.")
    curation_aic: float = Field(
        2, ge=0, description="Rule 3 drops a trial whose iid model leads the genomic ones by this much AIC."
    )
    random_partitions: int = Field(
        0, ge=0, description="Repeat the partition with this many random marker sets of the donor set's size."
    )
    ldak: bool = Field(False, description="Repeat the multi-trial fits with LDAK-weighted kinships.")
    ldak_window: int = Field(1_000_000, gt=0, description="How far apart LDAK looks for LD, in base pairs.")
    ldak_power: float = Field(
        -1, ge=-2, le=2, description="LDAK's alpha: each marker also weighs (2pq) to this power."
    )


class BlupSettings(Section):
    """One value for each clone, from all of a programme's trials."""

    model: Literal["iid", "genotype_by_environment"] = Field(
        "iid",
        description="`iid` has clone, trial, replicate and block terms (Wolfe). `genotype_by_environment` "
        "has clone, environment and their interaction (Rabbi).",
    )
    environments: Literal["combined", "separate"] = Field(
        "combined",
        description="For `genotype_by_environment`: one term for location-years, or a term for locations "
        "and one for years (Zhang).",
    )
    design_terms: bool = Field(
        False, description="Add trial, replicate and block terms to `genotype_by_environment`."
    )


class PredictionSettings(Section):
    """Genomic prediction of every genotyped clone, and its accuracy by cross-validation."""

    traits: Names | None = Field(None, description="The traits to predict. Default: all.")
    model: Literal["all", "partitioned"] = Field(
        "all",
        description="The model behind `predictions`: one variance for all markers, or one for the donor "
        "markers and one for the background. Both give each GEBV's donor and background parts.",
    )
    dominance: bool = Field(True, description="Also predict total genetic value, with a dominance kernel.")
    marker_effects: bool = Field(True, description="Store each marker's effect, which crosses need.")
    folds: int | Literal["family", "cycle", "population", "year"] | InputPath = Field(
        5,
        description="A number of random folds, or 0 for no cross-validation. `family` keeps each family in "
        "one of `family_folds` folds. `population`, `cycle` and `year` (of a clone's first trial) leave out "
        "one group at a time. Families and cycles come from the samples file's columns of those names, or "
        "else from the pedigree. Anything else is a file with `clone`, `fold` and, optionally, `repeat`.",
    )
    family_folds: int = Field(5, ge=2, description="The number of folds for `folds: family`.")
    repeats: int = Field(10, ge=1, description="How often random and family folds are drawn.")
    random_partitions: int = Field(
        0, ge=0, description="Also cross-validate this many random marker sets of the donor set's size."
    )
    duplicates_together: bool = Field(
        True,
        description="Keep each group of `duplicate_clones` in one fold. Folds from a file are never changed.",
    )

    @field_validator("folds", mode="plain")
    @classmethod
    def _folds(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and not value.isdecimal():
            if value in FOLD_GROUPS:
                return value
            return TypeAdapter(InputPath).validate_python(value, context=info.context)
        if isinstance(value, str | int) and int(value) >= 0 and int(value) != 1:
            return int(value)
        raise ValueError(f"give 0, a whole number from 2, a file, or one of {', '.join(FOLD_GROUPS)}")
