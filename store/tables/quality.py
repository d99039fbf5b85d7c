"""Tables of the quality area."""

from ceara.store.tables.declaration import Table

TABLES: tuple[Table, ...] = ()
