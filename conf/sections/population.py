"""Settings of the population stage."""

from __future__ import annotations

from ceara.conf.fields import Section


class PopulationSettings(Section):
    """To be filled by its owner."""
