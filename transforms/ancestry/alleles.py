"""Dosages of listed alleles, whether they are the panel's REF or its ALT."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ceara.execution.frames import Rows
from ceara.genome.block import Block
from ceara.genome.records import NO_ALT
from ceara.genome.regions import Region
from ceara.store.panel import Panel

HOMOZYGOUS_ABOVE = 1.5


def by_chromosome(panel: Panel, listed: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The rows of ``listed`` in order of position, under the panel's names for its chromosomes."""
    spelled = listed["chrom"].map({name: panel.spelling(name) for name in listed["chrom"].unique()})
    groups = listed.assign(chrom=spelled).sort_values("pos", kind="stable").groupby("chrom")
    return {str(chrom): rows.reset_index(drop=True) for chrom, rows in groups}


def listed_dosages(block: Block, listed: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The rows of ``listed`` (pos, allele; one chromosome, in order) that the block has, and their dosages.

    A REF allele's dosage is 2 minus that of every ALT at its site. A missing call is NaN. Where a SNP
    and an indel share a position and a letter, the SNP is meant. An invariant base has no copies of another.
    """
    first, last = np.searchsorted(listed["pos"], [block.pos[0], block.pos[-1] + 1])
    near = listed.iloc[first:last][["pos", "allele"]].assign(row=np.arange(first, last))
    block = block.take(np.isin(block.pos, near["pos"]))
    sites = pd.DataFrame({"pos": block.pos, "ref": block.ref, "alt": block.alt, "variant": range(len(block))})
    pairs = near.merge(sites, on="pos")
    invariant = (pairs["alt"] == NO_ALT) & pairs["ref"].isin(list("ACGT"))
    named = (pairs["alt"] != NO_ALT) & ((pairs["allele"] == pairs["ref"]) | (pairs["allele"] == pairs["alt"]))
    pairs = pairs.assign(invariant=invariant)[named | invariant]
    if pairs.empty:
        return np.empty(0, np.int64), np.empty((0, block.sample_count), np.float32)
    indel = pairs["ref"].str.len() != pairs["alt"].str.len()
    pairs = pairs.assign(indel=indel).sort_values(["row", "invariant", "indel"], kind="stable")
    pairs = pairs.drop_duplicates("row")
    alts = block.dosages()
    refs = 2 - alts
    for rows in block.site_groups():
        refs[rows] = np.maximum(2 - alts[rows].sum(axis=0), 0)
    variant, is_alt = pairs["variant"].to_numpy(), (pairs["allele"] != pairs["ref"]).to_numpy()
    return pairs["row"].to_numpy(), np.where(is_alt[:, None], alts[variant], refs[variant])


def allele_totals(panel: Panel, listed: pd.DataFrame, spans: pd.DataFrame) -> dict[str, np.ndarray]:
    """Sum the listed alleles in each row of ``spans`` (chrom as in the panel, start, end), indexed from 0.

    ``found`` counts the alleles of ``listed`` (chrom, pos, allele) that the panel has there. For each sample,
    ``sites`` counts those called, ``total`` sums their dosages, and ``homozygous`` counts those above 1.5.
    """
    groups = by_chromosome(panel, listed[["chrom", "pos", "allele"]])
    shared = panel.executor.share((groups, spans))

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        wanted, intervals = shared.load()
        for block in blocks:
            rows, dosages = listed_dosages(block, wanted[block.chrom])
            pos = wanted[block.chrom]["pos"].to_numpy()[rows]
            here = intervals[intervals["chrom"] == block.chrom]
            low, high = np.searchsorted(pos, here["start"]), np.searchsorted(pos, here["end"], side="right")
            if parts := [dosages[a:b] for a, b in zip(low, high, strict=True) if b > a]:
                yield {
                    "span": here.index[high > low],
                    "found": (high - low)[high > low],
                    "sites": np.stack([(part >= 0).sum(axis=0) for part in parts]),
                    "total": np.stack([np.nansum(part, axis=0, dtype=np.float64) for part in parts]),
                    "homozygous": np.stack([(part > HOMOZYGOUS_ABOVE).sum(axis=0) for part in parts]),
                }

    ends = (Region(chrom, int(rows["pos"].min()), int(rows["pos"].max())) for chrom, rows in groups.items())
    schema = "span long, found long, sites array<long>, total array<double>, homozygous array<long>"
    pieces = panel.within(*ends).with_invariant_sites().scan(kernel, schema, read=("dosages",))
    sums = panel.executor.add_up(pieces, ["span"]).to_pandas()
    span = sums["span"].to_numpy(np.int64)
    totals: dict[str, np.ndarray] = {"found": np.bincount(span, sums["found"].to_numpy(np.int64), len(spans))}
    for name in ("sites", "total", "homozygous"):
        totals[name] = np.zeros((len(spans), len(panel.samples)))
        totals[name][span] = np.reshape(sums[name].tolist(), (len(span), len(panel.samples)))
    return totals
