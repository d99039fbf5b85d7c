"""Settings of the names stage."""

from __future__ import annotations

from ceara.conf.fields import Section


class PlotSettings(Section):
    """To be filled by its owner."""


class NameSettings(Section):
    """To be filled by its owner."""
