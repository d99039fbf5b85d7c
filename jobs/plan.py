"""The stages, their order, and which of them a request needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from ceara.conf.settings import OPTIONAL_STAGES, Settings
from ceara.genome.errors import InputError


@dataclass(frozen=True)
class Stage:
    """``jobs/<name>.py``. Raise ``version`` when a change to the code changes the stage's results.

    Asking for a stage runs what it ``needs``, and what it ``uses`` if the study has that anyway.
    """

    name: str
    needs: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()
    version: int = 2


INGEST_STEPS = ("ingest", "quality", "imputation", "names")
STAGES = (
    Stage("ingest"),
    Stage("quality", ("ingest",)),
    Stage("imputation", ("quality",)),
    Stage("names", ("imputation",)),
    Stage("markers", ("names",)),
    Stage("introgression", ("markers",)),
    Stage("kinship", ("markers",)),
    Stage("trials", ("kinship",)),
    Stage("blups", ("trials",)),
    Stage("ancestry", ("introgression", "blups")),
    Stage("population", ("blups",)),
    Stage("association", ("blups", "ancestry"), ("population",)),
    Stage("prediction", ("blups",), ("population",)),
    Stage("annotation", ("names",), ("association",)),
    Stage("selection", ("prediction", "ancestry"), ("association", "annotation")),
    Stage("report", ("ancestry",), OPTIONAL_STAGES),
)
_BY_NAME = {stage.name: stage for stage in STAGES}


def planned(settings: Settings, asked: Sequence[str] = ()) -> set[str]:
    """The stages to bring up to date. With none asked for, the whole study."""
    for name in asked:
        if name not in _BY_NAME:
            near = "".join(f" Did you mean {match}?" for match in get_close_matches(name, _BY_NAME, 1))
            raise InputError(f"There is no stage '{name}'.{near} The stages are: {', '.join(_BY_NAME)}.")
    chosen = {*(asked or ["report"]), *(INGEST_STEPS if "ingest" in asked else ())}
    for stage in reversed(STAGES):
        if stage.name in chosen:
            chosen.update(stage.needs, (name for name in stage.uses if getattr(settings, name) is not None))
    return chosen
