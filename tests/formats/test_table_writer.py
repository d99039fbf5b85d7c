import csv
import io
import random
import re
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ceara.formats import table_writer
from ceara.formats.output import whole_file
from ceara.formats.table_writer import write_table
from ceara.genome.errors import InputError

NAMES = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "007", 'a,"b"\nc', "#N/A", "é", None]
TABLE = pa.table(
    {
        "=clone": NAMES,
        "effect": [-1.5, float("nan"), 1e-300, *range(8)],
        "share": pa.array([0.1] * 11, pa.float32()),
        "pos": [2**33, -4, None, *range(8)],
    }
)


def written(table, format):
    file = io.BytesIO()
    write_table(file, table.schema, table.to_batches(max_chunksize=4), format)
    return io.BytesIO(file.getvalue())


def rows_of(table, format):
    text = io.TextIOWrapper(written(table, format), "utf-8", newline="")
    return list(csv.reader(text, delimiter="," if format == "csv" else "\t"))


@pytest.mark.parametrize("format", ["csv", "tsv"])
def test_text_is_guarded_and_numbers_are_not(format):
    rows = rows_of(TABLE, format)
    assert [row[0] for row in rows] == ["'=clone", *("'" + name for name in NAMES[:6]), *NAMES[6:10], ""]
    assert [row[1:] for row in rows[1:4]] == [
        ["-1.5", "0.1", "8589934592"],
        ["", "0.1", "-4"],
        ["1e-300", "0.1", ""],
    ]


def as_spreadsheet_text(text):
    runs = text[0] in "\t\r" or text.lstrip(" \t\r\n").startswith(tuple("=+-@＝"))
    return "'" + text if runs and not re.fullmatch(r"[+-]?[0-9]*\.?[0-9]*", text) else text


def test_any_text_comes_back_as_the_guard_left_it():
    rng = random.Random(1)
    texts = ["".join(rng.choices("=+-@ \t\r\n\",;'1.a＝", k=rng.randint(1, 4))) for _ in range(3000)]
    rows = rows_of(pa.table({"text": texts}), "csv")
    assert [row[0] for row in rows[1:]] == [as_spreadsheet_text(text) for text in texts]


def test_a_workbook_has_no_formula_and_keeps_its_types():
    assert b"<f>" not in zipfile.ZipFile(written(TABLE, "xlsx")).read("xl/worksheets/sheet1.xml")
    rows = list(openpyxl.load_workbook(written(TABLE, "xlsx")).active.iter_rows())
    assert [row[0].value for row in rows] == ["=clone", *NAMES]
    assert {row[0].data_type for row in rows[:-1]} == {"s"}
    assert [cell.value for cell in rows[1][1:]] == [-1.5, 0.1, 2**33]


def test_a_table_too_long_for_a_sheet_is_refused(monkeypatch):
    monkeypatch.setattr(table_writer, "SHEET_ROWS", 11)
    with pytest.raises(InputError, match="CSV or Parquet"):
        written(TABLE, "xlsx")


def test_parquet_is_unchanged():
    assert pq.read_table(written(TABLE, "parquet")).drop(["effect"]).equals(TABLE.drop(["effect"]))


def test_lists_bytes_and_lone_empty_cells():
    assert rows_of(pa.table({"a": [[1, 2]], "b": [b"\x00\xff"]}), "csv")[1] == ["[1, 2]", "00ff"]
    assert rows_of(pa.table({"a": [None, "x"]}), "csv") == [["a"], [""], ["x"]]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(RuntimeError), whole_file(path) as file:
        file.write(b"new")
        raise RuntimeError
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("out.csv", "old")]
