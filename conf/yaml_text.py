"""YAML as people type it: any editor's encoding, pasted quotes, and names that only look like numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from ceara.genome.errors import InputError
from ceara.genome.text import decode

MAX_STUDY_BYTES = 4 << 20
_MAX_VALUES = 500_000
_MAX_DEPTH = 30
_NULLS = ("", "~", "null")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
_DECIMAL = re.compile(r"-?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?")
_CURLY_QUOTES = re.compile(r"(^\s*|[:,-]\s+|[\[{,])[“”„‘’]([^\n]*?)[“”‘’](?=\s*($|[:,\]}#]))", re.MULTILINE)
_HINTS = (
    (r"^\s*\t", "Indent with spaces, not tabs."),
    (r"[:,\[-]\s*\*", "Put quotes around a pattern that starts with *."),
    (r'"[^"]*\\', "Write paths with /, or put them in single quotes."),
    (r"：", "Use the plain colon, followed by a space."),
    (r"^\s*[\w.]+(:[^\s]|\s*=)", "Write each setting as key: value, with a space after the colon."),
    (r":\s.*:\s", "Put quotes around a value that holds a colon."),
)

Place = tuple[str | int, ...]


class _Decimal(float):
    """A number that keeps its spelling, for where it turns out to be a name: trial 2019.10, clone 1E5."""

    spelling = ""

    def __str__(self) -> str:
        return self.spelling or repr(self)


@dataclass
class Document:
    """A study file's content, and the line of each key by its place, such as ("plots", "files")."""

    source: str
    content: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    _values: int = 0

    def build(self, node: yaml.Node, place: Place = ()) -> Any:
        self._values += 1
        if self._values > _MAX_VALUES or len(place) > _MAX_DEPTH:
            raise InputError(f"{self.source} is too large or too deep. Does an anchor (&) refer to itself?")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*place, index)) for index, item in enumerate(node.value)]
        if node.tag.startswith("!"):
            raise InputError(f"{self._at(node)}: put quotes around a value that starts with !.")
        plain = isinstance(node, yaml.ScalarNode) and node.style is None
        if plain and node.end_mark.line > node.start_mark.line:
            raise InputError(
                f"{self._at(node)}: the value runs on into the next line. "
                "Check the indentation, the space after each colon, and the '- ' before each item of a list."
            )
        return (
            _scalar(node.value, in_list=bool(place) and isinstance(place[-1], int)) if plain else node.value
        )

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        first_lines: dict[str, int] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise InputError(f"{self._at(key_node)}: a key must be a name. Put quotes around it.")
            key = key_node.value
            if key == "<<":
                for base in _mappings(self.build(value_node, (*place, key)), self._at(key_node)):
                    inherited = base | inherited
                continue
            if key in own:
                raise InputError(
                    f"{self._at(key_node)}: '{key}' is already on line {first_lines[key]}. Merge the two."
                )
            first_lines[key] = self.lines[(*place, key)] = key_node.start_mark.line + 1
            own[key] = self.build(value_node, (*place, key))
        return inherited | own

    def _at(self, node: yaml.Node) -> str:
        return f"{self.source}, line {node.start_mark.line + 1}"


def parse_study(data: bytes, source: str) -> Document:
    """Unlike plain YAML: a repeated key is an error, every key is text, and so are ``007`` and ``1:30``."""
    if len(data) > MAX_STUDY_BYTES:
        raise InputError(f"{source} is too large for a study file. Name the YAML file, not the data.")
    text = _tidy(_decode(data, source))
    document = Document(source)
    try:
        nodes = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.value]
    except RecursionError:
        raise InputError(f"{source} nests its values too deeply.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(_syntax_message(error, text, source)) from None
    if len(nodes) > 1:
        raise InputError(
            f"{source}: a line of --- before line {nodes[1].start_mark.line + 1} splits it. Delete it."
        )
    document.content = document.build(nodes[0]) if nodes else None
    return document


def _mappings(value: Any, where: str) -> Iterator[dict[str, Any]]:
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            raise InputError(f"{where}: << takes a section's anchor, as in <<: *defaults.")
        yield item


def _scalar(text: str, *, in_list: bool) -> Any:
    if text.lower() in _NULLS:
        return None
    if text.lower() in _SWITCHES and not in_list:  # Lists hold names, and NO or ON may be one.
        return _SWITCHES[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text):
        number = _Decimal(text)
        number.spelling = text
        return number
    return text


def _decode(data: bytes, source: str) -> str:
    if data.startswith((b"{\\rtf", b"PK\x03\x04", b"\x1f\x8b")):
        raise InputError(f"{source} is not plain text. A study file is YAML; save it from a text editor.")
    # Line by line where bytes allow, since a comment may have been added on another system.
    text = decode(data) if 0 in data else "".join(map(decode, data.splitlines(keepends=True)))
    # A comment in an unknown encoding does no harm, but a name or path would be misread.
    for number, line in enumerate(text.splitlines(), start=1):
        if "\ufffd" in re.split(r"(?:^|\s)#", line)[0]:
            raise InputError(f"{source}, line {number}: the text is not UTF-8. Save the file as UTF-8.")
    return text


def _tidy(text: str) -> str:
    text = re.sub("[\ufeff\u200b\x1a]", "", re.sub("\r\n?|[\x85\u2028\u2029]", "\n", text))
    text = re.sub("[\xa0\u2002-\u200a\u202f\u3000]", " ", text)
    text = re.sub(r"(?m)^```\w* *$", "", text)
    text = _CURLY_QUOTES.sub(lambda found: found[1] + "'" + found[2].replace("'", "''") + "'", text)
    # A tab's width is anyone's guess, unless nothing is indented with spaces.
    by_tabs_alone = not re.search(r"(?m)^\t* [ \t]*[^\s#]", text)
    lines = []
    for line in text.split("\n"):
        rest = line.lstrip(" \t")
        indent = line[: len(line) - len(rest)]
        harmless = by_tabs_alone or not rest or rest.startswith("#")
        lines.append((indent.replace("\t", "    ") if harmless else indent) + rest.replace("\t", " "))
    return "\n".join(lines)


def _syntax_message(error: Exception, text: str, source: str) -> str:
    marks = [getattr(error, name, None) for name in ("problem_mark", "context_mark")]
    numbers = [mark.line for mark in marks if mark] or [text.count("\n", 0, getattr(error, "position", 0))]
    lines = text.split("\n")
    problem = getattr(error, "problem", None) or str(error).split("\n")[0]
    for number in (*numbers, max(numbers[0] - 1, 0)):
        for pattern, hint in _HINTS:
            if re.search(pattern, lines[number]) and ("{" not in lines[number] or "colon" not in hint):
                return f"{source}, line {number + 1} is not valid YAML: {problem}. {hint}"
    opened = f", from line {numbers[-1] + 1} on" if numbers[-1] != numbers[0] else ""
    return (
        f"{source}, line {numbers[0] + 1} is not valid YAML: {problem}. "
        f"Check the indentation, and that quotes and brackets close{opened}."
    )
