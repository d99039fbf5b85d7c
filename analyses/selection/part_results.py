"""What one part of selection returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from ceara.analyses.results import Results


class PartResults(Results):
    """Results with ``caveats``: the notes on what was absent or calls for care, which the report puts first."""

    caveats: Sequence[str] = ()

    def with_caveats(self, caveats: Sequence[str]) -> Self:
        self.caveats = caveats
        for caveat in caveats:
            self.note(caveat)
        return self
