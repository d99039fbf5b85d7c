import numpy as np
import pytest

from ceara.formats.clone_values import read_clone_values
from ceara.genome.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(text, name="values.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_clone_values(str(tmp_path / name))

    return read


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("FID IID PHENO1\n", "{0} {0} {1}"),
        ("#FID\tIID\tPHENO1\n", "0\t{0}\t{1}"),
        ("#IID\tPHENO1\n", "{0}\t{1}"),
        ("#FID IID PAT MAT SEX PHENO1\n", "7 {0} 0 0 2 {1}"),
        ("PHENO1 IID FID\n", "{1} {0} 0"),
        ("fid,iid,PHENO1\n", "F,{0},{1}"),
        ("", "{0} {0} {1}"),
        ("", "0\t{0}\t{1}"),
        ("", "FAM1 {0} {1}"),
        ("", "{0} {0} 0 0 0 {1}"),
        ("", "FAM1 {0} P1 P2 2 {1}"),
    ],
)
@pytest.mark.parametrize("first", range(2))
def test_plink_layouts(read, header, row, first):
    cells = {"A": "-8.5", "B": "-9", "C": "-9.5", "D": "-9.0"}
    values = read(
        header + "".join(row.format(name, cells[name]) + "\n" for name in np.roll(list(cells), first))
    )
    assert list(values.columns) == ["PHENO1"] and len(values) == 4
    assert values["PHENO1"].dropna().to_dict() == {"A": -8.5, "C": -9.5}


def test_members_that_are_numbered_within_families_keep_their_family(read):
    assert list(read("FID IID y\nF1 1 3\nF1 2 4\nF2 1 5\n").index) == ["F1_1", "F1_2", "F2_1"]


@pytest.mark.parametrize(
    "text", ["A,1.5,2\nB,2.5,3\n", "Material,Family,2019\nA,F,1\nB,F,2\n", "A,F,1.5\nB,F,2\n"]
)
def test_other_tables_without_a_header_are_not_taken_for_plink(read, text):
    with pytest.raises(InputError, match="no header"):
        read(text)


@pytest.mark.parametrize(
    ("cells", "missing"),
    [
        ("31.1 29.6 -9 26.5", [-9]),
        ("1 5 3 -9", [-9]),
        ("5 60 -99 -99 200", [-99, -99]),
        ("-1.2 0.4 -99 2.2", [-99]),
        ("21 35 9999 28", [9999]),
        ("-7.5 3.1 -9 8.2", []),
        ("0 40 -9 12", []),
        ("640 999 1210 870", []),
    ],
)
def test_a_code_is_missing_only_where_it_cannot_be_a_value(read, cells, missing):
    written = np.array(cells.split(), float)
    values = read("clone,y\n" + "".join(f"C{row},{cell}\n" for row, cell in enumerate(cells.split())))
    assert list(written[values["y"].isna()]) == missing
    assert any("taken as missing" in note for note in values.attrs["notes"]) == bool(missing)


@pytest.mark.parametrize("header", [",Material,y", "S/N,clone,y", "No.,Material,y"])
@pytest.mark.parametrize("first", range(2))
def test_row_numbers_are_no_trait(read, header, first):
    values = read(header + "\n" + "".join(f"{row + first},C{row},{row}.5\n" for row in range(3)))
    assert values.to_dict() == {"y": {"C0": 0.5, "C1": 1.5, "C2": 2.5}}


@pytest.mark.parametrize(
    ("names", "clones"),
    [
        ("A|B|Mean|SD|CV (%)|LSD 5%", "A|B"),
        ("Média geral|A|B", "A|B"),
        ("A|B|Moyenne|C|D|Moyenne", "A|B|C|D"),
        ("A|Max|SD 12|B", "A|Max|SD 12|B"),
    ],
)
def test_statistics_are_no_clones(read, names, clones):
    rows = "".join(f"{name},{row}.5\n" for row, name in enumerate(names.split("|")))
    assert list(read("clone,y\n" + rows).index) == clones.split("|")
