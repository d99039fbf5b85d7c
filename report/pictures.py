"""Figures as files."""

from __future__ import annotations

import io
import re
import warnings

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from ceara.report.style import house_style

DOTS_PER_INCH = 130


def file_stem(name: str, taken: set[str]) -> str:
    """A safe file name and anchor for ``name`` that is not yet in ``taken``, which then gains it."""
    base = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:80] or "unnamed"
    stem, copy = base, 1
    while stem in taken:
        copy += 1
        stem = f"{base}_{copy}"
    taken.add(stem)
    return stem


def picture(figure: Figure, kind: str = "png") -> bytes:
    """The figure as ``png`` or ``pdf``. The same figure gives the same bytes."""
    buffer = io.BytesIO()
    undated = {"CreationDate": None} if kind == "pdf" else {}
    with house_style(), warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; the tables still show it.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        _lay_out(figure)
        figure.savefig(buffer, format=kind, dpi=DOTS_PER_INCH, metadata=undated)
    return buffer.getvalue()


def _lay_out(figure: Figure) -> None:
    """Once for all formats: with an engine attached, every save draws the figure twice."""
    if engine := figure.get_layout_engine():
        figure.set_dpi(DOTS_PER_INCH)
        FigureCanvasAgg(figure)
        engine.execute(figure)
        figure.set_layout_engine(None)
