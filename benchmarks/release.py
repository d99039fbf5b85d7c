"""The last release, installed beside the source so that it can be a peer."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import Bench

COMMIT = "9efbbd998d790f387a6aac1272156f851bbf343e"


def release_command(bench: Bench, small_study: Callable[[], Path]) -> Path:
    """Its ``ceara``, from git's history and with its own pinned packages. The study compiles its kernels."""

    def install(folder: Path) -> None:
        archive, source = folder / "source.zip", folder / "source"
        bench.command(["git", "archive", "--output", archive, COMMIT], Path(__file__).parents[1])
        bench.command([sys.executable, "-m", "zipfile", "-e", archive, source])
        bench.command([sys.executable, "-m", "venv", folder / "venv"])
        bench.command([folder / "venv/bin/pip", "install", "-c", source / "constraints/default.txt", source])
        bench.command([folder / "venv/bin/ceara", "run", small_study()], folder)

    return bench.made(f"release-{COMMIT[:7]}", install) / "venv/bin/ceara"
