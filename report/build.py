"""Gather every area's sections, in reading order, with their figures drawn."""

from __future__ import annotations

import importlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from ceara.report.listings import PageTable
from ceara.report.page import Chart, Download, Facts, Listing, Section, StudyResults, Text
from ceara.report.pictures import file_stem, picture
from ceara.report.sections.summary import summary
from ceara.report.style import house_style

log = logging.getLogger(__name__)

# The modules of report/sections: decisions first, then the evidence, then how it was checked and made.
AREAS = (
    "data",
    "selection",
    "introgression",
    "ancestry",
    "trials",
    "association",
    "annotation",
    "population",
    "markers",
    "names",
    "quality",
    "methods",
)
FileSink = Callable[[str, bytes], None]


@dataclass(frozen=True)
class PageFigure:
    anchor: str
    caption: str
    png: bytes


@dataclass
class PageSection:
    """A section that is ready for the page. ``errors`` says what of it could not be made."""

    area: str
    title: str
    anchor: str
    findings: Sequence[str] = ()
    parts: list[Text | Facts | Download | PageFigure | PageTable] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def area_sections(area: str, results: StudyResults) -> list[Section]:
    return importlib.import_module(f"ceara.report.sections.{area}").sections(results)


def build_sections(results: StudyResults, save: FileSink, areas: Sequence[str] = AREAS) -> list[PageSection]:
    """The summary, then each area's sections. ``save(name, bytes)`` gets every figure as PNG and PDF.

    A fault costs only the part or the area that it is in, and is listed in that section's ``errors``.
    """
    builder = _Builder(results, save)
    with house_style():
        body = [
            section for area in areas for section in builder.area(area, partial(area_sections, area, results))
        ]
        return builder.area("summary", lambda: [summary(results)]) + body


class _Builder:
    def __init__(self, results: StudyResults, save: FileSink) -> None:
        self._rows = results.settings.report.table_rows
        self._save = save
        self._titles: set[str] = set()
        self._figures: set[str] = set()
        self._tables: set[str] = set()

    def area(self, area: str, make: Callable[[], list[Section]]) -> list[PageSection]:
        try:
            return [self._section(area, section) for section in make()]
        except Exception as error:
            log.debug("The report's %s sections failed", area, exc_info=True)
            return [
                PageSection(area, area.capitalize(), file_stem(area, self._titles), errors=[_said(error)])
            ]

    def _section(self, area: str, section: Section) -> PageSection:
        page = PageSection(area, section.title, file_stem(section.title, self._titles), section.findings)
        for part in section.parts:
            try:
                if isinstance(part, Chart):
                    page.parts.append(self._figure(part))
                elif isinstance(part, Listing):
                    page.parts.append(PageTable.of(part, file_stem(part.name, self._tables), self._rows))
                else:
                    page.parts.append(part)
            except Exception as error:
                log.debug("A part of the report's section %s failed", section.title, exc_info=True)
                page.errors.append(f"{getattr(part, 'name', '')}: {_said(error)}")
        return page

    def _figure(self, chart: Chart) -> PageFigure:
        stem = file_stem(chart.name, self._figures)
        png = picture(chart.figure)
        self._save(f"{stem}.png", png)
        self._save(f"{stem}.pdf", picture(chart.figure, "pdf"))
        return PageFigure(stem, chart.caption, png)


def _said(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
