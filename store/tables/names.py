"""Tables of the names area."""

from ceara.store.tables.declaration import Table

TABLES: tuple[Table, ...] = ()
