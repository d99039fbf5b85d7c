"""How a user describes a mixed model's random terms and residuals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from ceara.genome.errors import InputError
from ceara.models.relationship import SparseInverse
from ceara.models.reml.structures import NAMES, factor_count

if TYPE_CHECKING:
    from ceara.analyses.results import Results

Columns: TypeAlias = "str | Sequence[str]"


def _check_options(term: Random | Residual, *columns: str) -> None:
    for option in columns:
        given = getattr(term, option)
        if isinstance(given, pd.Series | pd.DataFrame | np.ndarray):
            raise InputError(f"`{option}` takes the name of a column of the data, and not its values.")
    if not isinstance(term.variance, Real | pd.DataFrame | None):
        raise InputError(f"`variance` takes a number or a labelled DataFrame, not {term.variance!r}.")
    structure = term.structure
    if structure is not None and structure not in NAMES and not factor_count(str(structure)):
        raise InputError(f"There is no structure {structure!r}. Choose {', '.join(NAMES)}, and so on.")


@dataclass(frozen=True, eq=False)
class Random:
    """A random term: an effect for each level of the column ``factor``, or of an interaction such as ``"a:b"``.

    - ``relationship`` relates the levels: a square DataFrame labelled by name, which may be singular, the
      results of ``ceara.kinship``, or a sparse inverse. Without one they are independent.
    - ``across`` gives each level an effect in every group of that column, and ``structure`` is their covariance:
      ``unstructured`` (the default), ``diagonal``, ``identity``, ``compound``, ``corh``, ``fa1``, ``fa2`` and so
      on. With several traits, every term runs across them.
    - ``at`` keeps the term to some records, as ``{"site": ["S1", "S3"]}``. It is also left out of a record
      whose level is missing.
    - ``slope`` names a covariate that multiplies the effects.
    - ``variance`` holds the variance at a known number, or at a DataFrame between the groups.
    - ``name`` labels the term in the results.

    >>> ceara.Random("clone", across="site", structure="fa2").structure
    'fa2'
    """

    factor: Columns
    _: KW_ONLY
    relationship: pd.DataFrame | SparseInverse | Results | None = field(default=None, repr=False)
    across: Columns | None = None
    structure: str | None = None
    at: Mapping[str, Any] | None = None
    slope: str | None = None
    variance: float | pd.DataFrame | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        _check_options(self, "factor", "across", "slope")
        if self.at is not None and not isinstance(self.at, Mapping):
            raise InputError(f"`at` names a column and its levels, as {{'site': ['S3']}}, not {self.at!r}.")


@dataclass(frozen=True, eq=False)
class Residual:
    """The residuals' covariance. By default they are independent with one variance, or unstructured between traits.

    - ``by`` gives each group of that column its own parameters.
    - ``ar1`` names the columns of whole-numbered positions, as ``("row", "column")``. Two plots of a group then
      correlate by rho_row^(rows apart) * rho_column^(columns apart). The field may have gaps.
    - ``independent`` leaves a direction without correlation: ``"column"``, or ``{"S3": "column"}`` for one group.
    - ``nugget`` adds an independent variance to each field.
    - ``weights`` names a column that divides the residual variance, and ``known`` one of error variances that
      are added to it. With several traits, each may map the traits to columns.
    - ``structure`` is the covariance between a plot's traits. Where the traits are rows and not columns,
      ``across`` names their column, and ``unit`` the column of the plot.
    - ``variance`` holds the variance at a known number. 0 leaves the ``known`` errors alone.

    >>> ceara.Residual(by="site", ar1=("row", "column"), independent={"S3": "column"}).nugget
    False
    """

    _: KW_ONLY
    by: Columns | None = None
    ar1: Columns | None = None
    independent: Columns | Mapping[Any, Columns] | None = None
    nugget: bool = False
    weights: str | Mapping[str, str] | None = None
    known: str | Mapping[str, str] | None = None
    structure: str | None = None
    across: Columns | None = None
    unit: Columns | None = None
    variance: float | pd.DataFrame | None = None

    def __post_init__(self) -> None:
        _check_options(self, "by", "ar1", "weights", "known", "across", "unit")
        if self.ar1 is None and (self.nugget or self.independent):
            raise InputError("`nugget` and `independent` describe a field: give its positions in `ar1`.")
