"""Tables of the association area."""

from ceara.store.tables.declaration import Table

TABLES: tuple[Table, ...] = ()
