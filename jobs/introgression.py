"""The introgression stage: donor dosage in windows and regions. Clones already done are not read again."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa

from ceara.analyses.results import Skip
from ceara.execution.frames import collect, collect_arrow
from ceara.genome.errors import some_of
from ceara.genome.notes import announce
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit
from ceara.store.digests import digest_of
from ceara.store.panel import Panel
from ceara.transforms.introgression import HOMOZYGOUS_FROM, marker_sums, region_sums, window_dosages

_FEW_CALLED = 0.7
_SUMS = ("called", "dosage", "homozygous")


def run(context: Context) -> None:
    if not context.has("diagnostic_markers"):
        raise Skip("The study has no diagnostic markers: see markers.file and markers.discover_in.")
    markers, panel, settings = (
        context.read("diagnostic_markers"),
        context.clone_panel(),
        context.settings.introgression,
    )
    oriented = markers["donor_is_alt"].notna()
    if not oriented.any():
        raise Skip("The target panel has no allele letters, so the donor allele cannot be told.")
    if unknown := int((~oriented).sum()):
        context.note(
            f"{unknown:,} diagnostic markers are left out: their donor allele cannot be told.", unknown
        )
        markers = markers[oriented].reset_index(drop=True)
    clones = context.read("clones").set_index("clone").loc[panel.samples]
    populations = clones["population"].fillna("all")
    done = _done_before(context, panel, clones)
    new = panel.with_samples(populations.index[~done])
    if not new.samples:
        context.keep("window_dosages", "introgression", "population_introgression", "marker_frequencies")
    else:
        if done.any():
            announce(f"Introgression is computed for the {len(new.samples):,} new clones only.")
        store = context.append if done.any() else context.write
        store("window_dosages", window_dosages(new, markers, settings.window, settings.window_markers))
        _write_proportions(context, new, markers, populations, bool(done.any()))
        _write_frequencies(context, new, markers, populations, bool(done.any()))
    called = context.read("introgression", ["clone", "markers"], {"region": "genome"})
    if len(few := called.loc[called["markers"] < _FEW_CALLED * len(markers), "clone"]):
        context.warn(
            f"{len(few):,} clones are called at under {_FEW_CALLED:.0%} of the diagnostic markers: {some_of(few)}. "
            "If their batch leaves out the sites at which it does not vary, their donor proportion is too high. "
            "Export it with every site, or impute it.",
            len(few),
        )
    for name, region in context.settings.regions.items():
        if not any(
            region.contains(str(chrom), pos.to_numpy()).any()
            for chrom, pos in markers.groupby("chrom")["pos"]
        ):
            context.warn(
                f"The region {name} ({region}) has no diagnostic marker. Check its chromosome and positions."
            )


def _done_before(context: Context, panel: Panel, clones: pd.DataFrame) -> np.ndarray:
    """Which clones the last results cover: none, unless each of those clones and the markers are unchanged."""
    basis = context.digest_of("table:diagnostic_markers", "setting:introgression", "setting:regions")
    batches = {batch.number: digest_of(batch.content, batch.strand) for batch in panel.layout.batches}
    identities = clones[["sample", "population"]].assign(
        batch=[batches[n] for n in panel.sample_batches.tolist()]
    )
    hashes = pd.util.hash_pandas_object(identities).to_numpy()
    context.memo["clones"] = digest_of(basis, int(hashes.sum()))
    done = np.zeros(len(clones), bool)
    if context.previous.has("introgression"):
        done = clones.index.isin(
            context.previous.read("introgression", ["clone"], {"region": "genome"})["clone"]
        )
    return done & (context.previous_memo.get("clones") == digest_of(basis, int(hashes[done].sum())))


def _write_proportions(
    context: Context, new: Panel, markers: pd.DataFrame, populations: pd.Series, add: bool
) -> None:
    regions, floor = context.settings.regions, HOMOZYGOUS_FROM[context.settings.introgression.homozygous]
    pieces = collect(region_sums(new, markers, regions, floor))
    frames = [context.previous.read("introgression")] if add else []
    for region in ("genome", *regions):
        called, dosage, homozygous = (
            np.sum(pieces.loc[pieces["region"] == region, name].tolist(), axis=0) for name in _SUMS
        )
        known = np.where(called > 0, called, np.nan)
        columns = {
            "markers": called,
            "proportion": (dosage / (2 * known)).round(12),
            "homozygosity": homozygous / known,
        }
        own = {"clone": new.samples, "population": populations[new.samples].to_numpy(), "region": region}
        frames.append(pd.DataFrame({**own, **columns}))
    rows = pd.concat(frames, ignore_index=True)
    order = [
        populations.index.get_indexer(rows["clone"]),
        pd.Index(["genome", *regions]).get_indexer(rows["region"]),
    ]
    rows = rows.iloc[np.lexsort(order)]
    context.write("introgression", rows)
    means = rows.groupby(["population", "region"], sort=False, as_index=False).agg(
        clones=("proportion", "count"),
        proportion=("proportion", "mean"),
        homozygosity=("homozygosity", "mean"),
    )
    context.write("population_introgression", means)


def _write_frequencies(
    context: Context, new: Panel, markers: pd.DataFrame, populations: pd.Series, add: bool
) -> None:
    names = pd.Index(sorted(populations.unique()))
    groups, own = pd.factorize(populations[new.samples])
    pieces = collect_arrow(
        marker_sums(new, markers, groups, HOMOZYGOUS_FROM[context.settings.introgression.homozygous])
    )
    sums = np.zeros((len(_SUMS), len(names), len(markers)))
    if add:
        old = context.previous.read(
            "marker_frequencies", ["population", "clones", "frequency", "homozygosity"]
        )
        before = [
            old["clones"],
            (2 * old["clones"] * old["frequency"]).round(4),
            (old["clones"] * old["homozygosity"]).round(),
        ]
        rows = names.get_indexer(old["population"].iloc[:: len(markers)])
        sums[:, rows] = np.nan_to_num(before).reshape(len(_SUMS), len(rows), len(markers))
    places = np.ix_(names.get_indexer(own), pieces["marker"].to_numpy())
    for total, name in zip(sums, _SUMS, strict=True):
        total[places] += pieces[name].combine_chunks().flatten().to_numpy().reshape(-1, len(own)).T
    called, dosage, homozygous = sums.reshape(len(_SUMS), -1)
    known = np.where(called > 0, called, np.nan)
    sites = pa.Table.from_pandas(markers[["chrom", "pos", "ref", "alt"]]).take(
        np.tile(np.arange(len(markers)), len(names))
    )
    columns = {
        "population": pa.array(names, pa.string()).take(np.arange(len(names)).repeat(len(markers))),
        **{name: sites[name] for name in ("chrom", "pos", "ref", "alt")},
        "clones": called.astype(np.int32),
        "frequency": pa.array(dosage.round(4) / (2 * known), from_pandas=True),
        "homozygosity": pa.array(homozygous / known, from_pandas=True),
    }
    context.write("marker_frequencies", pa.table(columns))


if __name__ == "__main__":
    submit("introgression")
