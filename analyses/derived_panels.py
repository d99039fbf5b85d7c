"""Storing a panel that a stage has computed from another, such as an imputed one."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import pandas as pd

from ceara.genome.block import Block
from ceara.genome.chromosomes import sort_chromosomes
from ceara.genome.errors import InputError
from ceara.jobs.runtime.context import Context
from ceara.store.lake import RowSink
from ceara.store.layout import Batch, Layout
from ceara.store.ledger import Written
from ceara.store.ordering import RowSummary, stored_rows
from ceara.store.panel import Panel
from ceara.store.tables.genotypes import IMPUTED_GENOTYPES

T = TypeVar("T")


def write_panel(
    context: Context,
    name: str,
    origin: Panel,
    items: Sequence[T],
    produce: Callable[[T, Counter[str]], Iterable[Block]],
) -> list[Counter[str]]:
    """Store the blocks that a task yields for each item as the new target panel, with ``origin``'s samples.

    A task gets its input through ``Panel.reader``, and a counter for what it has to report. Returns the counters.
    """
    source = uuid.uuid4().hex[:16]

    def task(numbered: tuple[int, T], sink: RowSink) -> tuple[RowSummary, Counter[str]]:
        summary, counts = RowSummary(), Counter[str]()
        records = (block.records() for block in produce(numbered[1], counts))
        sink(source, stored_rows(records, source, numbered[0] << 32, summary, f"The panel {name}"))
        return summary, counts

    done, pieces = context.lake.stage_genotypes(IMPUTED_GENOTYPES, list(enumerate(items)), task)
    total = RowSummary()
    for summary, _ in done:
        total.add(summary)
    if not total.rows.total():
        raise InputError(f"No variant of {origin.name} is left for the panel {name}. Loosen the filters.")
    version = context.lake.commit_genotypes(IMPUTED_GENOTYPES, pieces, {source: (name, 1)}, context.run, None)
    context.adopt(IMPUTED_GENOTYPES.name, Written(version, source, sum(total.rows.values())))
    samples = pd.DataFrame(
        {"sample": origin.samples, "name_in_file": origin.samples, "position": range(len(origin.samples))}
    )
    context.write("imputed_samples", samples.assign(panel=name, batch=1, used=True))
    lengths = {
        c: max(total.last[c], origin.layout.chromosomes.get(c, 0)) for c in sort_chromosomes(total.last)
    }
    batch = Batch(1, (source,), len(origin.samples), source, content=source, variants=total.rows.total())
    layout = Layout(
        name,
        IMPUTED_GENOTYPES.name,
        version,
        "imputed_samples",
        (batch,),
        lengths,
        origin.has_alleles,
        source,
        origin.name,
    )
    context.add_panel(layout, target=True)
    return [counts for _, counts in done]
