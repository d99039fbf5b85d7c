"""The tutorial and the papers' page name only what exists."""

import re
from pathlib import Path
from typing import get_args

import pytest
import yaml
from pydantic import BaseModel

from ceara.conf.loading import settings_from
from ceara.conf.settings import Settings
from ceara.store.tables import TABLES

ROOT = Path(__file__).parents[2]


def named_in_papers(column):
    lines = (ROOT / "docs/papers.md").read_text(encoding="utf-8").splitlines()
    rows = [cells for line in lines if len(cells := line.split("|")[1:-1]) == 5]
    names = {name for cells in rows for name in re.findall("`(.+?)`", cells[column])}
    assert len(names) > 20
    return names


def is_setting(key):
    section = Settings
    for name in key.split("."):
        if section is None or name not in section.model_fields:
            return False
        annotation = section.model_fields[name].annotation
        kinds = [kind for kind in (*get_args(annotation), annotation) if not get_args(kind)]
        section = next(
            (kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None
        )
    return True


def test_the_papers_settings_and_tables_exist():
    assert not is_setting("population.pca.absent")
    assert [key for key in named_in_papers(2) if not is_setting(key)] == []
    assert named_in_papers(3) - set(TABLES) == set()


def test_the_papers_figures_are_drawn_by_some_section():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "report").rglob("*.py"))
    # These take the rest of their name from a scan or a sweep.
    names = {re.sub("^(manhattan_|sweep_).*", r"\1", name) for name in named_in_papers(4)}
    assert [name for name in names if not re.search(f'"{name}["{{]', source)] == []


@pytest.fixture(scope="module")
def tutorial():
    return (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def test_the_tutorial_has_a_valid_study_and_its_pictures(tutorial):
    (study,) = re.findall("```yaml\n(.+?)```", tutorial, re.DOTALL)
    assert settings_from(yaml.safe_load(study), ROOT).target_panel == "main"
    pictures = re.findall(r"\((images/.+?)\)", tutorial)
    assert pictures and all((ROOT / "docs" / picture).is_file() for picture in pictures)
