"""Pydantic's findings in the study file's own terms: the line, the key, and what was probably meant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from ceara.conf.settings import Settings
from ceara.conf.yaml_text import Place

_MOST_SHOWN = 10
_NEEDS_KEYS = ("model_type", "dict_type", "model_attributes_type")


def describe(
    error: ValidationError,
    written: Any,
    lines: Mapping[Place, int],
    source: str,
    section: type[BaseModel] = Settings,
) -> str:
    """One line for each faulty key. A value that fits none of a key's forms gets them all on its line."""
    problems: dict[Place, list[str]] = {}
    values = {}
    for found in error.errors():
        place = _place_in(written, found["loc"], lacking=found["type"] == "missing")
        problems.setdefault(place, []).append(_problem(found, section))
        if found["type"] not in ("missing", "extra_forbidden", "value_error"):
            values[place] = found["input"]
    described = []
    for place, texts in list(problems.items())[:_MOST_SHOWN]:
        line = next((lines[place[:end]] for end in range(len(place), 0, -1) if place[:end] in lines), None)
        key = ".".join(str(part) for part in place if isinstance(part, str))
        text = ", or ".join(dict.fromkeys(texts)).rstrip(".")
        if place in values and not isinstance(values[place], dict | list):
            text += ", but it is empty" if values[place] is None else f", but it is {values[place]!r:.80}"
        where = f"{source}, line {line}" if line else source
        described.append(f"{where}: {key + ': ' if key else ''}{text}{'' if text.endswith('?') else '.'}")
    return "\n".join(described)


def _place_in(written: Any, location: Place, *, lacking: bool) -> Place:
    """The part of pydantic's location that the user wrote; the rest names the members of unions."""
    place: list[str | int] = []
    for part in location:
        in_list = isinstance(written, list) and isinstance(part, int) and part < len(written)
        if in_list or (isinstance(written, Mapping) and part in written):
            written = written[part]
            place.append(part)
    return (*place, location[-1]) if lacking else tuple(place)


def _problem(found: Mapping[str, Any], section: type[BaseModel]) -> str:
    if found["type"] == "extra_forbidden":
        return _unknown_key(found["loc"], section)
    if found["type"] == "missing":
        return "this is needed; add it"
    if found["type"] in _NEEDS_KEYS:
        return "should have keys of its own, indented below it"
    return str(found["msg"]).removeprefix("Value error, ").removeprefix("Input ")


def _unknown_key(location: Place, section: type[BaseModel]) -> str:
    in_names = False  # Whether the next part is a name of the user's, such as a panel or a trait.
    for part in location[:-1]:
        if not in_names and isinstance(part, str) and part in section.model_fields:
            annotation = section.model_fields[part].annotation
            section, in_names = next(_sections_in(annotation), section), "dict[" in str(annotation)
        else:
            in_names = False
    key, known = str(location[-1]), list(section.model_fields)
    homes = [place for place in _keys_of(Settings) if place.rpartition(".")[2] == key]
    near = get_close_matches(key.lower().replace("-", "_").replace(" ", "_"), known, n=1, cutoff=0.7)
    if near:
        return f"no such key. Did you mean {near[0]}?"
    if homes:
        return f"no such key here. Is it {' or '.join(homes[:3])}, with other indentation?"
    return f"no such key. The keys here are {', '.join(known)}"


def _sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def _keys_of(section: type[BaseModel], above: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield above + name
        for inner in _sections_in(field.annotation):
            yield from _keys_of(
                inner, f"{above}{name}.{'<name>.' if 'dict[' in str(field.annotation) else ''}"
            )
