"""The small arithmetic language of derived traits. Text is parsed into a tree, and never run as code."""

from __future__ import annotations

import re
from dataclasses import dataclass

# Each function's greatest number of arguments.
FUNCTIONS = {"mean": 100, "sum": 100, "min": 100, "max": 100, "log": 1, "sqrt": 1, "abs": 1}
MAX_TOKENS = 300
_TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>[^\W\d][\w.]*)"
    r"|`(?P<quoted>[^`]+)`|(?P<sign>[-+*/^(),]))"
)


@dataclass(frozen=True)
class Call:
    """An operator or function, and what it is applied to."""

    function: str
    arguments: tuple[Formula, ...]


# A number, the name of a trait or column, or a call.
Formula = float | str | Call


def parse_formula(text: str) -> Formula:
    """Parse numbers, names (in backticks if they have spaces), + - * / ^, brackets and FUNCTIONS.

    >>> parse_formula("RTWT / 2")
    Call(function='/', arguments=('RTWT', 2.0))
    """
    parser = _Parser(text)
    formula = parser.sum()
    parser.expect("")
    return formula


def names_in(formula: Formula) -> list[str]:
    """The traits and columns that a formula reads, each once."""
    if isinstance(formula, Call):
        return list(dict.fromkeys(name for part in formula.arguments for name in names_in(part)))
    return [formula] if isinstance(formula, str) else []


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text.rstrip()
        self.tokens: list[tuple[str, str, int]] = []
        place = 0
        while place < len(self.text):
            found = _TOKEN.match(self.text, place)
            if found is None or found.lastgroup is None:
                place = len(self.text) - len(self.text[place:].lstrip())
                raise self.error(place, "a name, number or operator; put an unusual name in `backticks`")
            self.tokens.append((found.lastgroup, found[found.lastgroup], found.start(found.lastgroup)))
            place = found.end()
        if len(self.tokens) > MAX_TOKENS or self.text.count("(") > MAX_TOKENS // 5:
            raise ValueError("the formula is too long: split it into several traits")
        self.tokens.append(("sign", "", len(self.text)))
        self.tokens.reverse()

    def error(self, place: int, wanted: str) -> ValueError:
        return ValueError(f"formula {self.text!r}, character {place + 1}: expected {wanted}")

    def take(self, *signs: str) -> str | None:
        kind, word, _ = self.tokens[-1]
        return self.tokens.pop()[1] if kind == "sign" and word in signs else None

    def expect(self, sign: str) -> None:
        if self.take(sign) is None:
            raise self.error(self.tokens[-1][2], repr(sign) if sign else "an operator or the end")

    def sum(self) -> Formula:
        formula = self.product()
        while sign := self.take("+", "-"):
            formula = Call(sign, (formula, self.product()))
        return formula

    def product(self) -> Formula:
        formula = self.power()
        while sign := self.take("*", "/"):
            formula = Call(sign, (formula, self.power()))
        return formula

    def power(self) -> Formula:
        if self.take("-"):
            return Call("-", (0.0, self.power()))
        base = self.atom()
        return Call("^", (base, self.power())) if self.take("^") else base

    def atom(self) -> Formula:
        if self.take("("):
            formula = self.sum()
            self.expect(")")
            return formula
        kind, word, place = self.tokens.pop()
        if kind == "sign":
            raise self.error(place, "a name or a number")
        if kind == "number":
            return float(word)
        if kind == "quoted" or not self.take("("):
            return word
        if word not in FUNCTIONS:
            raise self.error(place, f"one of the functions {', '.join(FUNCTIONS)}")
        arguments = [self.sum()]
        while len(arguments) < FUNCTIONS[word] and self.take(","):
            arguments.append(self.sum())
        self.expect(")")
        return Call(word, tuple(arguments))
