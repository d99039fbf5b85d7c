"""The report stage: one HTML file, and each of its figures as PNG and PDF."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from ceara.jobs.context import Context
from ceara.jobs.study import submit
from ceara.report.build import PageFigure, PageSection, build_sections
from ceara.report.document import FIGURE_FOLDER, render_html
from ceara.report.listings import PageTable
from ceara.report.page import Results


def run(context: Context) -> None:
    folder = context.output_folder / "report"
    figures = folder / FIGURE_FOLDER
    figures.mkdir(parents=True, exist_ok=True)
    drawn: dict[Path, bytes] = {}
    results = Results(context.settings, context.has, context.read)
    sections = build_sections(results, lambda name, content: drawn.update({figures / name: content}))
    page = render_html(sections, context.settings.report)

    for path, content in {**drawn, folder / "report.html": page}.items():
        _replace(path, content)
        context.produced(path)
    for stage in context.previous.stages:
        for path in map(Path, stage.files):
            if path.parent == figures and path not in drawn:
                path.unlink(missing_ok=True)

    context.write("report_sections", pd.DataFrame([_row(section) for section in sections]))
    for section in sections:
        for error in section.errors:
            context.warn(f"The report's section '{section.title}' is incomplete. {error}")
    if len(page) > context.settings.report.max_megabytes * 1e6:
        context.warn(f"The report cannot be cut below {len(page) / 1e6:.1f} MB. Raise report.max_megabytes.")


def _replace(path: Path, content: bytes) -> None:
    """A reader who opens the file meanwhile sees the old one or the new one, never half."""
    partial = path.with_name(f".{path.name}.part")
    partial.write_bytes(content)
    partial.replace(path)


def _row(section: PageSection) -> dict[str, object]:
    return {
        "area": section.area,
        "title": section.title,
        "findings": " ".join(section.findings) or None,
        "figures": [part.anchor for part in section.parts if isinstance(part, PageFigure)],
        "tables": [part.anchor for part in section.parts if isinstance(part, PageTable)],
        "error": "; ".join(section.errors) or None,
    }


if __name__ == "__main__":
    submit("report")
