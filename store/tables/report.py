"""Tables of the report stage."""

from ceara.store.tables.declaration import Column, Table

TABLES: tuple[Table, ...] = (
    Table(
        "report_sections",
        "report",
        "The sections of the report, in order.",
        columns=(
            Column("area", "string", "The part of the analysis that it shows."),
            Column("title", "string", "Its heading."),
            Column("findings", "string", "Its sentences on the opening page."),
            Column("figures", "array<string>", "Its figures' file names, without `.png` or `.pdf`."),
            Column("tables", "array<string>", "The names that its tables download under, without `.csv`."),
            Column("error", "string", "Why all or part of it could not be made; null if it is whole."),
        ),
    ),
)
