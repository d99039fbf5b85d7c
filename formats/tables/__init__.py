"""One reader for every table that a user supplies: CSV, TSV, xlsx and TASSEL's trait files."""

from ceara.formats.tables.cells import column_key
from ceara.formats.tables.reader import read_table
from ceara.formats.tables.summaries import is_summary_label
from ceara.formats.tables.table import TextTable
from ceara.formats.tables.text import decode_text

__all__ = ["TextTable", "column_key", "decode_text", "is_summary_label", "read_table"]
