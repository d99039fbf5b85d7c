"""Choosing the one sample that stands for a clone, and grouping clones that share a genotype."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ceara.models.names.spelling import name_in_file

USUAL_TOLERANCE = 0.2
_MOST_OF_ONE_STEM = 50  # More are a family with numbered members, and their pairs would be too many.
_FEWEST_FOR_CONFLICT = 10
_FEWEST_TO_CALIBRATE = 5

Failed = Collection[tuple[str, str]]  # The panel and sample of those that quality control dropped.


def _among(samples: pd.DataFrame, failed: Failed) -> np.ndarray:
    return np.array([pair in failed for pair in zip(samples["panel"], samples["sample"], strict=True)], bool)


def repeated_pairs(samples: pd.DataFrame, target: str | None, failed: Failed = ()) -> pd.DataFrame:
    """clone, sample_a and sample_b for each pair of usable target samples that are named as one clone."""
    usable = (samples["panel"] == target) & (samples["role"] != "exclude") & ~_among(samples, failed)
    named = samples[usable & samples["clone"].notna()]
    groups = named[named.duplicated("clone", keep=False)].groupby("clone", sort=False)["sample"]
    rows = [(clone, *pair) for clone, group in groups for pair in combinations(sorted(group), 2)]
    return pd.DataFrame(sorted(rows), columns=["clone", "sample_a", "sample_b"], dtype=object)


def stem_pairs(samples: pd.DataFrame, target: str | None, failed: Failed = ()) -> pd.DataFrame:
    """As ``repeated_pairs``, for samples that no table names and that differ only in a laboratory's part."""
    in_target = samples[samples["panel"] == target]
    few = in_target["stem"].map(in_target["stem"].value_counts()) <= _MOST_OF_ONE_STEM
    return repeated_pairs(in_target[few].assign(clone=in_target["stem"][few]), target, failed)


def join_stems(samples: pd.DataFrame, target: str | None, pairs: pd.DataFrame) -> pd.DataFrame:
    """The samples, with their stem as their clone where the genotypes bear that out.

    ``pairs`` is ``stem_pairs`` with a ``verdict``. ``X:123`` and ``X:456`` may be two libraries of a clone or
    two members of a family, so every pair of a stem must be ``same``. A lone pair in conflict is given the
    clone too: its samples then keep their own names, and the conflict is reported.
    """
    lone = ~pairs.duplicated("clone", keep=False)
    against = (pairs["verdict"] != "same") & ~(lone & (pairs["verdict"] == "conflict"))
    stems = set(pairs["clone"]) - set(pairs["clone"][against])
    joined = (samples["panel"] == target) & samples["stem"].isin(stems)
    method = np.where(samples["sample"] == samples["stem"], "exact", "sample_name")
    return samples.assign(
        clone=np.where(joined, samples["stem"], samples["clone"]),
        method=np.where(joined, method, samples["method"]),
        candidates=samples["candidates"].mask(joined, samples["stem"].map(lambda stem: (stem,))),
    )


def repeat_tolerance(differences: np.ndarray, between_clones: float) -> float:
    """The largest difference between two samples of one clone, judged from the panel's own repeats.

    It is 0.2, or twice the repeats' median where five pairs show the calls to be that noisy, but then at
    most two thirds of the usual difference between clones: about what full sibs have.
    """
    measured = differences[~np.isnan(differences)]
    if len(measured) < _FEWEST_TO_CALIBRATE:
        return USUAL_TOLERANCE
    return round(max(USUAL_TOLERANCE, min(2 * float(np.median(measured)), 2 / 3 * between_clones)), 3)


def verdicts(markers: np.ndarray, difference: np.ndarray, most: float, min_markers: int) -> np.ndarray:
    """Few markers can show that two samples differ, but it takes many to show that they do not."""
    conflict = (difference > most) & (markers >= min(_FEWEST_FOR_CONFLICT, min_markers))
    confirmed = markers >= min_markers
    return np.select([conflict, confirmed], ["conflict", "same"], "unconfirmed").astype(object)


def settle_samples(
    samples: pd.DataFrame,
    target: str | None,
    pairs: pd.DataFrame,
    *,
    known: Collection[str],
    called: Mapping[str, float],
    failed: Failed = (),
) -> pd.DataFrame:
    """The roster's samples with their final ``clone``, ``status`` and ``used``.

    ``pairs`` is ``repeated_pairs`` with a ``verdict``. Of a clone's samples that agree, the one with most
    ``called`` markers stands for it, or of equals the first by name. A sample that cannot be given to a clone
    is analysed under its own name, unless that (less any ``#2``) is another sample's clone, or one of the
    ``known`` clones and would join records that may be another's.
    """
    described = {name: samples[name].to_numpy(object, copy=True) for name in ("population", "role")}
    in_target = (samples["panel"] == target).to_numpy()
    status = np.full(len(samples), "used", dtype=object)
    status[in_target & (samples["candidates"].map(len) > 1).to_numpy(bool)] = "ambiguous"
    status[_among(samples, failed)] = "failed_quality"
    status[(samples["role"] == "exclude").to_numpy()] = "excluded"
    names = samples["sample"].to_numpy()
    rows = dict(zip(names[in_target], np.flatnonzero(in_target), strict=True))
    methods = dict(zip(names[in_target], samples["method"][in_target], strict=True))
    for _, group in pairs.groupby("clone", sort=False):
        members = sorted({*group["sample_a"], *group["sample_b"]})
        conflicts = {
            frozenset(pair) for pair in group[group["verdict"] == "conflict"][["sample_a", "sample_b"]].values
        }
        chosen = _choose(members, conflicts, methods, called)
        for sample in members:
            if sample != chosen:
                agrees = chosen is not None and frozenset((sample, chosen)) not in conflicts
                status[rows[sample]] = "repeat" if agrees else "conflict"
                for column in described.values() if agrees else ():  # The sheet may list only this one.
                    column[rows[chosen]] = column[rows[chosen]] or column[rows[sample]]
    unplaced = np.isin(status, ("ambiguous", "conflict"))
    on_its_own = unplaced | samples["clone"].isna().to_numpy()
    settled = samples.assign(**described)
    settled["clone"] = np.where(on_its_own, names, samples["clone"])
    settled["method"] = np.where(on_its_own, "own_name", samples["method"])
    settled["status"] = status
    taken = {*known, *settled["clone"][in_target & (status == "used")]}
    is_free = np.array([taken.isdisjoint((name, name_in_file(name))) for name in names], bool)
    settled["used"] = (status == "used") | (unplaced & is_free)
    return settled


def _choose(
    members: list[str],
    conflicts: set[frozenset[str]],
    methods: Mapping[str, str],
    called: Mapping[str, float],
) -> str | None:
    """The best called sample that agrees with most of the clone's samples; None without a majority."""
    # The samples file outranks a match by name, and an exact name outranks one that is only spelled like it.
    voters = [sample for sample in members if methods[sample] == "listed"] or members
    if any(methods[sample] == "exact" for sample in voters):
        voters = [sample for sample in voters if methods[sample] != "spelling"]
    against = {voter: sum(frozenset((voter, other)) in conflicts for other in voters) for voter in voters}
    # A sample with hardly any calls conflicts with none, and must not settle a dispute between the others.
    voters = [sample for sample in voters if against[sample]] or voters
    backed = [sample for sample in voters if 2 * against[sample] < len(voters)]
    return min(backed, key=lambda sample: (-called.get(sample, 0), sample), default=None)


def duplicate_groups(matches: pd.DataFrame, clone_of_sample: Mapping[str, str]) -> pd.DataFrame:
    """clone, group, nearest, markers and difference, for each clone that ``matches`` links with another.

    Groups are the connected sets of samples, so two clones that are linked through an unused sample are in
    one group; ``nearest`` is then null.
    """
    columns = ["clone", "group", "nearest", "markers", "difference"]
    if not len(matches):
        return pd.DataFrame(columns=columns)
    codes, samples = pd.factorize(np.concatenate([matches["sample_a"], matches["sample_b"]]))
    links = coo_matrix((np.ones(len(matches)), tuple(codes.reshape(2, -1))), shape=(len(samples),) * 2)
    component = dict(zip(samples, connected_components(links, directed=False)[1], strict=True))
    grouped = pd.DataFrame(
        [(clone, component[sample]) for sample, clone in clone_of_sample.items() if sample in component],
        columns=["clone", "group"],
    )
    grouped = grouped[grouped.duplicated("group", keep=False)]
    grouped = grouped.assign(group=pd.factorize(grouped["group"])[0] + 1)
    a, b = (matches[end].map(clone_of_sample).astype(object) for end in ("sample_a", "sample_b"))
    both_ways = pd.concat([matches.assign(clone=a, nearest=b), matches.assign(clone=b, nearest=a)])
    nearest = both_ways.dropna(subset=["clone", "nearest"]).sort_values(["difference", "nearest"])
    grouped = grouped.merge(nearest.drop_duplicates("clone"), on="clone", how="left")
    return grouped[columns].sort_values("group", kind="stable", ignore_index=True)
