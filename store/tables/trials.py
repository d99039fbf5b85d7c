"""Tables of the trials area."""

from ceara.store.tables.declaration import Table

TABLES: tuple[Table, ...] = ()
