"""Tables of the report stage."""

from ceara.store.tables.declaration import Column, StageTables, string

_report = StageTables("report")

TABLES = (
    _report.table(
        "report_sections",
        "The sections of the report, in order.",
        string("area", "The part of the analysis that it shows."),
        string("title", "Its heading."),
        string("findings", "Its sentences on the opening page."),
        Column("figures", "array<string>", "Its figures' file names, without `.png` or `.pdf`."),
        Column("tables", "array<string>", "The names that its tables download under, without `.csv`."),
        string("error", "Why all or part of it could not be made; null if it is whole."),
    ),
)
