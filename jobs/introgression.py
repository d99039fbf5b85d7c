"""The introgression stage: donor dosage in windows and regions. Clones already done are not read again."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.analyses.introgression import donor_dosages
from ceara.analyses.markers.diagnostic import already_placed
from ceara.analyses.results import Skip
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit
from ceara.store.digests import digest_of
from ceara.store.panel import Panel


def run(context: Context) -> None:
    if not context.has("diagnostic_markers"):
        raise Skip("The study has no diagnostic markers: see markers.file and markers.discover_in.")
    panel, earlier = context.clone_panel(), None
    clones = context.read("clones", ["clone", "sample", "population"]).set_index("clone").loc[panel.samples]
    if _done_before(context, panel, clones).any():
        sums = ["population", "clones", "frequency", "homozygosity"]
        earlier = {
            "introgression": context.previous.read("introgression"),
            "marker_frequencies": context.previous.read("marker_frequencies", sums),
        }
    results = donor_dosages(
        panel,
        already_placed(context.read("diagnostic_markers")),
        populations=clones["population"],
        regions=context.settings.regions,
        settings=context.settings.introgression,
        earlier=earlier,
    )
    if "window_dosages" not in results:  # No clone is new.
        context.keep("window_dosages", *results.pending)
        results.pending.clear()
    elif earlier:
        context.append("window_dosages", results.pending.pop("window_dosages"))
    context.save(results)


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


if __name__ == "__main__":
    submit("introgression")
