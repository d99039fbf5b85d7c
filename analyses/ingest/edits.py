"""A file whose content has changed replaces its old content, if it is still plainly the same delivery."""

from __future__ import annotations

from collections.abc import Iterator

from ceara.analyses.ingest.catalogue import Catalogue, Edit, chromosome_rows
from ceara.genome.errors import InputError, some_of


def require_same_samples(edit: Edit, old_count: int) -> None:
    """Refuse an edit that has lost over half of the samples."""
    if 2 * len(edit.lost_samples) > old_count:
        raise _two_readings(edit, f"{len(edit.lost_samples):,} of the {old_count:,} samples")


def edit_warnings(catalogue: Catalogue) -> Iterator[str]:
    """What each edited file has lost. One that has lost over half of its variants is refused."""
    for edit in catalogue.edits:
        old = chromosome_rows([edit.old])
        fewer = (old - chromosome_rows([edit.new])).total()
        if 2 * fewer > old.total():
            raise _two_readings(edit, f"{fewer:,} of the {old.total():,} variants")
        lost = [f"the sample(s) {some_of(edit.lost_samples)}"] if edit.lost_samples else []
        if lost := lost + [f"{fewer:,} variant(s)"] * bool(fewer):
            yield f"{edit.new.path} has changed, and no longer has {' and '.join(lost)}."


def _two_readings(edit: Edit, lacking: str) -> InputError:
    return InputError(
        f"{edit.new.path} has changed, and lacks {lacking} that it had. If it is another delivery, give it a "
        f"name of its own, and the lake keeps both. If the old content was wrong, add {edit.old.full_name} "
        f"to genotypes.{edit.new.panel}.withdrawn_files."
    )
