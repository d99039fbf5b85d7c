"""Tables of the population area."""

from ceara.store.tables.declaration import Table

TABLES: tuple[Table, ...] = ()
