"""Settings of the trials stage."""

from __future__ import annotations

from ceara.conf.fields import Section


class TraitSettings(Section):
    """To be filled by its owner."""


class TrialSettings(Section):
    """To be filled by its owner."""


class BlupSettings(Section):
    """To be filled by its owner."""


class PredictionSettings(Section):
    """To be filled by its owner."""
