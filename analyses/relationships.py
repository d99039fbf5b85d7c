"""Relationships for mixed models: from a pedigree, from a pedigree with genotypes, and for dominance."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from ceara.analyses.kinships import Kinships
from ceara.analyses.results import Results
from ceara.execution.frames import collect_arrow
from ceara.execution.machine import require_memory
from ceara.formats.pedigree import frame_pedigree, name_text, read_pedigree
from ceara.formats.tables.cells import clean_text
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import log
from ceara.models.kinship import Kinship
from ceara.models.pedigree import Pedigree
from ceara.models.relationship import SparseInverse
from ceara.models.single_step import BLEND, SingleStep
from ceara.store.panel import Panel
from ceara.transforms.kinship import kinships
from ceara.transforms.quality import sample_counts

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

GivenPedigree: TypeAlias = "pd.DataFrame | str | os.PathLike[str]"
_FEWER = "choose some with clones=, or use the sparse inverse"


def inbreeding(pedigree: GivenPedigree, clones: Iterable[str] | None = None) -> pd.Series:
    """Return the inbreeding coefficient of each clone in a pedigree, or of ``clones``.

    It is half the relationship of a clone's parents, by the method of Meuwissen and Luo (1992), and 0 if either
    is unknown. ``pedigree_relationship`` describes the pedigree.

    >>> pedigree = pd.DataFrame([["F1", "Kola", "Miru"], ["S1", "F1", "F1"], ["BC1", "F1", "Kola"]])
    >>> ceara.inbreeding(pedigree).to_dict()
    {'Kola': 0.0, 'Miru': 0.0, 'F1': 0.0, 'S1': 0.5, 'BC1': 0.25}
    """
    ordered, chosen = _ordered(pedigree, clones)
    values = ordered.inbreeding[ordered.positions(chosen)]
    return pd.Series(values, index=pd.Index(chosen, name="clone"), name="inbreeding")


def pedigree_relationship(pedigree: GivenPedigree, clones: Iterable[str] | None = None) -> pd.DataFrame:
    """Return the additive relationship matrix A, twice the coancestry, of a diploid pedigree or of ``clones``.

    ``pedigree`` is a file, or a DataFrame with a clone, its female and its male parent: under their usual headers,
    or as the first three columns. Rows may be in any order. A parent that is empty, ``0`` or ``unknown`` is
    unrelated to all others. A parent without a row is a founder, and so is any of ``clones`` without one.
    Only the chosen clones' columns are computed (Colleau 2002), so the pedigree may be very large.

    >>> pedigree = pd.DataFrame({"clone": ["F1", "S1"], "female": ["Kola", "F1"], "male": [None, "F1"]})
    >>> ceara.pedigree_relationship(pedigree)
          Kola   F1   S1
    Kola   1.0  0.5  0.5
    F1     0.5  1.0  1.0
    S1     0.5  1.0  1.5
    """
    ordered, chosen = _ordered(pedigree, clones)
    require_memory(8 * len(chosen) ** 2, f"The relationships of {len(chosen):,} clones", _FEWER)
    return pd.DataFrame(ordered.relationship(chosen), index=chosen, columns=chosen, copy=False)


def pedigree_inverse(pedigree: GivenPedigree, clones: Iterable[str] | None = None) -> SparseInverse:
    """Return the sparse inverse of a pedigree's A, by Henderson's (1976) rules with inbreeding.

    With ``clones`` it holds those and their ancestors, which is all that a model of their plots needs.
    ``pedigree_relationship`` describes the pedigree. The result has ``names``, a SciPy ``matrix``, the
    ``log_determinant`` of A, ``to_frame()``, and ``relationship(clones)`` for a part of A.

    >>> pedigree = pd.DataFrame({"clone": ["F1"], "female": ["Kola"], "male": ["Miru"]})
    >>> ceara.pedigree_inverse(pedigree).to_frame()
          Kola  Miru   F1
    Kola   1.5   0.5 -1.0
    Miru   0.5   1.5 -1.0
    F1    -1.0  -1.0  2.0
    """
    return _ordered(pedigree, clones)[0].inverse()


def single_step(
    pedigree: GivenPedigree,
    kinship: pd.DataFrame | Results,
    clones: Iterable[str] | None = None,
    *,
    blend: float = BLEND,
) -> pd.DataFrame:
    """Return the single-step relationship H of a pedigree's clones and the genotyped ones, or of ``clones``.

    ``kinship`` is the genotyped clones' G: a matrix labelled by clone, or the results of ``ceara.kinship``.
    It is scaled to the mean and the mean diagonal of their pedigree relationships, A22, and then takes a share
    ``blend`` of A22. H is that matrix among the genotyped clones, and passes its differences from A22 on to their
    relatives (Legarra et al. 2009). ``pedigree_relationship`` describes the pedigree.

    Two founders prove to be related, so their offspring is inbred:

    >>> pedigree = pd.DataFrame({"clone": ["F1", "Tana"], "female": ["Kola", None], "male": ["Miru", None]})
    >>> names = ["Kola", "Miru", "Tana"]
    >>> kinship = pd.DataFrame([[1, 0.6, -0.3], [0.6, 1, -0.3], [-0.3, -0.3, 1]], names, names)
    >>> ceara.single_step(pedigree, kinship, ["Kola", "F1"]).round(3)
           Kola     F1
    Kola  1.000  0.785
    F1    0.785  1.285
    """
    model, chosen = _single_step(pedigree, kinship, clones, blend)
    needed = 8 * len(chosen) * (2 * len(chosen) + 4 * len(model.genotyped))
    require_memory(needed, f"The relationships of {len(chosen):,} clones", _FEWER)
    return pd.DataFrame(model.relationship(chosen), index=chosen, columns=chosen, copy=False)


def single_step_inverse(
    pedigree: GivenPedigree,
    kinship: pd.DataFrame | Results,
    clones: Iterable[str] | None = None,
    *,
    blend: float = BLEND,
) -> SparseInverse:
    """Return the inverse of the H of ``single_step``, which is dense only among the genotyped clones.

    It is the inverse of A, plus inv(G) - inv(A22) among those (Aguilar et al. 2010). With ``clones`` it holds
    them, the genotyped clones, and the ancestors of both.

    >>> pedigree = pd.DataFrame({"clone": ["F1", "Tana"], "female": ["Kola", None], "male": ["Miru", None]})
    >>> names = ["Kola", "Miru", "Tana"]
    >>> kinship = pd.DataFrame([[1, 0.6, -0.3], [0.6, 1, -0.3], [-0.3, -0.3, 1]], names, names)
    >>> ceara.single_step_inverse(pedigree, kinship).relationship(["F1"]).round(3)
           F1
    F1  1.285
    """
    return _single_step(pedigree, kinship, clones, blend)[0].inverse()


@dataclass(frozen=True, eq=False)
class Dominance:
    """A genomic dominance relationship, and each clone's share of homozygous markers."""

    matrix: pd.DataFrame
    homozygosity: pd.Series

    def to_frame(self) -> pd.DataFrame:
        """Return the relationship, labelled by clone."""
        return self.matrix


def dominance_relationship(
    genotypes: Panel, *, maf: float = 0.0, spark: SparkSession | None = None
) -> Dominance:
    """Return the dominance relationship of Vitezica et al. (2013), and each clone's homozygosity.

    With p the frequency of ALT and q = 1 - p, a marker is coded -2p^2, 2pq and -2q^2 for 0, 1 and 2 copies, and
    0 if it is missing. The codes' cross-product is divided by the sum of (2pq)^2. Dosages are rounded, and markers
    rarer than ``maf`` are left out of it. ``homozygosity`` is the homozygous share of all a clone's called markers.
    As a fixed effect, it measures inbreeding depression.

    >>> dosages = pd.DataFrame({"S1_100": [0, 1, 2], "S1_250": [1, 1, 1]}, index=["Kola", "Miru", "Tana"])
    >>> dominance = ceara.dominance_relationship(ceara.Genotypes.from_frame(dosages))
    >>> dominance.to_frame()
          Kola  Miru  Tana
    Kola   1.0   0.0   1.0
    Miru   0.0   1.0   0.0
    Tana   1.0   0.0   1.0
    >>> dominance.homozygosity.to_dict()
    {'Kola': 0.5, 'Miru': 0.0, 'Tana': 0.5}
    """
    if not isinstance(genotypes, Panel):
        raise InputError("Make the genotypes with ceara.read_genotypes or ceara.Genotypes.from_frame.")
    genotypes = genotypes.on(spark)
    dominance = kinships(genotypes, method="dominance", maf=maf)["all"]
    if not dominance.markers:
        raise InputError(
            f"No marker varies among these clones with a minor allele frequency of {maf:g} or more."
        )
    counts = collect_arrow(sample_counts(genotypes))
    called, heterozygous = (np.sum(counts[name].to_pylist(), axis=0) for name in ("called", "heterozygous"))
    homozygosity = 1 - heterozygous / np.where(called, called, np.nan)
    return Dominance(
        pd.DataFrame(dominance.matrix, index=dominance.clones, columns=dominance.clones),
        pd.Series(homozygosity, pd.Index(dominance.clones, name="clone"), name="homozygosity"),
    )


def _single_step(
    pedigree: GivenPedigree, kinship: pd.DataFrame | Results, clones: Iterable[str] | None, blend: float
) -> tuple[SingleStep, list[str]]:
    genomic = _genomic(kinship)
    size = len(genomic.clones)
    require_memory(80 * size**2, f"A single step with {size:,} genotyped clones", "give a kinship of fewer")
    ordered, chosen = _ordered(pedigree, clones, genomic.clones)
    model = SingleStep.of(ordered, genomic, blend)
    if model.recentred:
        log.warning(
            "The kinship could not be scaled to the pedigree as it was, so it was centred on its clones."
        )
    return model, chosen


def _genomic(kinship: pd.DataFrame | Results) -> Kinship:
    """The kinship as it was given: ``Kinships`` would round a frame, and read only one triangle of it."""
    if not isinstance(kinship, pd.DataFrame):
        return Kinships.of(kinship).load()
    frame = kinship.rename(index=name_text, columns=name_text)
    if frame.empty or not frame.index.is_unique or sorted(frame.index) != sorted(frame.columns):
        raise InputError("A kinship needs the same clones, each once, as its index and as its columns.")
    clones = frame.index.tolist()
    try:
        matrix = frame[clones].to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The kinship holds something other than numbers ({error}).") from None
    for problem, cells in (
        ("has no value", ~np.isfinite(matrix)),
        ("is not symmetric", ~np.isclose(matrix, matrix.T, rtol=1e-5, atol=1e-6)),
    ):
        if cells.any():
            row, column = np.unravel_index(cells.argmax(), cells.shape)
            raise InputError(
                f"The kinship {problem} at {clones[row]!r} and {clones[column]!r}. Give it in full."
            )
    return Kinship(clones, (matrix + matrix.T) / 2)


def _ordered(
    pedigree: GivenPedigree, clones: Iterable[str] | None, genotyped: Iterable[str] = ()
) -> tuple[Pedigree, list[str]]:
    """The pedigree that ``clones`` and ``genotyped`` need, and ``clones`` each once: by default, all."""
    table = (
        frame_pedigree(pedigree) if isinstance(pedigree, pd.DataFrame) else read_pedigree(os.fspath(pedigree))
    )
    for note in table.attrs["notes"]:
        log.warning("%s", note)
    listed = [clones] if isinstance(clones, str) else () if clones is None else clones
    chosen, genotyped = [*dict.fromkeys(filter(None, map(name_text, listed)))], list(genotyped)
    if clones is not None and not chosen:
        raise InputError("clones is empty. Name some, or leave it out for all.")
    # The reader drops stray spaces from names. The results keep the caller's spelling.
    spelling = {clean_text(name): name for name in (*genotyped, *chosen)}
    rows = [[spelling.get(name, name) for name in row] for row in table[["clone", "female", "male"]].values]
    recorded = {name for row in rows for name in row}
    if genotyped and recorded.isdisjoint(genotyped):
        raise InputError(
            f"None of the genotyped clones ({some_of(genotyped, 3)}) is in the pedigree "
            f"({some_of(table['clone'], 3)}). Use the same names in both."
        )
    if absent := [name for name in dict.fromkeys([*chosen, *genotyped]) if name not in recorded]:
        log.warning(
            "%s clone(s) are not in the pedigree, and are founders: %s.", f"{len(absent):,}", some_of(absent)
        )
    ordered = Pedigree.of(rows, absent)
    return (ordered.with_ancestors([*chosen, *genotyped]), chosen) if chosen else (ordered, ordered.names)
