"""Choosing the kind of lake from its name."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from ceara.store.file_lake import FileLake
from ceara.store.lake import Lake

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def open_lake(location: str | os.PathLike[str], session: Callable[[], SparkSession]) -> Lake:
    """The lake at a path or URI. Nothing is read or made yet."""
    return FileLake(os.fspath(location), session)
