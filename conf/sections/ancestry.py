"""Settings of the ancestry stage."""

from __future__ import annotations

from ceara.conf.fields import Section


class AncestrySettings(Section):
    """To be filled by its owner."""


class MapSettings(Section):
    """To be filled by its owner."""
