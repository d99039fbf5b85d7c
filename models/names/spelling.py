"""What stays of a clone's name when laboratories and programs rewrite it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence

_NUMBERED = re.compile(r"(.+)#\d+")  # A name that the panel holds more than once.
# In each, the first group is the clone.
SAMPLE_PATTERNS = (
    _NUMBERED.pattern,
    r"(.+)_\1",  # PLINK's FID_IID, where each sample is its own family: CL01_CL01
    r"0_(.+)",  # The same without families.
    r"(.+)\|\d+",  # Breedbase's name and database id: TMEB419|38812
    r".+\.\.\.(.+)",  # Plate and well first: NR.NG.0001_A01...NR19F1P0002
    r"(.+)[:._][A-Z0-9]{9}[:._]\d[:._]\d{4,}",  # GBS flow cell, lane and library: KIROBA:CA8RLANXX:2:525796
    r"(.+):\d+",  # GBS library: I000070:250249804
    r"(.+)[._]\d{9}",  # The same after R or DArT. Shorter numbers are often a part of the name.
    r"(.+)_A\d{5}",  # DArT: TMS20F1286P0032_A35051
    r"(.+)\.(?i:CEL)",  # An Axiom array's file: KOLA01.CEL
    r"X(\d.*)",  # R starts no name with a digit.
)
_PUNCTUATION = re.compile(r"[\W_]")
_ASCII_MARKS = bytes(byte if chr(byte).isalnum() else ord(".") for byte in range(256)).lower()
_SEPARATORS = re.compile(r"[-._ /:()\u2010-\u2015]+")
_BETWEEN_DIGITS = re.compile(rf"(?<=\d){_SEPARATORS.pattern}(?=\d)")


def _folded(name: str) -> str:
    if not name.isascii():
        name = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    return name.casefold().strip()


def punctuation_key(name: str) -> str:
    """Equal for names that differ in case, accents, or which mark stands where: ``TMS.30`` and ``tms-30``."""
    if name.isascii():
        return name.strip().encode().translate(_ASCII_MARKS).decode()
    return _PUNCTUATION.sub(".", _folded(name))


def compact_key(name: str) -> str:
    """Also equal where separators are left out, except between digits: ``B1-42`` is not ``B14-2``."""
    return _SEPARATORS.sub("", _BETWEEN_DIGITS.sub("\n", _folded(name)))


def bare_key(name: str) -> str:
    """Letters and digits alone. It is too loose to join by, and serves to suggest."""
    return punctuation_key(name).replace(".", "")


def name_in_file(sample: str) -> str:
    """A sample's name without the ``#2`` that tells it from an earlier sample of that name."""
    numbered = _NUMBERED.fullmatch(sample)
    return numbered[1] if numbered else sample


class Stems:
    """Takes the laboratory's parts off a sample's name."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [re.compile(pattern) for pattern in (*patterns, *SAMPLE_PATTERNS)]

    def of(self, name: str) -> Iterator[str]:
        """The name, then what is left after each pattern that fits."""
        yield name
        for pattern in self._patterns:
            if (fit := pattern.fullmatch(name)) and fit.group(1):
                name = fit.group(1)
                yield name

    def shortest(self, name: str) -> str:
        return list(self.of(name))[-1]
