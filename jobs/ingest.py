"""The ingest stage: new genotype files into the lake, in one commit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from ceara.jobs.context import Context, Skip
from ceara.jobs.study import submit
from ceara.jobs.support.ingest.batches import is_withdrawn, require_one_assembly
from ceara.jobs.support.ingest.catalogue import Catalogue, take_stock
from ceara.jobs.support.ingest.panels import (
    PanelState,
    align_batches,
    apply_rules,
    batch_rows,
    report_files,
    sample_table,
)
from ceara.jobs.support.ingest.reading import read_new_files
from ceara.jobs.support.room import require_room
from ceara.store.layout import Piece
from ceara.store.ledger import Written
from ceara.store.snapshot import digest_of
from ceara.store.tables.genotypes import GENOTYPES


def run(context: Context) -> None:
    settings = context.settings
    if not settings.genotypes:
        raise Skip("The study has no genotypes.")
    memo = {name: context.previous_memo.get(name, {}) for name in settings.genotypes}
    catalogues = [take_stock(context, name, panel, memo[name]) for name, panel in settings.genotypes.items()]
    _require_room(context, next(c for c in catalogues if c.name == settings.target_panel))
    before = context.previous.written("genotypes").version if context.previous.has("genotypes") else None
    try:
        pieces = read_new_files(context, catalogues)
        states = [apply_rules(context, catalogue) for catalogue in catalogues]
        compared = (
            settings.target_panel,
            settings.markers.discover_in,
            settings.imputation and settings.imputation.reference,
        )
        require_one_assembly(
            [f for s in states if s.catalogue.name in compared for f in s.used_files], "study"
        )
    except BaseException:
        context.lake.discard_genotypes(
            GENOTYPES, [f.source for c in catalogues for f in c.files if f.source in c.readers or not f.rows]
        )
        raise
    version = _commit(context, catalogues, pieces, before)
    try:
        for state in states:
            align_batches(context, state, version, memo[state.catalogue.name].get("findings", {}))
    except BaseException:
        if before is not None:
            context.lake.make_current(GENOTYPES, before)
        raise
    _describe(context, states, version)


def _require_room(context: Context, target: Catalogue) -> None:
    """The headers tell the number of clones, so a study that cannot fit is refused before any work."""
    used = (number for number in target.batches if not is_withdrawn(target, number))
    samples = {name for number in used for name in target.samples[number]} - {
        *target.settings.withdrawn_samples
    }
    # The untraced settings, or a change to any of them would make ingest stale.
    require_room(context.environment.settings, context.environment.planned, samples, context.workspace)


def _commit(
    context: Context, catalogues: Sequence[Catalogue], pieces: Sequence[Piece], before: int | None
) -> int:
    files = {file.source: file for catalogue in catalogues for file in catalogue.files}
    added: dict[tuple[str, int], list[Piece]] = {}
    for piece in pieces:
        added.setdefault((files[piece.source].panel, files[piece.source].batch), []).append(piece)
    version = context.lake.commit_genotypes(GENOTYPES, added, files, context.run, before)
    rows = sum(sum(file.rows.values()) for file in files.values())
    context.adopt("genotypes", Written(version, digest_of(sorted(files)), rows))
    return version


def _describe(context: Context, states: Sequence[PanelState], version: int) -> None:
    target = context.settings.target_panel
    files = [file for state in states for file in state.catalogue.files]
    for state in states:
        name = state.catalogue.name
        report_files(context, state.catalogue)
        context.add_panel(state.layout(version), target=name == target)
        context.memo[name] = {
            "files": [asdict(file) for file in state.catalogue.files],
            "findings": state.findings,
        }
    context.write("panel_samples", pd.concat([sample_table(context, state) for state in states]))
    batches = [row for state in states for row in batch_rows(context, state, state.catalogue.name == target)]
    context.write("batches", pd.DataFrame(batches))
    listed = ("panel", "batch", "format", "fingerprint", "source", "records")
    rows = [
        {**{key: getattr(f, key) for key in listed}, "file": f.path, "variants": sum(f.rows.values())}
        for f in files
    ]
    context.write("genotype_files", pd.DataFrame(rows))


if __name__ == "__main__":
    submit("ingest")
