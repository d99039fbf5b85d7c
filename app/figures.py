"""The report's figures, for a notebook to show in place."""

from __future__ import annotations

import base64
import html
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from ceara.conf.settings import Settings
from ceara.genome.errors import InputError
from ceara.report.build import AREAS, area_sections
from ceara.report.page import Chart, StudyResults
from ceara.report.pictures import picture
from ceara.report.style import house_style
from ceara.store.snapshot import Snapshot


@dataclass(frozen=True)
class Picture:
    """It shows itself, with its caption, in Jupyter and Databricks. ``figure`` is matplotlib's, to change or save."""

    figure: Figure
    caption: str

    def _repr_png_(self) -> bytes:
        with house_style():
            return picture(self.figure)

    def _repr_html_(self) -> str:
        source = f"data:image/png;base64,{base64.b64encode(self._repr_png_()).decode()}"
        return f'<figure><img src="{source}" alt=""><figcaption>{html.escape(self.caption)}</figcaption></figure>'


def draw_figures(settings: Settings, snapshot: Snapshot, areas: Sequence[str]) -> dict[str, Picture]:
    if unknown := [area for area in areas if area not in AREAS]:
        raise InputError(f"The report has no area '{unknown[0]}'. Its areas: {', '.join(AREAS)}.")
    results = StudyResults(settings, snapshot.has, snapshot.read)
    with house_style():
        parts = [
            part
            for area in areas or AREAS
            for section in area_sections(area, results)
            for part in section.parts
        ]
    return {part.name: Picture(part.figure, part.caption) for part in parts if isinstance(part, Chart)}
