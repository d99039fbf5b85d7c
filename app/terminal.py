"""What the command line shows: progress, messages and tables. Users' text is never read as markup."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

if TYPE_CHECKING:
    from ceara.history import Changes
    from ceara.jobs.runtime.runner import Listener
    from ceara.status import Status
    from ceara.store.ledger import StageRecord

results = Console(markup=False, highlight=False, emoji=False)
messages = Console(stderr=True, markup=False, highlight=False, emoji=False)
_RUNS_SHOWN = 10
_CHANGES_SHOWN = 10


def say(text: str, style: str | None = None) -> None:
    """A message on standard error, unwrapped so that paths can be copied."""
    messages.print(text, style=style, soft_wrap=True)


def show(text: str) -> None:
    results.print(text, soft_wrap=True)


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            say(f"  Warning: {record.getMessage()}", "yellow")
        else:
            say(f"  {record.getMessage()}")


@contextmanager
def stage_progress() -> Iterator[Listener]:
    """A line for each stage that has run and, on a terminal, a bar of the running stage's Spark tasks."""
    from ceara.execution.session import task_progress

    columns = (SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn())
    progress = Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal)
    bar, ended = progress.add_task("checking the inputs", total=None), threading.Event()

    def listener(name: str, record: StageRecord | None) -> None:
        if record is None:
            progress.reset(bar, description=name)
        elif not record.skipped:
            say(f"{name:<14} {record.seconds:6.1f} s")

    def follow() -> None:
        while not ended.wait(0.5):
            with suppress(Exception):  # Spark may be starting or stopping; the bar just waits.
                done, total = task_progress() or (0, None)
                progress.tasks[0].total = total
                progress.update(bar, completed=done)

    with progress:
        if messages.is_terminal:
            threading.Thread(target=follow, daemon=True).start()
        try:
            yield listener
        finally:
            ended.set()


def show_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(title=title, title_justify="left", title_style="bold", box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    if table.row_count:
        results.print(table, "")


def _cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)


def show_status(status: Status) -> None:
    show(f"Lake: {status.lake}\n")
    stages = ((s.stage, s.state, s.run, s.seconds, s.reason) for s in status.stages)
    show_table("Stages", ("stage", "state", "run", "seconds", ""), stages)
    columns = ("panel", "batch", "state", "files", "samples", "variants", "lacks")
    show_table("Batches", columns, ([batch[name] for name in columns] for batch in status.batches))
    notes = ((n["stage"], n["level"], n["count"], n["text"]) for n in status.notes if n["level"] != "skipped")
    show_table("Notes", ("stage", "level", "count", ""), notes)
    runs = ((run.number, run.state, run.started, run.error) for run in status.runs[-_RUNS_SHOWN:])
    show_table("Runs", ("run", "state", "started", ""), runs)


def show_changes(changes: Changes) -> None:
    show(f"From run {changes.before} to run {changes.after}\n")
    show_table(
        "Settings", ("key", "before", "after"), ((key, *both) for key, both in changes.settings.items())
    )
    show_table("Input files", ("change", "file"), ((change, path) for path, change in changes.files.items()))
    for subject, rows in changes.rows.items():
        counts = ", ".join(f"{count:,} {change}" for change, count in rows["change"].value_counts().items())
        if not counts:
            show(f"{subject.capitalize()}: no change\n")
            continue
        if subject == "ranks":
            rows = rows.loc[
                (rows["rank_after"] - rows["rank_before"]).abs().sort_values(ascending=False).index
            ]
        more = "; --json lists them all" if len(rows) > _CHANGES_SHOWN else ""
        headers = [name.replace("_", " ") for name in rows.columns]
        show_table(
            f"{subject.capitalize()}: {counts}{more}",
            headers,
            rows.head(_CHANGES_SHOWN).astype(object).values,
        )
