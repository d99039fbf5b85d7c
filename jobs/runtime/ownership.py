"""Which lake belongs to a study file, so that two studies never undo each other's work."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ceara.conf.loading import load_settings
from ceara.genome.errors import InputError
from ceara.store.file_lake import FileLake
from ceara.store.lake import Lake
from ceara.store.ledger import Ledger

DEFAULT_LAKE = "lake"


def default_lake(study_file: Path) -> Path:
    """``lake`` beside the study file; or ``lake-<its name>``, if that one belongs to another study file."""
    first, own = study_file.parent / DEFAULT_LAKE, _named_lake(study_file)
    owner = _owner_of(first, study_file)
    if owner is not None and _is_same(owner, study_file):
        return first
    if (own / "ledger").is_dir():
        return own
    for folder in sorted(study_file.parent.glob(f"{DEFAULT_LAKE}-*")):
        former = _owner_of(folder, study_file)
        if former is not None and folder == _named_lake(former) and not former.exists():
            raise InputError(
                f"{folder} is the lake of {former.name}, which is gone. If {study_file.name} is that study, "
                f"rename the folder to {own.name}. If not, delete the folder or move it away."
            )
    return own if owner is not None and owner.exists() else first


def claim_lake(ledger: Ledger, lake: Lake, study_file: Path) -> None:
    """Record that the lake is this study file's. One that another study file still has is refused."""
    claim = os.path.relpath(study_file, lake.location) if os.path.isabs(lake.location) else str(study_file)
    if (owner := ledger.owner()) == claim:
        return
    if owner is not None and (other := Path(os.path.normpath(os.path.join(lake.location, owner)))).is_file():
        is_named_for_it = Path(lake.location) == _named_lake(study_file) != _named_lake(other)
        if other.read_bytes() != study_file.read_bytes() and not is_named_for_it:
            raise InputError(
                f"The lake {lake.location} belongs to {other}, whose results this run would replace. Name "
                f"another lake for {study_file.name} with --lake. To hand the lake over, move {other.name} away."
            )
    ledger.record_owner(claim)


def first_lake_beside(lake: Lake, folder: Path) -> Lake | None:
    """For the lake of a second study in the folder, that of the first."""
    location = Path(lake.location)
    is_second = location.parent == folder and location.name.startswith(f"{DEFAULT_LAKE}-")
    return FileLake(str(folder / DEFAULT_LAKE)) if is_second else None


def _named_lake(study_file: Path) -> Path:
    return study_file.with_name(f"{DEFAULT_LAKE}-{study_file.stem}")


def _owner_of(folder: Path, study_file: Path) -> Path | None:
    ledger = Ledger(FileLake(str(folder)))
    owner = ledger.owner()
    return _likeliest_owner(ledger, study_file) if owner is None else Path(os.path.normpath(folder / owner))


def _is_same(one: Path, other: Path) -> bool:
    return one.exists() and one.samefile(other)


def _likeliest_owner(ledger: Ledger, study_file: Path) -> Path | None:
    """For a lake that names no owner, the study file in the folder whose settings are most like its last run's."""
    if not (runs := ledger.runs()):
        return None
    last = dict(flat_settings(runs[-1].provenance.get("settings", {})))
    likeness = {}
    for path in (study_file, *sorted(study_file.parent.glob("*.y*ml"))):
        with suppress(InputError):
            settings = load_settings(path).model_dump(mode="json", warnings=False)
            likeness[path] = sum(key in last and last[key] == value for key, value in flat_settings(settings))
    return max(likeness, key=likeness.__getitem__, default=study_file)


def flat_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from flat_settings(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
