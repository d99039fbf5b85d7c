"""Writes the reference pages from their declarations: ``python -m ceara.reference docs``."""

from __future__ import annotations

import inspect
import json
import re
import sys
import textwrap
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import ceara
from ceara.conf.fields import InputPath
from ceara.conf.loading import preset
from ceara.conf.settings import Settings
from ceara.genome.regions import Region
from ceara.jobs.runtime.plan import STAGES
from ceara.store.tables import TABLES

_GENERATED = "<!-- Written by `make docs` from {}. -->\n"
_WORDS = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "true/false",
    InputPath: "path",
    Region: "region",
}
_DESCRIBED_ELSEWHERE = ("CearaError", "InputError", "Study", "__version__")
_NOT_MADE_DIRECTLY = (".Genotypes", ".Results")
_FOR_STAGES = ("self", "cls", "store")
_PYTHON = """
# The Python interface

Each analysis is one function, which needs no study file and takes and returns pandas, with names as labels. A study's
stages call these same functions. Given `spark=`, a function runs its tasks on that session; otherwise they run in
local processes, and need no Java. `settings=` takes the keys of the analysis's section of the
[study file](study-file.md), and the [tables](tables.md) are those of a study's lake. Bad input raises
`ceara.InputError`. For `ceara.Study`, see [Operations](operations.md).

The examples run as tests, after `import ceara`, `import numpy as np`, `import pandas as pd` and
`from pathlib import Path`.
"""
_STUDY_FILE = """
# The study file

A study is one YAML file. Paths are relative to it, may be URIs, and may be globs, which are expanded at each
run. `ceara init` writes a first one, and `ceara check` validates it.

```yaml
preset: wolfe2019
genotypes:
  gbs: genotypes/chr*.vcf.gz
samples: samples.csv
markers:
  file: markers_v6.tsv
regions:
  chr1: "1:25000000-"
plots:
  files: plots.csv
traits:
  DM: {}
  RTWT: {transform: log, covariates: [NOHAV]}
```

A stage runs when its inputs exist. `population`, `association`, `prediction`, `annotation` and `selection` also
need their section (`population: {}` takes the defaults), a preset that has it, or to be named in `ceara run`.
`population: false` turns a preset's section off. Where a list is expected, one value will do.
"""
_TABLES = """
# Tables

Each table is a Delta table of the lake, under its own name. `ceara export STUDY TABLE`, `study.table(name)` and
`study.frame(name)` read it as the last complete run left it. A stage writes only the tables that its inputs and
settings call for; `study.tables()` lists those that are there.

Positions are 1-based, and ranges include both ends. `program` is `all` where there is one programme. In the words
of Wolfe et al. (2019), a diagnostic marker is an IDM, `donor_polymorphic` is GlazPoly, a window's `dosage` is
DoseGlaz, and the `background` model is IDMnull.
"""


def _cell(text: Any) -> str:
    return " ".join(str(text).split()).replace("|", "\\|")


def _table(headers: list[str], rows: list[list[Any]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join(f"| {' | '.join(map(_cell, line))} |\n" for line in lines)


def _is_section(kind: Any) -> bool:
    return inspect.isclass(kind) and typing.get_origin(kind) is None and issubclass(kind, BaseModel)


def _kind(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        return _kind(arguments[0])
    if origin is typing.Literal:
        return " or ".join(
            f"`{str(value).lower() if isinstance(value, bool) else value}`" for value in arguments
        )
    if origin in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(_kind(one) for one in arguments if one is not type(None)))
    if origin in (list, tuple):
        return f"list of {_kind(arguments[0])}"
    if origin is dict:
        return f"names, each with {_kind(arguments[1])}"
    return "section" if _is_section(kind) else _WORDS.get(kind, "any")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True, validated_data={})
    if value is None or isinstance(value, BaseModel) or value in ([], {}, ()):
        return ""
    shown = json.dumps(value, default=lambda other: other.model_dump(mode="json", exclude_defaults=True))
    return "`" + shown.replace('"', "") + "`"


def _nested(kind: Any, key: str) -> Iterator[tuple[str, type[BaseModel]]]:
    if _is_section(kind):
        yield key, kind
    inner = f"{key}.<name>" if typing.get_origin(kind) is dict else key
    for argument in typing.get_args(kind):
        yield from _nested(argument, inner)


def _sections(model: type[BaseModel], key: str, described: dict[type, str]) -> Iterator[str]:
    heading = (
        f"\n{'###' if '.' in key.replace('.<name>', '') else '##'} {f'`{key}`' if key else 'Top level'}\n\n"
    )
    if model in described:
        yield f"{heading}As `{described[model]}`.\n"
        return
    described[model] = key
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    rows = [
        [f"`{name}`", _kind(f.annotation), _default(f), f.description or ""] for name, f in fields.items()
    ]
    about = f"{inspect.cleandoc(model.__doc__)}\n\n" if key and model.__doc__ else ""
    yield heading + about.replace("``", "`") + _table(["Key", "Value", "Default", "Meaning"], rows)
    for name, field in fields.items():
        for inner, section in _nested(field.annotation, f"{key}.{name}" if key else name):
            yield from _sections(section, inner, described)


def study_file_page() -> str:
    page = _GENERATED.format("conf/") + _STUDY_FILE + "".join(_sections(Settings, "", {})) + "\n## Presets\n"
    for name in typing.get_args(typing.get_args(Settings.model_fields["preset"].annotation)[0]):
        choices = yaml.safe_dump(preset(name), sort_keys=False, default_flow_style=None, width=110)
        page += f"\n### `{name}`\n\n```yaml\n{choices}```\n"
    return page


def tables_page() -> str:
    order = dict.fromkeys([*(stage.name for stage in STAGES), *(table.stage for table in TABLES.values())])
    stages = {
        stage: own for stage in order if (own := [table for table in TABLES.values() if table.stage == stage])
    }
    index = [
        [stage, ", ".join(f"[{table.name}](#{table.name})" for table in own)] for stage, own in stages.items()
    ]
    page = _GENERATED.format("store/tables/") + _TABLES + "\n" + _table(["Stage", "Tables"], index)
    for stage, own in stages.items():
        page += f"\n## Written by {stage}\n"
        for table in own:
            key = f" One row for each {', '.join(f'`{name}`' for name in table.key)}." if table.key else ""
            rows = [[f"`{column.name}`", f"`{column.type}`", column.description] for column in table.columns]
            page += f"\n### {table.name}\n\n{table.description}{key}\n\n" + _table(
                ["Column", "Type", "Meaning"], rows
            )
    return page


def python_page() -> str:
    page = _GENERATED.format("the docstrings") + _PYTHON
    for name in (name for name in ceara.__all__ if name not in _DESCRIBED_ELSEWHERE):
        public = getattr(ceara, name)
        page += f"\n## {name}\n" + _described(f"ceara.{name}", public)
        for method, function in vars(public).items() if inspect.isclass(public) else ():
            if method.startswith(("from_", "to_")):
                page += _described(f"{name}.{method}", getattr(function, "__func__", function))
    return page


def _described(name: str, public: Any) -> str:
    """A function's signature without its types, and its docstring as Markdown."""
    text = re.sub(
        r"(?m)^(>>> .*(?:\n.+)*)", r"```pycon\n\1\n```", inspect.cleandoc(public.__doc__).replace("``", "`")
    )
    if name.endswith(_NOT_MADE_DIRECTLY):
        return f"\n{text}\n"
    signature = inspect.signature(public)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in _FOR_STAGES
    ]
    call = textwrap.fill(f"{name}{inspect.Signature(parameters)}", 116, subsequent_indent="    ")
    return f"\n```python\n{call}\n```\n\n{text}\n"


PAGES = {"study-file.md": study_file_page, "tables.md": tables_page, "python.md": python_page}

if __name__ == "__main__":
    for file, write in PAGES.items():
        (Path(sys.argv[1]) / file).write_text(write(), encoding="utf-8")
