"""Tables of the ancestry area."""

from ceara.store.tables.declaration import Table

TABLES: tuple[Table, ...] = ()
