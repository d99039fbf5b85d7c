"""The process that the local engine forks its workers from. What it imports, no worker pays for."""

from __future__ import annotations

import multiprocessing
from multiprocessing import forkserver
from multiprocessing.context import ForkServerContext

# What most studies' tasks need. Numba imports the last two when it first loads a kernel.
_PRELOADED = [
    "ceara.execution.local",
    "ceara.analyses.ingest.reading",
    "ceara.transforms.kinship",
    "numba.np.arraymath",
    "numba.np.linalg",
]


def start_fork_server() -> ForkServerContext:
    """Start the server unless it is running, and return its context. It gets ready in the background."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    forkserver.ensure_running()
    return context
