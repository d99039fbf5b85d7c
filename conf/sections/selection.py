"""Settings of the selection stage."""

from __future__ import annotations

from ceara.conf.fields import Section


class SelectionSettings(Section):
    """To be filled by its owner."""
