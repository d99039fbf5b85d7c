"""How the results were made: the methods in words, every setting in force, and the software."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Mapping
from importlib import metadata
from typing import Any

import pandas as pd
from pydantic import BaseModel

from ceara.conf.fields import InputPath
from ceara.conf.settings import Settings
from ceara.report.method_texts import paragraphs
from ceara.report.page import Listing, Part, Section, StudyResults, Text

_PACKAGES = ("ceara", "numpy", "scipy", "pandas", "numba", "pyspark", "deltalake", "matplotlib")
# No result depends on these.
_UNLISTED = ("spark", "report")


def sections(results: StudyResults) -> list[Section]:
    settings = results.settings
    rows = [
        row
        for key, field in Settings.model_fields.items()
        if key not in _UNLISTED
        for row in _setting_rows(key, getattr(settings, key), field.description)
    ]
    parts: list[Part] = [Text(paragraph) for paragraph in paragraphs(results)]
    parts.append(
        Text(f"Random choices were seeded with {settings.seed}. This report was made with {_software()}.")
    )
    caption = "Every setting, after the preset and the defaults were filled in."
    parts.append(Listing("settings", pd.DataFrame(rows, columns=["setting", "value", "meaning"]), caption))
    if results.has("genotype_files"):
        files = results.table("genotype_files").drop(columns="source")
        parts.append(Listing("genotype_files", files, "The genotype files that were read.", "genotype_files"))
    return [Section("Methods", parts)]


def _setting_rows(key: str, value: Any, meaning: str | None) -> Iterator[tuple[str, str, str | None]]:
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            yield from _setting_rows(f"{key}.{name}", getattr(value, name), field.description)
    elif isinstance(value, Mapping) and value:
        for name, entry in value.items():
            yield from _setting_rows(f"{key}.{name}", entry, meaning)
    else:
        yield key, _written(value), meaning


def _written(value: Any) -> str:
    if isinstance(value, InputPath):
        # A report is passed around, so it names a file without the folders above it.
        return value.replace("\\", "/").rpartition("/")[2]
    if isinstance(value, list | tuple | Mapping):
        return ", ".join(map(_written, value)) or "none"
    if isinstance(value, bool):
        return str(value).lower()
    return "not set" if value is None else str(value)


def _software() -> str:
    versions = []
    for package in _PACKAGES:
        try:
            versions.append(f"{package} {metadata.version(package)}")
        except metadata.PackageNotFoundError:
            continue
    return ", ".join([*versions, f"Python {platform.python_version()}"])
