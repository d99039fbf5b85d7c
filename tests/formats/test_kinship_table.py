import pytest

from ceara.formats.kinship_table import read_kinship
from ceara.genome.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        '"sample","a b","c"\n"a b",1.5,0.25\n"c",0.25,1\n',
        "##Centered_IBS.SumPk=1\n2\t\t\r\na b\t1.5\t0.25\t\r\nc\t0.25\t1\t\r\n",
        "\tc\ta b\na b\t0.25\t1.5\nc\t1\t0.25\n",
        '"a b" 1.5  0.25\nc 0.25 1\n',
        ";a.b;c\na b;1,5;0,25\nc;0,25;1\n",
    ],
)
def test_the_usual_layouts(tmp_path, text):
    (tmp_path / "k").write_text(text)
    assert read_kinship(str(tmp_path / "k")).to_dict() == {
        "a b": {"a b": 1.5, "c": 0.25},
        "c": {"a b": 0.25, "c": 1},
    }


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "holds no kinship"),
        ("a,1\nb,0,1\n", "line 1: 1 values follow the name"),
        ("a,1,NA\nb,0,1\n", "line 1: a kinship of 'a' is not a number"),
        ("a,1,0\na,0,1\n", "several rows for a"),
        ("a,1,0.5\nb,0,1\n", "'a' with 'b' differs"),
    ],
)
def test_bad_files_are_refused(tmp_path, text, message):
    (tmp_path / "k").write_text(text)
    with pytest.raises(InputError, match=message):
        read_kinship(str(tmp_path / "k"))
