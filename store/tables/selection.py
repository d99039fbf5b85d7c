"""Tables of the selection area."""

from ceara.store.tables.declaration import Table

TABLES: tuple[Table, ...] = ()
