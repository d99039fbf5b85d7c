"""The errors that Ceara raises on purpose."""

from __future__ import annotations

from collections.abc import Iterable


class CearaError(Exception):
    """A failure that its message explains in full, so the command line shows no traceback."""

    exit_status = 1

    def as_json(self) -> dict[str, object]:
        status = "input_error" if self.exit_status == 2 else "failed"
        return {"status": status, "exit_status": self.exit_status, "error": str(self)}


class InputError(CearaError):
    """The user's files or settings are at fault. The message names the file, the place and the mend."""

    exit_status = 2


def some_of(names: Iterable[object], most: int = 5) -> str:
    """The first few names for a message: ``a, b, c and 4 more``."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def duration(seconds: float) -> str:
    """A time for a message: ``40 s``, ``12 minutes`` or ``3.5 hours``."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:,.1f} hours"
