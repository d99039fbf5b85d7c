import csv
import gzip
import io
import random

import numpy as np
import openpyxl
import pytest

from ceara.formats.tables import body, read_table, text
from ceara.genome.errors import InputError

CLEAN = "clone,trial,yield\n007,A,1.5\n1E5,A,NA\nNA-1,B,-20.25\nNyélé,B,3\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf16 without a mark": CLEAN.encode("utf-16-be"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "decomposed accents": CLEAN.replace("é", "e\u0301").encode(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "decimal comma": SEMICOLONS.encode(),
    "sep line": ("sep=;\n" + SEMICOLONS).encode(),
    "spaces": CLEAN.replace(",", "   ").encode(),
    "stray spaces": CLEAN.replace(",", " ,\xa0").encode(),
    "titles": ("Harvest 2024,,\nExported by,Ada,\n,,\n" + CLEAN + "\n,,\n").encode(),
    "wrapped header": CLEAN.replace("trial", '"trial\nname"').encode(),
    "header case": CLEAN.replace("clone,trial,yield", "CLONE,Trial, Yield ").encode(),
    "totals": (CLEAN + "Total,,-15.75\n").encode(),
    "two files in one": CLEAN.replace("NA-1", "clone,trial,yield\nNA-1").encode(),
    "spreadsheet error": CLEAN.replace("NA\n", "#DIV/0!\n").encode(),
    "missing code": CLEAN.replace("NA\n", "-999\n").encode(),
    "minus sign": CLEAN.replace("-20", "\u221220").encode(),
    "row names": 'clone trial yield\n1 "007" A 1.5\n2 1E5 A NA\n3 NA-1 B -20.25\n4 Nyélé B 3\n'.encode(),
}


@pytest.fixture(params=["short", "long"])
def read(tmp_path, request, monkeypatch):
    if request.param == "long":
        monkeypatch.setattr(body, "_WORTH_ARROW", 0)

    def read(content, *required, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(str(path), required, **options)

    return read


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("required", [(), ("clone", "yield")])
def test_every_way_of_saving_gives_the_same_table(read, way, required):
    table = read(SAVED_AS[way], *required)
    assert list(table.names("clone")) == ["007", "1E5", "NA-1", "Nyélé"]
    np.testing.assert_array_equal(table.numbers("yield"), [1.5, np.nan, -20.25, 3])


@pytest.mark.parametrize("way", ["windows", "titles", "totals", "two files in one", "missing code"])
def test_what_is_skipped_or_assumed_is_noted(read, way):
    table = read(SAVED_AS[way], "clone")
    table.numbers("yield")
    assert len(table.notes) == 1


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a;b\n1,234;2,5\n", 1.234),
        ("a;b\n1,234;2.5\n", 1234),
        ("a;b\n1.234;1\n2,5;1\n", 1234),
        ("a;b\n1.234,5;1\n", 1234.5),
        ("a;b\n1\u202f234,5;1\n", 1234.5),
        ('a,b\n"1,234.5",1\n', 1234.5),
        ("a,b\n1.234,1\n", 1.234),
    ],
)
def test_the_decimal_mark_is_the_one_that_the_table_proves(read, content, expected):
    assert read(content).numbers("a")[0] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1,234;1\n", "line 2, column 'a': '1,234' could have a decimal mark or a thousands"),
        ("a;b\n1.234;2,5\n", "could have a decimal mark"),
        ("a;b\n1.5;1\n2.5;1\n3,5;1\n", "line 4.*does not fit the decimal point"),
        ("Title\n\na,b\n1,2\n\ndead,2\n", "line 6, column 'a': 'dead' is not a number"),
        ("a,b\ninf,1\n", "not a number"),
        ("a,b\n12²,1\n", "not a number"),
        ("a,b\n1,2\n1,5,2\n", "line 3 has 3 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2: a quote"),
        ('a,b\n1,"x\n2,y"\n3,z\n', "line 2: a quote"),
        ("a,b,c\n1,2,3\n4,5", "line 3: the last row has fewer cells"),
        ("a,b,a\n1,2,3\n", "both named 'a'"),
        ("x,b\n1,2\n", "no column 'a'. Its columns are 'x', 'b'"),
        ("a,b\n", "no rows"),
        (" \n", "empty"),
        ("<!DOCTYPE html><p>Log in", "web page"),
        ("a,b\n1,Номи\n".encode("cp1251"), "line 2: the encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old Excel"),
        (b"PK\x03\x04 broken", "not a readable xlsx"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "a").numbers("a")


def test_whole_numbers(read):
    assert list(read("pos\tx\n1e+05\t1\n12.0\t1\n5000000000\t1\n").integers("pos")) == [
        100_000,
        12,
        5 * 10**9,
    ]
    assert list(read("pos\tx\n27,746\t1\n").integers("pos")) == [27_746]
    with pytest.raises(InputError, match="'27.746' is not a whole number"):
        read("pos\tx\n27.746\t1\n").integers("pos")


def test_synonyms_and_headerless_tables(read):
    options = {"synonyms": {"pos": ["base pair"]}, "headerless": {3: ["marker", "pos", "cm"]}}
    assert list(read("Base_Pair,cm\n5,1\n", "pos", **options).integers("pos")) == [5]
    assert list(read("S1_5;5;   2,7\nS1_9;9;   2,8\n", "pos", **options).numbers("cm")) == [2.7, 2.8]


def test_a_list_of_names_is_not_split_at_spaces(read):
    assert list(read("clone name\nAipim Abacate\nTMS 30\n", "clone name").names("clone name")) == [
        "Aipim Abacate",
        "TMS 30",
    ]


def test_workbooks(read):
    rows = [["Harvest"], [], ["Clone", "Yield"], ["007", 1.234], [4271.0, None], ["B", "NA"]]
    table = read(workbook(About=[["Read me"]], Data=rows), "clone")
    assert list(table.names("clone")) == ["007", "4271", "B"]
    assert list(table.lines) == [4, 5, 6]
    np.testing.assert_array_equal(table.numbers("yield"), [1.234, np.nan, np.nan])
    two_years = workbook(First=rows, Second=rows[:4])
    with pytest.raises(InputError, match="'First', 'Second' could each be the table"):
        read(two_years, "clone")
    assert len(read(two_years, "clone", sheet="second")) == 1
    with pytest.raises(InputError, match="cell B2: a formula has no stored result"):
        read(workbook(Data=[["clone", "yield"], ["A", "=1+1"]]), "clone")


def test_a_small_file_that_inflates_is_refused(read, monkeypatch):
    with pytest.raises(InputError, match="a line of more than"):
        read(gzip.compress(b"a" * (9 << 20), 1))
    monkeypatch.setattr(text, "MAX_TABLE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="the limit for one table"):
        read(gzip.compress(b"a,b\n" * (1 << 20), 1))


def test_whatever_the_csv_module_writes_comes_back(read):
    rng = random.Random(1)
    for _ in range(150):
        rows = [
            [f"x{''.join(rng.choices('ab,;|é1.-' + chr(34), k=rng.randint(0, 6)))}" for _ in "abc"]
            for _ in range(5)
        ]
        writer = csv.writer(saved := io.StringIO(), delimiter=rng.choice(",;\t|"), quoting=rng.choice([0, 1]))
        writer.writerows([["a", "b", "c"], *rows])
        assert (
            read(saved.getvalue().encode(rng.choice(["utf-8", "utf-16"])), "a").frame.values.tolist() == rows
        )


def test_a_table_whose_columns_have_no_names_is_refused(tmp_path):
    path = tmp_path / "traits.txt"
    path.write_text("<Phenotype>\nfactor\tdata\n\t\ttrial\tyield\na\ta\t\n")
    with pytest.raises(InputError, match="traits.txt, line 3: no column has a name"):
        read_table(path)


@pytest.mark.parametrize("seed", range(30))
def test_a_plain_column_reads_as_one_that_needs_a_closer_look(read, seed):
    cells = random.Random(seed).choices(
        ["1.5", "-0.25", "1.234", "12", "NA", "", "-999", "-9", "9999", "0.12345"], k=4
    )

    def outcome(last):
        try:
            return str(read("a,b\n" + "".join(f"x,{cell}\n" for cell in [*cells, last])).numbers("b"))
        except InputError as error:
            return str(error)

    assert outcome("7") == outcome("+7")
