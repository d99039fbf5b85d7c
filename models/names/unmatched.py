"""The names that did not join, each with its reason and its nearest candidates."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from ceara.models.names.nearest import nearest_names
from ceara.models.names.register import clone_of
from ceara.models.names.roster import RECORDS, Roster

COLUMNS = ["source", "name", "reason", "candidates", "similarity"]
AMBIGUOUS = "fits several clones"
KEPT_APART = "its file has another name for the clone that it fits"
NO_RECORDS = "no plots or values"
NO_SAMPLE = "no DNA sample"
_LOST_SAMPLE = {
    "conflict": "its samples conflict",
    "excluded": "its sample is excluded",
    "failed_quality": "its sample failed quality control",
}

Entry = tuple[str, str, str, Sequence[str]]  # Source, name, reason, and the candidates if they are known.


def unmatched_names(roster: Roster, samples: pd.DataFrame, target: str | None) -> pd.DataFrame:
    """``samples`` is the roster's after ``settle_samples``. The likeliest slips come first."""
    in_target = samples[samples["panel"] == target]
    genotyped = set(in_target["clone"][in_target["used"]])
    recorded = roster.clones_in(*RECORDS)
    lost = {
        candidates[0]: _LOST_SAMPLE[status]
        for candidates, status in in_target[["candidates", "status"]].values
        if len(candidates) == 1 and status in _LOST_SAMPLE
    }
    from_samples: list[Entry] = []
    for sample, clone, status, candidates in in_target[["sample", "clone", "status", "candidates"]].values:
        if status in ("ambiguous", "conflict"):
            reason = AMBIGUOUS if status == "ambiguous" else "conflicts with the clone's other samples"
            from_samples.append(("genotypes", sample, reason, candidates))
        elif status == "used" and recorded and clone not in recorded:
            from_samples.append(("genotypes", sample, NO_RECORDS, ()))
    from_files: list[Entry] = []
    for source, matches in roster.matches.items():
        for name, match in matches.items():
            clone = clone_of(name, match)
            if match.method == "own_name" and match.candidates and clone not in genotyped:
                from_files.append((source, name, KEPT_APART if match.clone else AMBIGUOUS, match.candidates))
            elif len(in_target) and clone not in genotyped:
                from_files.append((source, name, lost.get(clone, NO_SAMPLE), ()))
    # A name that has found its partner is rarely the one that a lone name was meant to be.
    lone_clones = [clone for clone in recorded if clone not in genotyped] or list(recorded)
    lone_samples = [name for _, name, _, _ in from_samples] if recorded else list(in_target["sample"])
    unused: list[Entry] = [("samples", name, "no genotypes", ()) for name in roster.unused_rows]
    rows = [
        *_with_candidates(from_samples, lone_clones, roster),
        *_with_candidates(from_files, lone_samples or list(in_target["sample"]), roster),
        *_with_candidates(unused, list(samples["sample"].unique()), roster),
    ]
    frame = pd.DataFrame(rows, columns=COLUMNS).astype({"similarity": float})
    return frame.sort_values("similarity", ascending=False, kind="stable", ignore_index=True)


def _with_candidates(entries: list[Entry], pool: Sequence[str], roster: Roster) -> list[tuple]:
    nearest = iter(
        nearest_names([name for _, name, _, known in entries if not known], pool, roster.register.stems)
    )
    rows = []
    for source, name, reason, known in entries:
        ranked = [(1.0, other) for other in known] or next(nearest)
        candidates = "; ".join(other for _, other in ranked[:3]) or None
        rows.append((source, name, reason, candidates, round(ranked[0][0], 3) if ranked else None))
    return rows
