"""Delta's two jars, fetched once into Ceara's cache to match the installed versions."""

from __future__ import annotations

import hashlib
import os
import urllib.request
from importlib.metadata import version
from pathlib import Path

from ceara.execution.machine import cache_folder
from ceara.genome.errors import CearaError

_MAVEN_CENTRAL = "https://repo1.maven.org/maven2"


def delta_coordinates() -> list[str]:
    """``group:artifact:version`` of delta-spark and delta-storage, for the installed pyspark."""
    delta = version("delta-spark")
    major, minor = version("pyspark").split(".")[:2]
    artifact = "delta-spark_2.12" if major == "3" else f"delta-spark_{major}.{minor}_2.13"
    return [f"io.delta:{artifact}:{delta}", f"io.delta:delta-storage:{delta}"]


def delta_jars() -> list[Path]:
    """The jars in the folder ``CEARA_JARS``, if that is set; else the cached ones."""
    if folder := os.environ.get("CEARA_JARS"):
        if not (jars := sorted(Path(folder).absolute().glob("*.jar"))):
            raise CearaError(
                f"CEARA_JARS names {folder}, which has no jar. Put {' and '.join(delta_coordinates())} there."
            )
        return jars
    return [fetch_jar(coordinate) for coordinate in delta_coordinates()]


def fetch_jar(coordinate: str) -> Path:
    """A jar from ``CEARA_MAVEN_REPOSITORY`` (default: Maven Central), checked against its SHA-1."""
    group, artifact, release = coordinate.split(":")
    jar = cache_folder() / "jars" / f"{artifact}-{release}.jar"
    if jar.exists():
        return jar
    repository = os.environ.get("CEARA_MAVEN_REPOSITORY", _MAVEN_CENTRAL).rstrip("/")
    url = f"{repository}/{group.replace('.', '/')}/{artifact}/{release}/{jar.name}"
    try:
        content, checksum = (_download(address) for address in (url, f"{url}.sha1"))
        if hashlib.sha1(content).hexdigest().encode() not in checksum.lower():
            raise OSError("its checksum is wrong")
        jar.parent.mkdir(parents=True, exist_ok=True)
        partial = jar.with_suffix(f".{os.getpid()}.part")
        partial.write_bytes(content)
        partial.replace(jar)
    except (OSError, ValueError) as error:
        raise CearaError(
            f"{coordinate} could not be fetched ({error}). Set CEARA_MAVEN_REPOSITORY to a repository that "
            "you can reach, or CEARA_JARS to a folder with the jars."
        ) from None
    return jar


def _download(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=30) as response:
        return response.read()
