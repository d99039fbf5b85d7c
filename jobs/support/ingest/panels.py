"""From a panel's stored files to what later stages see: its layout, and the tables that describe it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ceara.genome.chromosomes import chromosome_key
from ceara.genome.errors import InputError, some_of
from ceara.jobs.context import WAITS, Context
from ceara.jobs.support.ingest import batches as rules
from ceara.jobs.support.ingest.catalogue import Catalogue, StoredFile, distinct_names
from ceara.store.frames import collect
from ceara.store.layout import Batch, Layout, Piece
from ceara.store.panel import Panel
from ceara.store.snapshot import digest_of
from ceara.transforms.survey import survey

_FEW_SHARED = 0.02


@dataclass
class PanelState:
    """A panel with the rules applied. ``findings`` are the surveys so far, by what each compared."""

    catalogue: Catalogue
    used: list[Batch] = field(default_factory=list)
    states: dict[int, str] = field(default_factory=dict)
    lacks: dict[int, list[str]] = field(default_factory=dict)
    findings: dict[str, dict[str, int]] = field(default_factory=dict)

    @property
    def used_files(self) -> list[StoredFile]:
        return [file for batch in self.used for file in self.catalogue.batches[batch.number]]

    def layout(self, version: int) -> Layout:
        files, settings = self.used_files, self.catalogue.settings
        content = [(batch.number, batch.content) for batch in self.used]
        return Layout(
            self.catalogue.name,
            "genotypes",
            version,
            "panel_samples",
            tuple(self.used),
            rules.chromosome_lengths(files),
            files[0].has_alleles,
            digest_of(content, settings.withdrawn_samples),
        )


def apply_rules(context: Context, catalogue: Catalogue) -> PanelState:
    """Decide each batch's state, from what the ledger knows. Nothing is read."""
    for file in rules.drop_superseded(catalogue):
        context.note(f"{file.path} is gone, and a new file of the same samples replaces it.")
    rules.require_known_withdrawals(catalogue)
    state, batches = PanelState(catalogue), catalogue.batches
    state.states = {number: "withdrawn" for number in batches if rules.is_withdrawn(catalogue, number)}
    for file in catalogue.files:
        if not file.rows and file.batch not in state.states:
            if not any(other.rows for other in batches[file.batch]):
                raise InputError(
                    f"{file.path} holds no variant with an ALT allele. Export it again, or remove it."
                )
            context.warn(f"{file.path} holds no variant with an ALT allele.")
    for number in state.states:
        names = some_of((file.path for file in batches[number]), 20)
        context.note(
            f"{catalogue.name}, batch {number} is withdrawn, with every file of its samples: {names}."
        )
        if any(file.source in catalogue.readers for file in batches[number]):
            context.warn(
                f"{catalogue.name}, batch {number} is withdrawn, so its new files are left out too: {names}."
            )
    candidates = [number for number in batches if number not in state.states]
    if not candidates:
        raise InputError(
            f"genotypes.{catalogue.name}: every batch is withdrawn. Keep one, or remove the panel."
        )
    rules.require_one_assembly([file for number in candidates for file in batches[number]], "panel")
    rules.require_whole_batches(catalogue, candidates)
    earlier: list[StoredFile] = []
    for number in candidates:
        lacks = (
            rules.lacking_chromosomes(earlier, batches[number])
            if catalogue.settings.wait_for_chromosomes
            else []
        )
        state.states[number], state.lacks[number] = "waiting" if lacks else "used", lacks
        if not lacks:
            files, samples = batches[number], catalogue.samples[number]
            sources = tuple(file.source for file in files)
            content = digest_of(samples, [(file.fingerprint, file.depth_bounds) for file in files])
            variants = sum(rules.chromosome_rows(files).values())
            state.used.append(
                Batch(number, sources, len(samples), _sites_digest(files), content=content, variants=variants)
            )
            earlier += batches[number]
    if not any(batch.variants for batch in state.used):
        raise InputError(
            f"{earlier[0].path} holds no variant with an ALT allele. Export it again, or remove it."
        )
    return state


def _sites_digest(files: Sequence[StoredFile]) -> str:
    sums: Counter[str] = Counter()
    for file in files:
        for chrom, value in file.sites.items():
            sums[chromosome_key(chrom)] += value
    return digest_of(sorted(sums.items()))


def align_batches(context: Context, state: PanelState, version: int, known: Mapping[str, Any]) -> None:
    """Survey the batches that may repeat a variant or that bring a new set of them, and report what it finds."""
    layout = state.layout(version)
    pieces, files = context.lake.pieces(layout), state.catalogue.batches
    firsts = {batch.sites_digest: batch for batch in reversed(state.used)}
    distinct = [batch for batch in state.used if firsts[batch.sites_digest] is batch]
    strand_keys = {
        b.number: digest_of([o.sites_digest for o in distinct[: i + 1]]) for i, b in enumerate(distinct) if i
    }
    repeat_keys = {b.number: digest_of(b.sources) for b in state.used if _may_repeat(files[b.number], pieces)}
    state.findings = {
        key: known[key] for key in (*strand_keys.values(), *repeat_keys.values()) if key in known
    }
    if new := {
        n for keys in (strand_keys, repeat_keys) for n, key in keys.items() if key not in state.findings
    }:
        surveyed = tuple(batch for batch in state.used if batch in distinct or batch.number in new)
        sources = {source for batch in surveyed for source in batch.sources}
        nobody = np.zeros(0, np.int64)
        own = tuple(piece for piece in pieces if piece.source in sources)
        panel = Panel(context.lake, replace(layout, batches=surveyed), own, [], nobody, nobody)
        counts = collect(survey(panel, new & repeat_keys.keys())).groupby(["batch", "finding"])["count"].sum()
        for number in new:
            found = {finding: int(count) for (batch, finding), count in counts.items() if batch == number}
            state.findings.update(
                {keys[number]: found for keys in (strand_keys, repeat_keys) if number in keys}
            )
    for index, batch in enumerate(state.used):
        label = f"{state.catalogue.name}, batch {batch.number} ({files[batch.number][0].path})"
        if repeated := (found := state.findings.get(repeat_keys.get(batch.number, ""), {})).get("repeated"):
            conflicts = found.get("conflicting", 0)
            context.warn(
                f"{label}: repeated variants merged: {repeated:,}; conflicting calls made missing: {conflicts:,}.",
                repeated,
            )
        if count := found.get("both_strands"):
            context.warn(
                f"{label}: {count:,} SNPs are in it twice, once on each strand. Keep one of the files.", count
            )
        if (key := strand_keys.get(firsts[batch.sites_digest].number)) is not None:
            found = state.findings[key]
            strand = rules.strand_of(found, files[batch.number][0], state.used_files[0])
            state.used[index] = replace(batch, strand=strand)
            _report_alignment(
                context, label, found, strand, sum(rules.chromosome_rows(files[batch.number]).values())
            )


def _may_repeat(files: Sequence[StoredFile], pieces: Sequence[Piece]) -> bool:
    sources = {file.source for file in files}
    spans = sorted((chromosome_key(p.chrom), p.first, p.last) for p in pieces if p.source in sources)
    touching = any(
        one[0] == other[0] and one[2] >= other[1] for one, other in zip(spans, spans[1:], strict=False)
    )
    return touching or any(file.may_repeat for file in files)


def _report_alignment(context: Context, label: str, found: Mapping[str, int], strand: str, rows: int) -> None:
    if count := found.get("swapped"):
        context.note(f"{label}: {count:,} variants had REF and ALT swapped, and were aligned.", count)
    if count := found.get("flipped"):
        context.warn(f"{label}: {count:,} SNPs were on the other strand, and were aligned.", count)
    if strand != "same" and (count := found.get("ambiguous")):
        context.warn(
            f"{label}: its {count:,} A/T and C/G SNPs cannot show their strand, and are missing.", count
        )
    if count := found.get("incompatible"):
        context.warn(
            f"{label}: {count:,} SNPs have other alleles than the panel's, and got rows of their own.", count
        )
    if count := found.get("unnamed"):
        context.warn(f"{label}: {count:,} SNPs name too few alleles to be aligned, and are missing.", count)
    if rows >= 1000 and (shared := found.get("same", 0) + found.get("flipped", 0)) < _FEW_SHARED * rows:
        context.warn(
            f"{label} shares only {shared:,} SNPs with the panel. Check that it is on the same assembly."
        )


def sample_table(context: Context, state: PanelState) -> pd.DataFrame:
    catalogue, frames = state.catalogue, []
    seen: Counter[str] = Counter()
    for number in sorted(catalogue.batches, key=lambda number: (state.states[number] != "used", number)):
        names = catalogue.samples[number]
        frame = pd.DataFrame(
            {"sample": distinct_names(names, seen), "name_in_file": names, "position": range(len(names))}
        )
        used = ~frame["sample"].isin(catalogue.settings.withdrawn_samples) & (state.states[number] == "used")
        frames.append(frame.assign(panel=catalogue.name, batch=number, used=used))
    samples = pd.concat(frames, ignore_index=True)
    renamed = samples.loc[samples["used"] & (samples["sample"] != samples["name_in_file"]), "sample"]
    if len(renamed):
        context.warn(
            f"{catalogue.name}: repeated sample names were made distinct: {some_of(renamed)}.", len(renamed)
        )
    if withdrawn := catalogue.settings.withdrawn_samples:
        context.note(f"{catalogue.name}: withdrawn samples: {some_of(withdrawn)}.", len(withdrawn))
    if not samples["used"].any():
        raise InputError(
            f"genotypes.{catalogue.name}: every sample is withdrawn. Keep one, or remove the panel."
        )
    return samples


def batch_rows(context: Context, state: PanelState, target: bool) -> list[dict[str, Any]]:
    catalogue, strands, rows = state.catalogue, {batch.number: batch.strand for batch in state.used}, []
    for number, files in catalogue.batches.items():
        lacks = state.lacks.get(number, [])
        if lacks:
            context.warn(
                f"{catalogue.name}, batch {number} ({files[0].path}) {WAITS} {some_of(lacks, 20)}. "
                "Add their files, or set wait_for_chromosomes: false.",
                len(catalogue.samples[number]),
            )
        rows.append(
            {
                "panel": catalogue.name,
                "batch": number,
                "state": state.states[number],
                "files": len(files),
                "samples": len(catalogue.samples[number]),
                "variants": sum(rules.chromosome_rows(files).values()),
                "strand": strands.get(number),
                "lacks": ", ".join(lacks) or None,
                "target": target,
            }
        )
    return rows


def report_files(context: Context, catalogue: Catalogue) -> None:
    """What the readers counted, added up over the files that have the same thing to say."""
    for say, counted in ((context.note, "notes"), (context.warn, "warnings")):
        for text in dict.fromkeys(text for file in catalogue.files for text in getattr(file, counted)):
            files = [file for file in catalogue.files if text in getattr(file, counted)]
            count = sum(getattr(file, counted)[text] for file in files)
            say(f"{some_of((file.path for file in files), 2)}: {text}", count or None)
    if gone := [file.path for file in catalogue.files if file.source in catalogue.gone]:
        context.note(f"No longer on disk, and kept from the lake: {some_of(gone)}.", len(gone))
