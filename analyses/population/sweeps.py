"""Windows in which one set of clones has lost diversity that another keeps."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ceara.analyses.population.clone_sets import CloneSets
from ceara.analyses.population.diversity import sum_windows, window_spans
from ceara.analyses.results import Results
from ceara.conf.sections.population import SweepSettings
from ceara.models.population import diversity as model
from ceara.models.population.sweeps import diversity_loss, swept_regions


def add_sweeps(results: Results, clone_sets: CloneSets, contrasts: Mapping[str, SweepSettings]) -> None:
    """Add the tables ``sweep_windows`` and ``sweeps``."""
    scanned, regions = [], []
    for name, contrast in contrasts.items():
        key = f"population.sweeps.{name}"
        selected, reference = (
            clone_sets.find(getattr(contrast, role), f"{key}.{role}") for role in ("selected", "reference")
        )
        if selected is None or reference is None:
            continue
        if shared := len(np.intersect1d(selected, reference)):
            results.warn(f"{key}: {shared:,} clones are in both sets, which hides differences.", count=shared)
        sets, step = (
            [selected, reference, np.union1d(selected, reference)],
            contrast.step or contrast.window // 5,
        )
        if (
            summed := sum_windows(clone_sets.panel, sets, np.array([0, 1]), contrast.window, step, True)
        ) is None:
            continue
        windows = summed[0]
        rows = pd.DataFrame({"sweep": name, **window_spans(windows, contrast.window)})
        rows["markers"] = windows.of_set(2)["segregating"].round().astype(np.int64)
        for number, role in enumerate(("selected", "reference")):
            statistics = model.diversity_statistics(
                windows.of_set(number), len(sets[number]), np.array(contrast.window)
            )
            rows[f"pi_{role}"], rows[f"tajima_d_{role}"] = statistics["site_pi"], statistics["tajima_d"]
        rows["fst"] = model.fst_statistics(windows.of_pair(0))["weighted"]
        rows = rows[rows["markers"] > 0].copy()
        usable = rows["markers"].to_numpy() >= contrast.min_markers
        rows["loss"] = diversity_loss(rows["pi_selected"].to_numpy(), rows["pi_reference"].to_numpy(), usable)
        if unjudged := int(rows["loss"].isna().sum()):
            tell = results.warn if 2 * unjudged > len(rows) else results.note
            tell(
                f"{key}: {unjudged:,} of {len(rows):,} windows have too few variable sites to judge.",
                count=unjudged,
            )
        scanned.append(rows)
        regions += swept_regions(rows, contrast.min_loss).assign(sweep=name).to_dict("records")
    results.add("sweep_windows", scanned)
    results.add("sweeps", pd.DataFrame(regions))
