import random

import pytest

from ceara.formats.pedigree import read_pedigree
from ceara.genome.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(*rows, header="clone\tfemale\tmale\ttype"):
        (tmp_path / "pedigree.txt").write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")
        found = read_pedigree(str(tmp_path / "pedigree.txt"))
        return {clone: (female, male) for clone, female, male, _ in found.values}

    return read


UNKNOWN = """na|n.a.|--|???|O.P.|N/D|s/d|N.K.|00|0.0|-9|#N/D|Unknown male|(unknown)|male not known|OP (unknown)
|open-pollinated|Open Pollination|polycross|bulk pollen|Pollen mix|half-sib|Inconnu|père inconnu
|pollinisation libre|Desconhecido|pai desconhecido|polinização aberta|não informado|desconocida
|Polinización abierta|unbekannt|freie Abblüte|未知|NULL|nil""".replace("\n", "").split("|")
NAMES = """TMS 98/0505|TMEB204(2X)|(IBA070520xSM3361-30)-11|BRANCA DE SANTA CATARINA|Nana|OP-12|Bulk 7|Open Sesame
|NASE 14|007|9624,09|Mãe Joana|B73/Mo17|Pai|Selfridge|Ouro e Prata|ND-1""".replace("\n", "").split("|")


@pytest.mark.parametrize("seed", range(4))
def test_words_for_no_parent_are_told_from_names(read, seed):
    rng = random.Random(seed)
    spelled = [str, str.upper, str.lower, str.title][seed]
    cells = {**{spelled(word): None for word in UNKNOWN}, **{name: name for name in NAMES}}
    pairs = [(cell, rng.choice(list(cells))) for cell in cells]
    found = read(*(f"C{row}\t{female}\t{male}\t" for row, (female, male) in enumerate(pairs)))
    assert list(found.values()) == [(cells[female], cells[male]) for female, male in pairs]


def test_an_abbreviation_with_a_row_of_its_own_is_a_clone(read):
    assert read("Nan\tA\tB\t", "C\tNan\tnd\t")["C"] == ("Nan", None)


@pytest.mark.parametrize(
    ("male", "cross", "expected"),
    [
        *((male, "", None) for male in ("B,C", "Y; Z", "Y or Z", "Y|Z", "B/C", "B + C", "B C", "['B', 'C']")),
        ("Y/Z", "open", None),
        ("Y & Z", "Polycross", None),
        ("B,", "open", "B"),
        ("B, B", "", "B"),
        ("B|38812", "open", "B|38812"),
        ("TMS 98/0505", "open", "TMS 98/0505"),
        ("Kiroba, white", "biparental", "Kiroba, white"),
        ("B/C", "biparental", "B/C"),
        *((male, "", "A") for male in ("self", "Selfed", "autofecundação", "⊗")),
        *(("", cross, "A") for cross in ("Self", "selfing", "Autofécondation")),
    ],
)
def test_lists_of_males_and_selfs(read, male, cross, expected):
    assert read("D\tB\tC\t", f"E\tA\t{male}\t{cross}")["E"] == ("A", expected)


@pytest.mark.parametrize(
    "header",
    [
        "progeny name\tfemale parent accession\tmale parent accession(s)",
        "ID\tDam ID\tSire ID",
        "Genotype\tFemale name\tMale parents",
        "Genótipo\tMãe\tPai",
        "Clon\tMadre\tPadre",
        "Individu\tParent femelle\tParent mâle",
        "#IID\tMAT\tPAT",
    ],
)
def test_headers_in_any_order(read, header):
    assert read("C\tA\tB", header=header) == {"C": ("A", "B")}
    clone, female, male = header.split("\t")
    assert read("C\tB\tA", header=f"{clone}\t{male}\t{female}") == {"C": ("A", "B")}


def test_males_may_be_absent_only_if_no_column_could_be_theirs(read):
    assert read("C\tA\topen", header="progeny name\tfemale parent\ttype") == {"C": ("A", None)}
    with pytest.raises(InputError, match="no column 'male'"):
        read("C\tA\tB", header="clone\tfemale\tother one")


def test_parents_that_are_given_by_identifier(read):
    header = "GID\tGermplasm Name\tFemale Parent GID\tMale Parent GID"
    assert read("1\tA\t0\t0", "2\tB\t\t", "3\tC\t1\t2", header=header)["C"] == ("A", "B")
