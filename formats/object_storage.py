"""The credentials for S3, in one place, so that pyarrow, delta-rs, Spark and every task use the same."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from functools import lru_cache

from pyarrow import fs

_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_ENDPOINT_URL",
)
_PROPERTIES = tuple(
    f"spark.hadoop.fs.s3a.{name}"
    for name in ("access.key", "secret.key", "session.token", "endpoint.region", "endpoint")
)


@dataclass(frozen=True)
class S3Access:
    """What is None is left to AWS's usual chain: a profile, or the machine's role."""

    key: str | None = None
    secret: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    region: str | None = None
    endpoint: str | None = None

    def delta_options(self) -> dict[str, str]:
        options = {name: value for name, value in zip(_VARIABLES, astuple(self), strict=True) if value}
        return {**options, "AWS_ALLOW_HTTP": "true"} if (self.endpoint or "").startswith("http:") else options

    def spark_properties(self) -> dict[str, str]:
        properties = {name: value for name, value in zip(_PROPERTIES, astuple(self), strict=True) if value}
        return (
            {**properties, "spark.hadoop.fs.s3a.path.style.access": "true"} if self.endpoint else properties
        )


_given: S3Access | None = None


def s3_access() -> S3Access:
    """The access that was given to this process, or else that of the AWS_ variables."""
    return _given or S3Access(*(os.environ.get(name) for name in _VARIABLES))


@contextmanager
def lent_access(access: S3Access) -> Iterator[None]:
    """In a task: use the driver's access, if it has any of its own."""
    global _given
    before, _given = _given, access if access != S3Access() else _given
    try:
        yield
    finally:
        _given = before


def use_spark_credentials(spark_property: Callable[[str], object]) -> None:
    """Take over the ``fs.s3a`` properties that Spark has, where it has any."""
    global _given
    found = [spark_property(name) for name in _PROPERTIES]
    if any(found):
        key, secret, token, region, endpoint = (
            str(value) if value else os.environ.get(name)
            for value, name in zip(found, _VARIABLES, strict=True)
        )
        url = f"https://{endpoint}" if endpoint and "://" not in endpoint else endpoint
        _given = S3Access(key, secret, token, region, url)


@lru_cache(maxsize=4)
def s3_file_system(access: S3Access) -> fs.FileSystem:
    return fs.S3FileSystem(
        access_key=access.key,
        secret_key=access.secret,
        session_token=access.token,
        region=access.region,
        endpoint_override=access.endpoint,
    )
