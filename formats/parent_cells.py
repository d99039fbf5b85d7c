"""What a pedigree's cell says: a parent's name, that the parent is unknown, a self, or several candidates."""

from __future__ import annotations

import re
from collections.abc import Collection

from ceara.formats.tables.cells import plain_words

# English, French, Portuguese, Spanish, German, Italian, Dutch, Indonesian and Swahili, without accents.
_UNKNOWN = r"""
    unknown | unkown | unknow | unk | unkn | none | missing | unrecorded | unidentified | unspecified | undetermined
  | uncertain | founder | no\ ?(data|record|information|info|pedigree)
  | (no|without)\ (male|female|father|mother|parent)
  | not\ ?(known|available|applicable|recorded|determined|identified|specified|given)
  | inconnue?s? | aucune? | neant | manquante? | indeterminee? | non\ (connue?|determinee?|disponible|renseignee?)
  | desconhecid[oa]s? | ignorad[oa] | nenhuma? | sem\ (informacao|dados?|registro)
  | nao\ (informad|identificad|determinad|conhecid)[oa] | nao\ disponivel
  | desconocid[oa]s? | ningun[oa] | sin\ (informacion|datos?|registro)
  | no\ (disponible|determinad[oa]|conocid[oa]|identificad[oa]|aplica)
  | unbekannt | keine\ angabe | sconosciut[oa] | ignot[oa] | onbekend | tidak\ diketahui | haijulikani
  | 未知 | 不详 | ไมทราบ | неизвест(но|ен|на)
"""
_UNCONTROLLED = r"""
    op | open | (open|free|natural|wind|random|mass|mixed|bulk)(ly)?\ ?(poll?(inat(ed|ion))?|cross(ed)?|mating)
  | poly\ ?cross | out\ ?cross(ed)? | half\ ?sibs? | bulk(ed)? | mixed | mixture | pollen\ ?(mix|pool) | poly\ ?mix
  | multiple | various | several
  | (pollinisation|fecondation)\ (libre|ouverte|naturelle) | libre | melange | polycroisement
  | polinizacao\ (aberta|livre|natural) | abert[oa] | livre | mistura | policruzamento | meios?\ irmaos?
  | polinizacion\ (abierta|libre|natural) | abiert[oa] | mezcla | policruza(miento)? | medios?\ hermanos?
  | frei(e\ abblute|\ ?abgebluht) | offene\ bestaubung | libera\ impollinazione | impollinazione\ libera
  | persilangan\ (bebas|terbuka) | 自由授粉 | 开放授粉
"""
_BESIDE = r"""
    (fe)?males? | parents? | parentage | father | mother | sire | dam | pollen | polen | source | donor | origin
  | pere | mere | pai | mae | padre | madre | macho | vater | mutter | of | de
"""
_STATEMENT = f"{_UNKNOWN}|{_UNCONTROLLED}"
_NO_PARENT = re.compile(rf"(({_BESIDE})\ )*({_STATEMENT})(\ ({_STATEMENT}|{_BESIDE}))*", re.VERBOSE)
# "Unknown 2" and "Polycross 2021". "OP 12", "Bulk 7" and "Founder 3" are names.
_NUMBERED = re.compile(r"((?!founder|bulk)[a-z ]{4,}?) ?\d+|(op) ?(?:19|20)\d\d")
_CODE = re.compile(r"0+([.,]0+)?|-(1|9+)([.,]0+)?|#(N/?[ADV]|NAME|NULL|DIV/0|VALUE|REF)[!?]?", re.IGNORECASE)
_ABBREVIATIONS = frozenset(
    {"na", "nan", "nd", "nk", "ni", "nr", "nc", "nn", "sd", "ka", "uk", "nil", "null", "tbd"}
    | {"op", "pl", "pa", "hs", "mix", "x", "xx", "xxx"}
)
_SELF = re.compile(
    r"self(ed|ing)?( ?(poll(inat(ed|ion))?|fertili[sz](ed|ation)|cross))?|selbstung|自交"
    r"|auto ?(fec[ou]nd|poll?ini[sz])[a-z]*"
)
_OPEN = re.compile(rf"({_UNCONTROLLED})(\ .*)?", re.VERBOSE)
_SURE_SEPARATOR = re.compile(r"[,;]|\|(?!\d+\b)| (?:or|ou|oder|and/or) ", re.IGNORECASE)
_ANY_SEPARATOR = re.compile(rf"{_SURE_SEPARATOR.pattern}|[/|+&]| (?:and|et|und|[eoy]) ", re.IGNORECASE)


def _words(cell: str) -> str:
    return " ".join(plain_words(cell))


def means_self(cell: str) -> bool:
    """Whether a parent or a type of cross is written as a self-pollination."""
    return cell == "⊗" or _SELF.fullmatch(_words(cell)) is not None


def means_unknown(cell: str, clones: Collection[str]) -> bool:
    """Whether a cell names no parent: ``--``, ``n.a.``, ``desconhecido``, ``open pollination``, ``bulk``.

    ``ND`` or ``Unknown 2`` is a name if it is one of the pedigree's own ``clones``.
    """
    words = _words(cell)
    if not words or _CODE.fullmatch(cell) or _NO_PARENT.fullmatch(words):
        return True
    numbered = _NUMBERED.fullmatch(words)
    is_pool = numbered is not None and _NO_PARENT.fullmatch(numbered[1] or numbered[2]) is not None
    return (is_pool or words.replace(" ", "") in _ABBREVIATIONS) and cell not in clones


def candidates(cell: str, cross_type: str | None, names: Collection[str]) -> list[str]:
    """The different parents that a cell lists; the cell alone if it is one name.

    Names hold separators too, as ``TMS 98/0505`` does. So a comma, a semicolon or "or" makes a list unless the
    cross is biparental, and a slash, a plus or "and" only if the cross is open. Otherwise every part must be
    one of ``names``, which the pedigree has elsewhere.
    """
    is_open = _OPEN.fullmatch(_words(cross_type or "")) is not None
    controlled = _words(cross_type or "").replace(" ", "") == "biparental"
    for separator, is_list in ((_SURE_SEPARATOR, not controlled), (_ANY_SEPARATOR, is_open)):
        parts = [part for piece in separator.split(cell) if (part := piece.strip(" []{}'\""))]
        if not parts or not separator.search(cell):
            continue
        numbered = len(parts) == 2 and parts[1].isdecimal()
        known = all(part in names for part in parts) and (separator is _SURE_SEPARATOR or not controlled)
        if known or (is_list and not numbered):
            return list(dict.fromkeys(parts))
    words = cell.split()
    return list(dict.fromkeys(words)) if not controlled and all(word in names for word in words) else [cell]
