"""The crossing plan."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ceara.analyses import kinship as kinship_analysis
from ceara.analyses.clone_names import CloneNames
from ceara.analyses.genetic_map import as_genetic_map
from ceara.analyses.kinships import Kinships
from ceara.analyses.results import Results, Skip, panel_of, settings_of
from ceara.analyses.selection.inputs import PartResults
from ceara.analyses.selection.merit import Merit, as_merits
from ceara.analyses.selection.targets import Targets, overlapping
from ceara.analyses.selection.values import program_prefix
from ceara.conf.sections.selection import CrossingSettings
from ceara.formats.tables import read_table
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes
from ceara.models.genetic_map import GeneticMap
from ceara.models.selection import crosses as model
from ceara.models.selection.index import selection_index
from ceara.models.selection.recombinants import copies_by_piece
from ceara.store.panel import Panel
from ceara.transforms.selection import gamete_covariances

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_CANDIDATES, _LISTED_CANDIDATES = 200, 1000
_SEXES = {"female": "female", "f": "female", "male": "male", "m": "male", "both": "both", None: "both"}


def plan_crosses(
    genotypes: Panel,
    merit: Results | pd.Series | pd.DataFrame | list[Merit],
    *,
    weights: Mapping[str, float] | None = None,
    kinship: Kinships | Results | pd.DataFrame | None = None,
    genetic_map: GeneticMap | str | os.PathLike[str] | None = None,
    settings: CrossingSettings | Mapping[str, Any] | None = None,
    targets: Targets | None = None,
    names: CloneNames | None = None,
    spark: SparkSession | None = None,
) -> PartResults:
    """Predict every cross among the best clones, and choose the most useful ones within the caps.

    ``merit`` is the results of ``predict``, or each clone's breeding value: a Series, or a frame of clones x
    traits. Given values are taken as they are, and the markers' effects are estimated from them by GBLUP.
    ``weights`` make an index of several traits, and are negative where less is better. A missing value counts as
    the trait's mean. ``settings`` are the keys of ``selection.crossing``, such as ``crosses`` and ``parents``.

    A cross's ``mean`` is that of its parents' indices. Its ``variance`` is the sum of theirs among gametes,
    sum_jk d_j d_k (1 - 2 c_jk) / 4, where d_j is the effect of ALT at a heterozygous marker, signed by its phase,
    and c_jk is Haldane's recombination fraction on the ``genetic_map`` file, or at 1 cM/Mb. Unknown phases are
    averaged over, by the population's LD. ``usefulness`` is mean + i sqrt(variance), the mean of the best
    ``selected_share`` of the progeny. ``inbreeding`` is half of the parents' entry in ``kinship``, by default that
    of all markers. ``targets`` and ``names`` are a study's donor regions and other names for its clones.

    Returns ``crosses`` (the main table, best first; ``chosen`` marks the plan), ``cross_traits`` and
    ``cross_regions``.

    >>> dosages = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (8, 40)), list("ABCDEFGH"))
    >>> merit = pd.Series([9.0, 7, 5, 4, 3, 2, 1, 0], dosages.index)
    >>> settings = {"crosses": 1, "candidates": 2, "max_inbreeding": None}
    >>> plan = ceara.plan_crosses(ceara.Genotypes.from_frame(dosages), merit, settings=settings)
    >>> plan.to_frame()[["female", "male", "mean", "chosen"]]
      female male  mean  chosen
    0      A    B   8.0    True
    """
    genotypes, settings = panel_of(genotypes, spark), settings_of(CrossingSettings, settings)
    results = PartResults("crosses")
    genetic_map = as_genetic_map(genetic_map, genotypes, results)
    kinships = Kinships.of(kinship_analysis.kinship(genotypes) if kinship is None else kinship)
    merits = as_merits(merit, weights, genotypes, results)
    names = names or CloneNames.of(genotypes.samples)
    listed = _listed_parents(settings, genotypes.samples, names, results) if settings.parents else None
    relationships = kinships.load("all")
    tables: dict[str, list[pd.DataFrame]] = {"crosses": [], "cross_traits": [], "cross_regions": []}
    caveats = []
    for program in merits:
        prefix, parents = program_prefix(program.program), _candidates(settings, program, listed, results)
        sex = parents["sex"].to_numpy()
        pair = model.possible_crosses(sex != "male", sex != "female", selfs=settings.selfs)
        if not len(pair[0]):
            caveats.append(f"{prefix}No cross is possible among the {len(parents)} available parent(s).")
            continue
        rows = pd.Index(relationships.clones).get_indexer(parents.index)
        if (rows < 0).any():
            raise InputError(
                f"The kinship lacks {some_of(parents.index[rows < 0])}. Make it from these genotypes."
            )
        coancestry = relationships.matrix[np.ix_(rows, rows)] / 2
        sums = genotypes.executor.add_up(
            gamete_covariances(genotypes, list(parents.index), program.effects(), genetic_map)
        )
        if not len(sums):
            raise InputError(
                "The genotypes have none of the markers that have effects. Predict from these genotypes."
            )
        made = _cross_tables(settings, program, parents, pair, sums.to_pandas().iloc[0], coancestry, targets)
        for name, frames in made.items():
            tables[name] += frames
        if (chosen := int(made["crosses"][0]["chosen"].sum())) < settings.crosses:
            caveats.append(
                f"{prefix}The parents and caps allow only {chosen} of the {settings.crosses} "
                "crosses asked for. Add parents, or raise max_parent_uses or max_inbreeding."
            )
    if not tables["crosses"]:
        raise Skip(" ".join(caveats), results)
    for name, frames in tables.items():
        results.add(name, pd.concat(frames) if frames else pd.DataFrame())
    unphased = pd.concat(tables["crosses"])["phased_share"] < 0.95
    if unphased.any():
        results.warn("Cross variances are rough, since parents are not phased.", int(unphased.sum()))
        caveats.append(
            f"The parents of {unphased.mean():.0%} of the crosses are not fully phased. Those variances are "
            "averages over the phases that this population's LD makes likely: about right in size, but weak at "
            "telling one cross from another. Means and inbreeding are unaffected. Phase the genotypes, with "
            "Beagle for one."
        )
    if not genetic_map.chromosomes:
        caveats.append(f"Without a map, cross variances assume {genetic_map.rate:.3g} cM/Mb.")
    if targets and targets.regions.empty:
        caveats.append("There is no donor region for which to predict homozygous progeny.")
    return results.with_caveats(caveats)


def _listed_parents(
    settings: CrossingSettings, genotyped: Sequence[str], names: CloneNames, notes: Notes
) -> pd.DataFrame:
    """The sex and the most uses of each available parent in the breeder's file, by clone."""
    path = str(settings.parents)
    synonyms = {"clone": ("parent", "accession", "germplasmName", "name"), "sex": (), "max_uses": ()}
    table = read_table(path, required=("clone",), synonyms=synonyms)
    notes.note_each(table.notes)
    clones = pd.Index(names.reconcile(table.names("clone", required=True), path, notes), name="clone")
    parents = pd.DataFrame({"sex": "both", "max_uses": float(settings.max_parent_uses)}, clones)
    if clones.has_duplicates:
        row = int(clones.duplicated().argmax())
        raise table.error(row, "clone", f"the clone {clones[row]} is listed twice. Keep one row.")
    if "sex" in table:
        sexes = [_SEXES.get(text and text.lower()) for text in table.names("sex")]
        if None in sexes:
            raise table.error(sexes.index(None), "sex", "this is no sex. Write female, male or both.")
        parents["sex"] = sexes
    if "max_uses" in table:
        uses = np.nan_to_num(table.numbers("max_uses"), nan=settings.max_parent_uses)
        if (wrong := (uses < 0) | (uses % 1 != 0)).any():
            raise table.error(int(wrong.argmax()), "max_uses", "write a whole number of crosses, from 0.")
        parents["max_uses"] = uses
    known = clones.isin(genotyped)
    if not known.any():
        raise InputError(
            f"{path}: none of its parents, such as {some_of(clones, 3)}, is genotyped. Check the names."
        )
    if not known.all():
        notes.warn(
            f"{path}: parents without genotypes are left out: {some_of(clones[~known])}.", (~known).sum()
        )
    return parents[known & (parents["max_uses"] > 0)]


def _candidates(
    settings: CrossingSettings, merit: Merit, listed: pd.DataFrame | None, notes: Notes
) -> pd.DataFrame:
    """The parents to cross, best first. One that the breeder lists stays even if it is culled."""
    index = selection_index(merit.values[merit.coefficients.index].to_numpy(), merit.coefficients.to_numpy())
    order = merit.values.index[np.argsort(-index, kind="stable")]
    if listed is None:
        passed = order[~order.isin(merit.culled)]
        parents = pd.DataFrame({"sex": "both", "max_uses": settings.max_parent_uses}, passed)
    else:
        parents = listed.loc[order[order.isin(listed.index)]]
    most = settings.candidates or (_CANDIDATES if listed is None else _LISTED_CANDIDATES)
    if len(parents) > most:
        text = f"Crosses are predicted among the best {most:,} of {len(parents):,} parents (crossing.candidates)."
        notes.note(program_prefix(merit.program) + text)
    return parents.head(most)


def _cross_tables(
    settings: CrossingSettings,
    merit: Merit,
    parents: pd.DataFrame,
    pair: tuple[np.ndarray, np.ndarray],
    gamete_sums: Mapping[str, np.ndarray],
    coancestry: np.ndarray,
    targets: Targets | None,
) -> dict[str, list[pd.DataFrame]]:
    (female, male), traits = pair, merit.coefficients.index
    gametes, heterozygous, phased = (gamete_sums[name] for name in ("covariances", "heterozygous", "phased"))
    predicted = model.predict_crosses(
        female,
        male,
        merit.values.loc[parents.index, traits].fillna(0).to_numpy(),
        gametes.reshape(len(parents), len(traits), len(traits)),
        merit.coefficients.to_numpy(),
        model.selection_intensity(settings.selected_share),
    )
    names = pd.DataFrame(
        {"program": merit.program, "female": parents.index[female], "male": parents.index[male]}
    )
    inbreeding = coancestry[female, male]
    allowed = inbreeding <= (np.inf if settings.max_inbreeding is None else settings.max_inbreeding)
    regions = _donor_shares(targets, parents.index, pair, names) if targets else []
    if settings.max_homozygous is not None:
        for region in regions:
            allowed &= region["homozygous"].to_numpy() <= settings.max_homozygous + 1e-9
    offered = np.flatnonzero(allowed)
    caps = parents["max_uses"].to_numpy(np.int64)
    plan = model.choose_crosses(
        female[offered], male[offered], predicted.usefulness[offered], count=settings.crosses, max_uses=caps
    )
    calls = heterozygous[female] + heterozygous[male]
    crosses = names.assign(
        mean=predicted.mean,
        variance=predicted.variance,
        usefulness=predicted.usefulness,
        inbreeding=inbreeding,
        phased_share=np.where(calls > 0, (phased[female] + phased[male]) / np.maximum(calls, 1), 1),
        allowed=allowed,
        chosen=names.index.isin(offered[plan]),
    )
    by_trait = [
        names.assign(trait=trait, mean=predicted.trait_means[:, i], variance=predicted.trait_variances[:, i])
        for i, trait in enumerate(traits)
    ]
    best_first = crosses.sort_values("usefulness", ascending=False, kind="stable")
    return {"crosses": [best_first], "cross_traits": by_trait, "cross_regions": regions}


def _donor_shares(
    targets: Targets, parents: pd.Index, pair: tuple[np.ndarray, np.ndarray], names: pd.DataFrame
) -> list[pd.DataFrame]:
    """For each donor region, the crosses' ``names`` with their shares of homozygous and carrier progeny."""
    regions = []
    for region in targets.regions.itertuples():
        segments = overlapping(targets.segments, region.chrom, region.start, region.end)
        segments = segments[segments["clone"].isin(parents)]
        starts, ends, copies = (segments[column].to_numpy() for column in ("start", "end", "copies"))
        owners = parents.get_indexer(segments["clone"])
        edges, levels = copies_by_piece(starts, ends, copies, region.start, region.end, owners, len(parents))
        homozygous, carriers = model.donor_shares(*pair, levels, np.diff(edges))
        regions.append(names.assign(region=region.target, homozygous=homozygous, carriers=carriers))
    return regions
