"""The crossing plan."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.analyses.kinships import Kinships
from ceara.analyses.results import Skip
from ceara.analyses.selection.targets import Targets, overlapping
from ceara.analyses.selection.values import Values
from ceara.conf.sections.selection import CrossingSettings
from ceara.execution.frames import collect
from ceara.formats.tables import read_table
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_map, load_names
from ceara.models.selection import crosses as model
from ceara.models.selection.index import selection_index
from ceara.models.selection.recombinants import copies_by_piece
from ceara.transforms.selection import gamete_covariances

_CANDIDATES, _LISTED_CANDIDATES = 200, 1000
_SEXES = {"female": "female", "f": "female", "male": "male", "m": "male", "both": "both", None: "both"}


def plan_crosses(
    context: Context, settings: CrossingSettings, values: list[Values], targets: Targets
) -> list[str]:
    programs = [one for one in values if one.breeding is not None]
    if not programs:
        raise Skip(
            "No crosses are planned: they need selection.weights, and genomic predictions of those traits."
        )
    if not context.has("marker_effects"):
        raise Skip("No crosses are planned: they need prediction.marker_effects.")
    listed = _listed_parents(context, settings) if settings.parents else None
    genetic_map, kinship = load_map(context)[0], Kinships(context.read_arrow).load("all")
    tables: dict[str, list[pd.DataFrame]] = {"crosses": [], "cross_traits": [], "cross_regions": []}
    lacked = []
    for one in programs:
        prefix = f"{one.program}: " if one.program != "all" else ""
        parents = _candidates(context, settings, one, listed)
        sex = parents["sex"].to_numpy()
        pair = model.possible_crosses(sex != "male", sex != "female", selfs=settings.selfs)
        if not len(pair[0]):
            lacked.append(f"{prefix}No cross is possible among the {len(parents)} available parent(s).")
            continue
        at = pd.Index(kinship.clones).get_indexer(parents.index)
        coancestry = kinship.matrix[np.ix_(at, at)] / 2
        pieces = collect(
            gamete_covariances(
                context.clone_panel(), list(parents.index), _effects(context, one), genetic_map
            )
        )
        found = _cross_tables(settings, one, parents, pair, pieces, coancestry, targets)
        for name, frames in found.items():
            tables[name] += frames
        if (chosen := int(found["crosses"][0]["chosen"].sum())) < settings.crosses:
            lacked.append(
                f"{prefix}The parents and caps allow only {chosen} of the {settings.crosses} "
                "crosses asked for. "
                "Add parents, or raise max_parent_uses or max_inbreeding."
            )
    if not tables["crosses"]:
        raise Skip(" ".join(lacked))
    for name, frames in tables.items():
        context.write(name, pd.concat(frames) if frames else pd.DataFrame())
    unphased = pd.concat(tables["crosses"])["phased_share"] < 0.95
    if unphased.any():
        context.warn("Cross variances are rough, since parents are not phased.", int(unphased.sum()))
        lacked.append(
            f"The parents of {unphased.mean():.0%} of the crosses are not fully phased. Those "
            "variances are averages "
            "over the phases that this population's LD makes likely: about right in size, but weak at "
            "telling one cross "
            "from another. Means and inbreeding are unaffected. Phase the genotypes, with Beagle for one."
        )
    if not genetic_map.chromosomes:
        lacked.append(f"Without a map, cross variances assume {genetic_map.rate:.3g} cM/Mb.")
    if targets.regions.empty:
        lacked.append("There is no donor region for which to predict homozygous progeny.")
    return lacked


def _listed_parents(context: Context, settings: CrossingSettings) -> pd.DataFrame:
    path = str(settings.parents)
    synonyms = {"clone": ("parent", "accession", "germplasmName", "name"), "sex": (), "max_uses": ()}
    table = read_table(path, required=("clone",), synonyms=synonyms)
    for note in table.notes:
        context.note(note)
    clones = pd.Index(
        load_names(context).reconcile(table.names("clone", required=True), path, context), name="clone"
    )
    parents = pd.DataFrame({"sex": "both", "max_uses": float(settings.max_parent_uses)}, clones)
    if clones.has_duplicates:
        row = int(clones.duplicated().argmax())
        raise table.error(row, "clone", f"the clone {clones[row]} is listed twice. Keep one row.")
    if table.has("sex"):
        sexes = [_SEXES.get(text and text.lower()) for text in table.names("sex")]
        if None in sexes:
            raise table.error(sexes.index(None), "sex", "this is no sex. Write female, male or both.")
        parents["sex"] = sexes
    if table.has("max_uses"):
        uses = np.nan_to_num(table.numbers("max_uses"), nan=settings.max_parent_uses)
        if (wrong := (uses < 0) | (uses % 1 != 0)).any():
            raise table.error(int(wrong.argmax()), "max_uses", "write a whole number of crosses, from 0.")
        parents["max_uses"] = uses
    known = clones.isin(context.clone_panel().samples)
    if not known.any():
        raise InputError(
            f"{path}: none of its parents, such as {some_of(clones, 3)}, is genotyped. Check the names."
        )
    if not known.all():
        context.warn(
            f"{path}: parents without genotypes are left out: {some_of(clones[~known])}.", (~known).sum()
        )
    return parents[known & (parents["max_uses"] > 0)]


def _candidates(
    context: Context, settings: CrossingSettings, one: Values, listed: pd.DataFrame | None
) -> pd.DataFrame:
    """The parents to cross, best first. One that the breeder lists stays even if it is culled."""
    assert one.breeding is not None
    values = one.breeding[one.coefficients.index]
    order = values.index[
        np.argsort(-selection_index(values.to_numpy(), one.coefficients.to_numpy()), kind="stable")
    ]
    if listed is None:
        ranked = context.read("rankings", ["clone", "culled_by"], {"program": one.program})
        passed = order[order.isin(ranked.loc[ranked["culled_by"].isna(), "clone"])]
        parents = pd.DataFrame({"sex": "both", "max_uses": settings.max_parent_uses}, passed)
    else:
        parents = listed.loc[order[order.isin(listed.index)]]
    most = settings.candidates or (_CANDIDATES if listed is None else _LISTED_CANDIDATES)
    if len(parents) > most:
        text = f"Crosses are predicted among the best {most:,} of {len(parents):,} parents (crossing.candidates)."
        context.note(text if one.program == "all" else f"{one.program}: {text}")
    return parents.head(most)


def _effects(context: Context, one: Values) -> pd.DataFrame:
    """Indexed by chrom, pos, ref and alt, with a column for each trait of the index."""
    traits = list(one.coefficients.index)
    rows = context.read("marker_effects", where={"program": one.program, "trait": traits})
    wide = rows.pivot(index=["chrom", "pos", "ref", "alt"], columns="trait", values="effect")
    return wide.reindex(columns=traits).fillna(0)


def _cross_tables(
    settings: CrossingSettings,
    one: Values,
    parents: pd.DataFrame,
    pair: tuple[np.ndarray, np.ndarray],
    pieces: pd.DataFrame,
    coancestry: np.ndarray,
    targets: Targets,
) -> dict[str, list[pd.DataFrame]]:
    assert one.breeding is not None
    (female, male), traits = pair, one.coefficients.index
    gametes, heterozygous, phased = (np.sum(list(pieces[name]), axis=0) for name in pieces)
    predicted = model.predict_crosses(
        female,
        male,
        one.breeding.loc[parents.index, traits].fillna(0).to_numpy(),
        gametes.reshape(len(parents), len(traits), len(traits)),
        one.coefficients.to_numpy(),
        model.selection_intensity(settings.selected_share),
    )
    names = pd.DataFrame(
        {"program": one.program, "female": parents.index[female], "male": parents.index[male]}
    )
    inbreeding = coancestry[female, male]
    allowed = inbreeding <= (np.inf if settings.max_inbreeding is None else settings.max_inbreeding)
    regions = []
    for region in targets.regions.itertuples():
        own = overlapping(targets.segments, region.chrom, region.start, region.end)
        own = own[own["clone"].isin(parents.index)]
        starts, ends, copies = (own[column].to_numpy() for column in ("start", "end", "copies"))
        owners = parents.index.get_indexer(own["clone"])
        edges, levels = copies_by_piece(starts, ends, copies, region.start, region.end, owners, len(parents))
        homozygous, carriers = model.donor_shares(female, male, levels, np.diff(edges))
        regions.append(names.assign(region=region.target, homozygous=homozygous, carriers=carriers))
        if settings.max_homozygous is not None:
            allowed &= homozygous <= settings.max_homozygous + 1e-9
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
    return {
        "crosses": [crosses.sort_values("usefulness", ascending=False, kind="stable")],
        "cross_traits": [
            names.assign(
                trait=trait, mean=predicted.trait_means[:, i], variance=predicted.trait_variances[:, i]
            )
            for i, trait in enumerate(traits)
        ],
        "cross_regions": regions,
    }
