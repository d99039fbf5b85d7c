"""Ceara: from genotypes and field plots to donor segments, their effects, and what to select.

Every Spark worker imports this package, so ``Study`` is loaded only when it is asked for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ceara.genome.errors import CearaError, InputError

if TYPE_CHECKING:
    from ceara.study import Study

__version__ = "0.1.0"
__all__ = ["CearaError", "InputError", "Study", "__version__"]


def __getattr__(name: str) -> Any:
    if name == "Study":
        from ceara.study import Study

        return Study
    raise AttributeError(f"module 'ceara' has no attribute {name!r}")
