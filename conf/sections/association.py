"""Settings of the association stage."""

from __future__ import annotations

from ceara.conf.fields import Section


class AssociationSettings(Section):
    """To be filled by its owner."""


class AnnotationSettings(Section):
    """To be filled by its owner."""
