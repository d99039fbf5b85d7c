"""What an analysis has dropped or assumed, for the user to read."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass

log = logging.getLogger("ceara")


@dataclass(frozen=True)
class Note:
    """``level`` is ``note`` or ``warning``. ``count`` is how many things it happened to."""

    level: str
    text: str
    count: int | None = None

    def __str__(self) -> str:
        is_said = self.count is None or f"{self.count:,}" in self.text
        return self.text if is_said else f"{self.text} ({self.count:,})"


class Notes:
    """Collects notes. A stage's end up in `ceara status`, the table ``notes`` and the report."""

    def __init__(self) -> None:
        self.notes: list[Note] = []

    def note(self, text: str, count: int | None = None) -> None:
        """Record what was dropped or assumed."""
        self.notes.append(Note("note", text, None if count is None else int(count)))

    def note_each(self, texts: Iterable[str]) -> None:
        """Record a reader's remarks on a file."""
        self.notes += [Note("note", text) for text in texts]

    def warn(self, text: str, count: int | None = None) -> None:
        """Record what the user should look at, and log it now."""
        self.notes.append(Note("warning", text, None if count is None else int(count)))
        log.warning("%s", self.notes[-1])


def announce(text: str) -> None:
    """Tell the user now, such as how long a step will take. It is not recorded."""
    log.info("%s", text)
