"""The ingest stage: new genotype files into the lake, and the catalogue of those that it holds."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import pandas as pd

from ceara.analyses.ingest.arrangement import Arrangement, arrange
from ceara.analyses.ingest.assemblies import require_one_assembly
from ceara.analyses.ingest.catalogue import (
    Catalogue,
    by_sample_set,
    published_catalogues,
    stored_catalogues,
)
from ceara.analyses.ingest.description import (
    batch_rows,
    file_rows,
    reader_remarks,
    remarks,
    sample_table,
    synonym_rows,
)
from ceara.analyses.ingest.edits import edit_warnings
from ceara.analyses.ingest.reading import read_new_files, take_over_unfinished
from ceara.analyses.ingest.stock import Stocktaker
from ceara.analyses.ingest.surveys import align_batches
from ceara.analyses.results import Skip
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.memory_budget import require_memory_for
from ceara.jobs.runtime.ownership import first_lake_beside
from ceara.jobs.study import submit
from ceara.store.digests import digest_of
from ceara.store.layout import StoredPiece
from ceara.store.ledger import Ledger, Written
from ceara.store.tables.genotypes import GENOTYPES

_HOLDINGS = ("genotypes", "panel_samples")


def run(context: Context) -> None:
    settings, published = context.settings, next(iter(context.previous.stages), None)
    if not settings.genotypes:
        context.memo = context.previous_memo
        context.keep(*filter(context.previous.has, _HOLDINGS))
        raise Skip("The study has no genotypes.")
    is_whole = all(map(context.previous.has, _HOLDINGS))
    stocktaker = Stocktaker(
        str(context.environment.folder),
        context.run,
        context.fingerprint,
        lambda: context.executor.spark,
        context.afresh,
    )
    stored = stored_catalogues(context.lake, published)
    if stored and not is_whole:
        stocktaker.require_on_disk(settings.genotypes, stored, context.lake.location)
    catalogues = stocktaker.take_stock(settings.genotypes, stored if is_whole else {})
    _warn_of_other_lake(context, stocktaker, catalogues)
    _require_memory(context, next(c for c in catalogues if c.name == settings.target_panel))
    before = context.previous.written("genotypes").version if is_whole else None
    onto = take_over_unfinished(context, catalogues)
    try:
        pieces = read_new_files(context, catalogues)
        panels = [_arranged(context, catalogue) for catalogue in catalogues]
        compared = (
            settings.target_panel,
            settings.markers.discover_in,
            settings.imputation and settings.imputation.reference,
        )
        require_one_assembly(
            [file for panel in panels if panel.catalogue.name in compared for file in panel.files_in_use()],
            "study",
        )
    except BaseException:
        context.lake.discard_genotypes(GENOTYPES, [file.source for c in catalogues for file in c.readers])
        raise
    version = _commit(context, panels, pieces, before if onto is None else onto)
    try:
        for panel in (panel for panel in panels if panel.columns):
            align_batches(context, panel, version)
    except BaseException:
        if before is not None:
            context.lake.make_current(GENOTYPES, before)
        raise
    _describe(context, panels, version)


def _warn_of_other_lake(context: Context, stocktaker: Stocktaker, catalogues: Sequence[Catalogue]) -> None:
    """A second study in a folder has its own lake, which lacks what was archived before it first ran."""
    if (first := first_lake_beside(context.lake, context.environment.folder)) is None:
        return
    others = published_catalogues(first, Ledger(first)).values()
    if unseen := [path for own in catalogues for path in stocktaker.archived_elsewhere(own, others)]:
        context.warn(
            f"This study has a lake of its own, which lacks the archived {some_of(unseen)}. To use those "
            f"calls, put the files back for one run, or replace {context.lake.location} with a copy of "
            f"{first.location}.",
            len(unseen),
        )


def _require_memory(context: Context, target: Catalogue) -> None:
    """The headers tell the number of clones, so a study that cannot fit is refused before any work."""
    panel = arrange(target, is_read=False)
    samples = set(map(panel.name_in_file, panel.columns))
    # The untraced settings, or a change to any of them would make ingest stale.
    require_memory_for(context.environment.settings, context.environment.planned, samples, context.executor)


def _arranged(context: Context, catalogue: Catalogue) -> Arrangement:
    for warning in edit_warnings(catalogue):
        context.warn(warning)
    panel = arrange(catalogue)
    in_use = panel.files_in_use()
    for file in in_use:
        if catalogue.settings and file.depth_bounds != catalogue.settings.depth_bounds:
            raise InputError(
                f"New depth bounds need {file.path}, which is gone. Put it back, or restore the bounds."
            )
    for files in by_sample_set(in_use).values():
        for file in (file for file in files if not file.rows):
            if not any(other.rows for other in files):
                raise InputError(
                    f"{file.path} holds no variant with an ALT allele. Export it again, or remove it."
                )
            context.warn(f"{file.path} holds no variant with an ALT allele.")
    if in_use and not any(any(file.rows.values()) for file in in_use):
        raise InputError(
            f"{in_use[0].path} holds no variant with an ALT allele. Export it again, or remove it."
        )
    for number, files in enumerate(panel.batches.values(), 1):
        for file in files:
            file.batch = number
    return panel


def _commit(
    context: Context, panels: Sequence[Arrangement], pieces: Sequence[StoredPiece], onto: int | None
) -> int:
    files = [file for panel in panels for file in panel.catalogue.files]
    partitions = {file.source: (file.panel, file.batch) for file in files}
    version = context.lake.commit_genotypes(GENOTYPES, pieces, partitions, context.run, onto)
    rows = sum(sum(file.rows.values()) for file in files)
    context.adopt("genotypes", Written(version, digest_of(sorted(partitions.items())), rows))
    return version


def _describe(context: Context, panels: Sequence[Arrangement], version: int) -> None:
    target = context.settings.target_panel
    for panel in panels:
        name = panel.catalogue.name
        for level, text, count in chain(reader_remarks(panel), remarks(panel)):
            (context.warn if level == "warning" else context.note)(text, count)
        if panel.columns:
            context.add_panel(panel.layout(version), target=name == target)
        context.memo[name] = panel.catalogue.memo()
    context.write("panel_samples", pd.concat([sample_table(panel) for panel in panels]))
    batches = [row for panel in panels for row in batch_rows(panel, panel.catalogue.name == target)]
    context.write("batches", pd.DataFrame(batches))
    for name, rows_of in (("genotype_files", file_rows), ("sample_synonyms", synonym_rows)):
        context.write(name, pd.DataFrame([row for panel in panels for row in rows_of(panel)]))


if __name__ == "__main__":
    submit("ingest")
