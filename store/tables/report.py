"""Tables of the report area."""

from ceara.store.tables.declaration import Table

TABLES: tuple[Table, ...] = ()
