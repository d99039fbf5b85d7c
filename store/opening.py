"""Choosing the kind of lake from its name, and giving it a Spark session when it first needs one."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ceara.conf.sections.genotypes import SparkSettings
from ceara.formats.object_storage import use_spark_credentials
from ceara.store.catalog_lake import CATALOG_NAME, CatalogLake
from ceara.store.file_lake import FileLake
from ceara.store.lake import Lake
from ceara.store.spark import get_session, session_at_hand

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def open_lake(
    location: str | os.PathLike[str],
    folder: Path,
    settings: SparkSettings,
    spark: SparkSession | None = None,
) -> Lake:
    """The lake at a path or URI, or in ``catalog.schema``. ``folder`` is the study file's. Nothing is read yet."""
    in_catalog = (
        isinstance(location, str) and bool(CATALOG_NAME.fullmatch(location)) and not os.path.isdir(location)
    )
    conf = {**(_lasting_catalog(folder) if in_catalog else {}), **settings.conf}
    session = cache(lambda: spark or get_session(settings.cores, conf))
    use_spark_credentials(lambda name: _property(spark, name) or settings.conf.get(name))
    if in_catalog:
        lake: Lake = CatalogLake(str(location), session)
    else:
        lake = FileLake(os.fspath(location).removeprefix("file://"), session)
    lake.workspace.partitions = settings.partitions
    lake.workspace.starts_own = lambda: spark is None and not session_at_hand()
    return lake


def _property(spark: SparkSession | None, name: str) -> str | None:
    with suppress(Exception):  # A shared cluster refuses to show some properties.
        return spark.conf.get(name, None) if spark else None
    return None


def _lasting_catalog(folder: Path) -> dict[str, str | bool]:
    """A local session would forget its catalog when it ends, so it keeps one beside the study file."""
    metastore = f"jdbc:derby:;databaseName={folder / 'metastore_db'};create=true"
    return {
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.warehouse.dir": str(folder / "spark-warehouse"),
        "spark.hadoop.javax.jdo.option.ConnectionURL": metastore,
    }
