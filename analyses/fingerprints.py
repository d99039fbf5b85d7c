"""Keeping the target's fingerprints up to date, reading and comparing only the batches that are new.

Each batch depends on earlier ones alone, so batches that come one by one give what one run of all gives.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ceara.analyses.results import Results
from ceara.conf.sections.names import NameSettings
from ceara.execution.frames import collect
from ceara.models.names.fingerprints import (
    as_bytes,
    best_class,
    fingerprints_of,
    markers_with_calls,
    stacked,
)
from ceara.store.digests import digest_of
from ceara.store.panel import Panel
from ceara.store.tables import declared
from ceara.transforms.identity import best_markers, calls_at, near_matches

FINGERPRINT_TABLES = ("fingerprint_sites", "fingerprints", "fingerprint_matches")
_MOST_IN_ONE_PASS = 2000  # Samples whose calls at every task's best markers are few enough for the driver.
_MOST_SETS = 4  # Of markers: one for each genotyping platform.


@dataclass(frozen=True)
class Fingerprints:
    """Every sample's packed calls at the chosen markers, and the pairs of samples that are nearly equal."""

    samples: pd.Index
    prints: np.ndarray  # A row for each sample.
    matches: pd.DataFrame  # sample_a, sample_b, markers, difference


def update_fingerprints(
    panel: Panel, settings: NameSettings, previous: Mapping[str, pd.DataFrame], results: Results
) -> Fingerprints:
    """Add ``FINGERPRINT_TABLES`` to the results, with what still holds of the last run's in ``previous``.

    ``panel`` is as it was stored: filters and imputation change with every batch, and the calls do not.
    """
    wanted = pd.DataFrame({"sample": panel.samples, "origin": _origins(panel, settings)})
    sites, kept, matches = _still_valid(previous, wanted)
    rows = [kept]
    while (done := sum(map(len, rows))) < len(wanted):
        sites, calls = _next_fingerprints(panel.with_samples(panel.samples[done:]), sites, settings)
        rows.append(wanted[done : done + len(calls)].assign(sites=len(sites), calls=calls))
    table = pd.concat([part for part in rows if len(part)] or rows, ignore_index=True)
    prints, samples = stacked(table["calls"]), pd.Index(panel.samples)
    if len(kept) < len(wanted) and len(sites) >= settings.min_markers:
        most = settings.max_duplicate_difference
        near = near_matches(panel.executor, prints, len(kept), most, settings.min_markers)
        near["sample_a"], near["sample_b"] = samples[near["earlier"]], samples[near["later"]]
        near = near[matches.columns]
        matches = pd.concat([matches, near], ignore_index=True) if len(matches) else near
    for name, frame in zip(FINGERPRINT_TABLES, (sites, table, matches), strict=True):
        results.add(name, frame)
    return Fingerprints(samples, prints, matches)


def _origins(panel: Panel, settings: NameSettings) -> np.ndarray:
    """For each sample, a digest of its batch, all earlier batches, and the settings of the comparison."""
    origins = np.empty(len(panel.samples), object)
    samples = np.array(panel.samples, object)
    digest = digest_of(settings.markers, settings.min_markers, settings.max_duplicate_difference)
    for batch in sorted(panel.layout.batches, key=lambda batch: batch.number):
        in_batch = panel.sample_batches == batch.number
        origins[in_batch] = digest = digest_of(
            digest, batch.content, batch.strand, samples[in_batch].tolist()
        )
    return origins


def _still_valid(
    previous: Mapping[str, pd.DataFrame], wanted: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The last run's markers, fingerprints and matches, as far as the first batch that has changed."""
    sites, table, matches = (
        previous.get(name, declared(name).schema.empty_table().to_pandas()) for name in FINGERPRINT_TABLES
    )
    kept = table[table["origin"].isin(wanted["origin"].unique())]
    return sites[: max(kept["sites"], default=0)], kept, matches[matches["sample_b"].isin(kept["sample"])]


def _next_fingerprints(
    panel: Panel, sites: pd.DataFrame, settings: NameSettings
) -> tuple[pd.DataFrame, list[bytes]]:
    """Fingerprints of the panel's first batch, and of those after it until one needs markers of its own."""
    first = panel.with_samples(
        np.array(panel.samples, object)[panel.sample_batches == panel.sample_batches[0]]
    )
    prints = _fingerprints(panel, sites)
    if _needs_markers(prints[: len(first.samples)], len(sites), settings):
        in_one_pass = not len(sites) and len(first.samples) == len(panel.samples) <= _MOST_IN_ONE_PASS
        ranked = best_markers(first, settings.markers, with_calls=in_one_pass)
        chosen = ranked[best_class(ranked["rank"].to_numpy(), settings.min_markers)]
        calls, chosen = chosen["calls"], chosen[["chrom", "site"]].reset_index(drop=True)
        if in_one_pass:
            return chosen, as_bytes(fingerprints_of(dict(enumerate(calls)), len(chosen), len(first.samples)))
        sites = (pd.concat([sites, chosen]) if len(sites) else chosen).drop_duplicates(ignore_index=True)
        prints = _fingerprints(panel, sites)
    for number in np.unique(panel.sample_batches)[1:]:
        if _needs_markers(prints[panel.sample_batches == number], len(sites), settings):
            return sites, as_bytes(prints[panel.sample_batches < number])
    return sites, as_bytes(prints)


def _needs_markers(prints: np.ndarray, sites: int, settings: NameSettings) -> bool:
    has_room = sites <= (_MOST_SETS - 1) * settings.markers
    return has_room and 2 * markers_with_calls(prints) <= min(sites, settings.markers)


def _fingerprints(panel: Panel, sites: pd.DataFrame) -> np.ndarray:
    packed = collect(calls_at(panel, sites)) if len(sites) else pd.DataFrame({"row": [], "calls": []})
    return fingerprints_of(
        dict(zip(packed["row"], packed["calls"], strict=True)), len(sites), len(panel.samples)
    )
