"""The effect of every variant of a panel on the genes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import groupby

import pandas as pd
import pyarrow as pa

from ceara.execution.frames import Frame, Rows
from ceara.formats.fasta import Fasta
from ceara.formats.gff import GeneModels
from ceara.genome.block import Block
from ceara.genome.chromosomes import chromosome_key
from ceara.models.annotation.effects import ChromosomeEffects
from ceara.store.panel import Panel
from ceara.store.tables import declared

COUNTED = ("type", "effect", "assembly_allele")


def variant_effects(panel: Panel, models: GeneModels, fasta: Fasta | None) -> Frame:
    """The rows of ``variant_effects``. No genotype is read, and a task loads only its chromosomes' genes."""
    share = panel.executor.share
    keys = {chrom: chromosome_key(chrom) for chrom in panel.chromosomes}
    transcripts = {
        chrom: share(models.transcripts[key]) for chrom, key in keys.items() if key in models.transcripts
    }
    shared = share((transcripts, fasta))

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        genes, genome = shared.load()
        for chrom, run in groupby(blocks, lambda block: block.chrom):
            bases = partial(genome.fetch, chrom) if genome is not None and chrom in genome else None
            effects = ChromosomeEffects(genes[chrom].load() if chrom in genes else [], bases)
            for block in run:
                classes = effects.classify(block.pos, block.sites["ref"], block.sites["alt"])
                yield {"marker": block.marker, **block.site_columns(), **classes}

    return panel.scan(kernel, declared("variant_effects"), read=("marker",))


def count_effects(batches: Iterator[pa.RecordBatch]) -> pd.DataFrame:
    """Count rows of ``variant_effects``, as ``variants``, by their ``COUNTED`` columns. Each batch has its own rows."""
    counts = [pa.table(batch).group_by(COUNTED).aggregate([([], "count_all")]) for batch in batches]
    rows = pd.DataFrame(
        [row for table in counts for row in table.to_pylist()], columns=[*COUNTED, "count_all"]
    )
    return rows.rename(columns={"count_all": "variants"})
