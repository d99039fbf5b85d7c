"""Settings of the report stage."""

from __future__ import annotations

from ceara.conf.fields import Section


class ReportSettings(Section):
    """To be filled by its owner."""
