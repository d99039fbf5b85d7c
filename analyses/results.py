"""What an analysis returns: named tables and notes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from ceara.conf.problems import describe
from ceara.execution.executor import Executor
from ceara.execution.frames import Frame, collect_arrow
from ceara.genome.errors import InputError
from ceara.genome.notes import Notes
from ceara.store.panel import Panel
from ceara.store.row_filters import Where, matching
from ceara.store.site_table import SiteTable, shared_parts
from ceara.store.tables import declared

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

TablePiece: TypeAlias = "pd.DataFrame | pa.Table | Frame"
TableData: TypeAlias = "TablePiece | Sequence[TablePiece]"
S = TypeVar("S", bound=BaseModel)


class Skip(InputError):
    """An analysis lacks its inputs. A stage records the reason and the ``notes``, and the run goes on."""

    def __init__(self, reason: str, notes: Notes | None = None) -> None:
        super().__init__(reason)
        self.notes = notes.notes if notes else []


class TableStore:
    """Holds tables that may be too large for the driver, so that an analysis can read them back.

    This one holds them in memory. A stage gives one that writes them to its lake from the tasks.
    """

    def __init__(self) -> None:
        self._tables: dict[str, pa.Table] = {}

    def write(self, name: str, data: TableData) -> None:
        self._tables[name] = as_arrow(name, data)

    def batches(
        self, name: str, columns: Sequence[str] | None = None, where: Where | None = None
    ) -> Iterator[pa.RecordBatch]:
        rows = matching(self._tables[name], where)
        return iter(rows.select(list(columns or rows.column_names)).to_batches())

    def row_count(self, name: str) -> int:
        return len(self._tables[name])

    def site_table(self, executor: Executor, name: str, columns: Sequence[str] | None = None) -> SiteTable:
        """A table of variants in genomic order, for tasks to read beside their blocks."""
        schema = declared(name).schema_of(columns)
        return SiteTable.of_parts(
            executor, schema, shared_parts(executor, schema, self.batches(name, columns))
        )


class Results(Notes):
    """The tables of an analysis, with the names and columns that a study's lake gives them, and its ``notes``.

    ``results["blups"]`` is a table as pandas, and ``to_frame()`` is the main one.
    """

    def __init__(
        self, main: str | None = None, store: TableStore | None = None, genotypes: Panel | None = None
    ) -> None:
        super().__init__()
        self.genotypes = genotypes  # Their temporary folder must last until the pending frames are computed.
        self.main = main
        self.store = store or TableStore()
        self.pending: dict[str, TableData] = {}  # Those outside the store. A frame is not yet computed.
        self.tables: list[str] = []

    def add(self, name: str, data: TableData) -> None:
        """Add a declared table: a pandas or Arrow table, a frame that tasks will make, or a list of such."""
        self.pending[name] = data
        self.tables = [*dict.fromkeys([*self.tables, name])]

    def add_rows(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Add a declared table from a dict for each row. A column that a row lacks is null."""
        self.add(name, pd.DataFrame(rows, columns=declared(name).names))

    def add_frames(self, name: str, frames: Sequence[pd.DataFrame]) -> None:
        """Add a declared table from frames, one below another. Other columns are dropped, and absent ones null."""
        self.add(name, as_arrow(name, [frame.reindex(columns=declared(name).names) for frame in frames]))

    def add_large(self, name: str, data: TableData) -> None:
        """Add a table by writing it to ``store`` now, from which it can be read back in parts."""
        self.store.write(name, data)
        self.tables = [*dict.fromkeys([*self.tables, name])]

    def include(self, other: Results) -> None:
        """Add the tables and notes of another analysis, which has the same store if it uses one."""
        self.pending.update(other.pending)
        self.tables = [*dict.fromkeys([*self.tables, *other.tables])]
        self.notes += other.notes

    def __contains__(self, name: str) -> bool:
        return name in self.tables

    def arrow(self, name: str, columns: Sequence[str] | None = None, where: Where | None = None) -> pa.Table:
        """Return a table as Arrow. ``where`` keeps the rows with given values, such as ``{"trait": "DM"}``."""
        if name not in self:
            raise InputError(f"These results have no table {name}. They have: {', '.join(self.tables)}.")
        if name not in self.pending:
            return pa.Table.from_batches(
                self.store.batches(name, columns, where), declared(name).schema_of(columns)
            )
        rows = self.pending[name] = as_arrow(name, self.pending[name])
        return matching(rows, where).select(list(columns or rows.column_names))

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.arrow(name).to_pandas()

    def to_frame(self) -> pd.DataFrame:
        """Return the main table as pandas."""
        return self[self.main or self.tables[0]]

    def __repr__(self) -> str:
        return f"<Results: the tables {', '.join(self.tables)}; {len(self.notes)} note(s)>"


def as_arrow(name: str, data: TableData) -> pa.Table:
    """Return the rows with the declared table's columns and types. A frame's tasks are run."""
    table = declared(name)
    pieces: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    conformed = (
        table.conform(piece if isinstance(piece, pd.DataFrame | pa.Table) else collect_arrow(piece))
        for piece in pieces
    )
    return pa.concat_tables([table.schema.empty_table(), *conformed])


def settings_of(section: type[S], given: S | Mapping[str, Any] | None) -> S:
    """Return a section of the study file from its keys, with defaults for the rest."""
    if isinstance(given, section):
        return given
    if not isinstance(given, Mapping | None):
        raise InputError(f"Give the settings as a dict, with keys of: {', '.join(section.model_fields)}.")
    try:
        return section.model_validate(given or {})
    except ValidationError as error:
        raise InputError(describe(error, dict(given or {}), {}, "The settings", section)) from None


def panel_of(genotypes: Panel, spark: SparkSession | None) -> Panel:
    """Return a public function's genotypes, with their tasks on ``spark`` if it is given."""
    if not isinstance(genotypes, Panel):
        raise InputError(
            f"The genotypes are a {type(genotypes).__name__}. Make them with ceara.read_genotypes or "
            "ceara.Genotypes.from_frame."
        )
    return genotypes.on(spark)
