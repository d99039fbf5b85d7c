"""Settings of the quality stage."""

from __future__ import annotations

from ceara.conf.fields import Section


class QualitySettings(Section):
    """To be filled by its owner."""


class ImputationSettings(Section):
    """To be filled by its owner."""
