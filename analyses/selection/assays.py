"""The assay shortlist."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ceara.analyses.results import Skip
from ceara.analyses.selection.inputs import PartResults, SelectionInputs
from ceara.analyses.selection.targets import Targets, overlapping
from ceara.conf.sections.selection import AssaySettings
from ceara.execution.frames import collect
from ceara.formats.fasta import Fasta
from ceara.genome.errors import some_of
from ceara.genome.notes import Notes
from ceara.genome.regions import Region
from ceara.models.selection.assays import kasp_sequence, worst_family
from ceara.store.tables import declared
from ceara.transforms.selection import TRACKING_ORDER, best_trackers, varying_sites

_PRIMER = 25  # Bases beside the SNP that an allele-specific primer covers.
_CANDIDATES_A_PLACE = 4  # So that a SNP with clean flanks can take a place on the list.
_WEAK_R2 = 0.8


def shortlist_assays(
    inputs: SelectionInputs, settings: AssaySettings, targets: Targets, rankings: pd.DataFrame | None
) -> PartResults:
    """Return `assays`: the SNPs that best track each target. ``rankings`` tell whether a donor region is good."""
    panel, table = inputs.genotypes, targets.table
    if table.empty or panel is None:
        raise Skip("No assays are listed: they need a donor region, or a locus from association.")
    searched = [_search_region(target, settings.window) for target in table.itertuples()]
    count = settings.markers * _CANDIDATES_A_PLACE
    snps = collect(best_trackers(panel, searched, targets.copies.to_numpy().T, count, settings.min_call_rate))
    if snps.empty:
        raise Skip("No assays are listed: no SNP with enough calls varies with any locus or donor region.")
    snps = snps.sort_values(TRACKING_ORDER, kind="stable").groupby("number").head(count)
    flanks = [
        Region(row.chrom, max(row.pos - settings.flank, 1), row.pos + settings.flank)
        for row in snps.itertuples()
    ]
    nearby = collect(varying_sites(panel.within(*flanks)))
    snps["neighbours"] = [len(_neighbours(nearby, row, _PRIMER)) for row in snps.itertuples()]
    leads = table.iloc[snps["number"]]
    snps["target"] = leads["target"].to_numpy()
    site = ["pos", "ref", "alt"]
    snps["is_lead"] = (snps[site].to_numpy() == leads[site].to_numpy()).all(axis=1)
    # Within a hundredth of r2, a SNP that primers can reach is the better assay.
    snps["tier"], snps["crowded"] = snps["shortfall"].round(2), snps["neighbours"] > 0
    snps = snps.sort_values(["number", "tier", "crowded", *TRACKING_ORDER[1:]], kind="stable")
    snps = snps.groupby("number").head(settings.markers).reset_index(drop=True)
    snps["rank"] = snps.groupby("number").cumcount() + 1

    families = _families(inputs.tables.get("pedigree"), targets.copies.index)
    details = pd.DataFrame([_details(row, targets, families, rankings) for row in snps.itertuples()])
    fasta = Fasta.open(inputs.genome) if inputs.genome else None
    by_position = snps.sort_values(["chrom", "pos"])  # A gzip file is read a chromosome at a time.
    flanked = [_sequence(fasta, row, nearby, settings.flank) for row in by_position.itertuples()]
    snps = snps.join(details).join(pd.DataFrame(flanked, by_position.index, ["sequence", "sequence_problem"]))
    results = PartResults()
    results.add("assays", snps[declared("assays").names])
    return results.with_caveats(_caveats(results, snps, targets, has_fasta=fasta is not None))


def _search_region(target: Any, window: int) -> Region:
    if target.kind == "region":
        return Region(target.chrom, target.start, target.end)
    start, end = min(target.start, target.pos - window), max(target.end, target.pos + window)
    return Region(target.chrom, int(max(start, 1)), int(end))


def _neighbours(nearby: pd.DataFrame, snp: Any, reach: int) -> pd.DataFrame:
    near = overlapping(nearby, snp.chrom, snp.pos - reach, snp.pos + reach)
    return near[(near["start"] != snp.pos) | (near["ref"] != snp.ref) | (near["alt"] != snp.alt)]


def _families(pedigree: pd.DataFrame | None, clones: pd.Index) -> pd.Categorical:
    """Each clone's recorded full-sib family; reciprocal crosses are one."""
    names = {}
    if pedigree is not None:
        names = {clone: " × ".join(sorted(parents)) for clone, *parents in pedigree.dropna().to_numpy()}
    return pd.Categorical([names.get(clone) for clone in clones])


def _details(
    snp: Any, targets: Targets, families: pd.Categorical, rankings: pd.DataFrame | None
) -> dict[str, Any]:
    copies = targets.copies[snp.target]
    counts = np.where((snp.calls < 0) | snp.tracks_alt, snp.calls, 2 - snp.calls)
    family, rate = worst_family(counts, copies.to_numpy(), np.asarray(families.codes))
    tracking, other = (snp.alt or "ALT", snp.ref or "REF")[:: 1 if snp.tracks_alt else -1]
    favourable = tracking
    if targets.table["kind"].iloc[snp.number] == "region":
        favourable = None
        if rankings is not None:
            status = rankings["clone"].map(copies)
            advantage = rankings["index"][status > 0].mean() - rankings["index"][status == 0].mean()
            favourable = None if pd.isna(advantage) else tracking if advantage > 0 else other
    return {
        "tracking_allele": tracking,
        "favourable_allele": favourable,
        "worst_family": families.categories[family] if rate > 0 else None,
        "worst_family_error_rate": rate,
    }


def _sequence(
    fasta: Fasta | None, snp: Any, nearby: pd.DataFrame, flank: int
) -> tuple[str | None, str | None]:
    """The sequence to order, or why there is none."""
    if fasta is None:
        return None, None
    if not snp.ref:
        return None, "the genotypes have no allele letters"
    if snp.chrom not in fasta or snp.pos > fasta.length(snp.chrom):
        return None, "the position is not in the FASTA"
    start = max(snp.pos - flank, 1)
    letters = fasta.fetch(snp.chrom, start, snp.pos + flank)
    base = letters[snp.pos - start]
    if base not in (snp.ref, snp.alt):  # Either will do: some files' REF is the major allele.
        return None, f"the FASTA has {base} here, which is neither allele"
    others = _neighbours(nearby, snp, flank)
    marks = zip(others["start"] - start, others["ref"], others["alt"], strict=True)
    return kasp_sequence(letters, snp.pos - start, (snp.ref, snp.alt), marks), None


def _caveats(notes: Notes, snps: pd.DataFrame, targets: Targets, *, has_fasta: bool) -> list[str]:
    caveats = []
    best = snps.groupby("target")["r2"].max().reindex(targets.table["target"])
    if best.isna().any():
        caveats.append(f"No SNP tracks {some_of(best.index[best.isna()])}.")
    if (best < _WEAK_R2).any():
        caveats.append(
            f"Even the best SNP tracks {some_of(best.index[best < _WEAK_R2])} weakly (r2 under {_WEAK_R2})."
        )
    if targets.loci.empty:
        caveats.append("Only donor regions have assays, since association gave no locus.")
    if not has_fasta:
        caveats.append("There are no flanking sequences: name the assembly's FASTA in annotation.genome.")
    elif failed := int(snps["sequence_problem"].notna().sum()):
        notes.warn("Some assays do not fit annotation.genome, and have no sequence.", failed)
        caveats.append(
            f"{failed} SNP(s) do not fit the FASTA. If it is another assembly than the genotypes', the other "
            "sequences are wrong too: check before ordering."
        )
    return caveats
