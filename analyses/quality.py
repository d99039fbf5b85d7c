"""Quality control: drop samples, then sites, and count what each step removed. The stored calls stay."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from ceara.analyses.results import Results, TableStore
from ceara.conf.sections.quality import QualitySettings
from ceara.genome.errors import InputError
from ceara.store.panel import Panel
from ceara.transforms import quality

_FIELDS = {"mean_depth": "DP", "allelic_r2": "INFO/AR2", "dosage_r2": "INFO/DR2"}


@dataclass(frozen=True)
class _CheckedPanel:
    """A panel with the samples that passed, and the measures of all of them."""

    panel: Panel
    samples: pd.DataFrame
    totals: dict[str, Any]  # The sums of ``sample_counts``.


def control_quality(
    panels: Sequence[Panel],
    settings: QualitySettings,
    *,
    from_preset: bool = False,
    store: TableStore | None = None,
) -> Results:
    """Return ``sample_quality``, ``dropped_samples``, ``dropped_sites`` and ``quality_steps``.

    Sites are judged on the samples that pass. ``from_preset`` says that the user did not choose the filters.
    """
    results = Results("quality_steps", store)
    checked_panels = [_check_samples(panel, settings) for panel in panels]
    samples = pd.concat([checked.samples for checked in checked_panels])
    results.add("sample_quality", samples.drop(columns="step"))
    results.add("dropped_samples", samples.loc[samples["step"].notna(), ["panel", "sample", "step"]])
    site_steps = quality.thresholds(settings, quality.SITE_STEPS)
    dropped = [quality.dropped_sites(checked.panel, site_steps) for checked in checked_panels if site_steps]
    results.add_large("dropped_sites", dropped or pd.DataFrame())
    rows = [
        row for checked in checked_panels for row in _count_steps(results, checked, settings, from_preset)
    ]
    results.add("quality_steps", pd.DataFrame(rows))
    return results


def _check_samples(panel: Panel, settings: QualitySettings) -> _CheckedPanel:
    counts = quality.sample_counts(panel)
    (totals,) = panel.executor.add_up(counts).to_pylist() or [dict.fromkeys(counts.schema.names, 0)]
    samples = pd.DataFrame({"panel": panel.name, "sample": panel.samples, "called": totals["called"]})
    samples["call_rate"] = samples["called"] / totals["sites"]
    samples["heterozygosity"] = totals["heterozygous"] / samples["called"]
    samples["step"] = None
    for step, threshold in quality.thresholds(settings, quality.SAMPLE_STEPS).items():
        values = samples["call_rate" if step == "min_sample_call_rate" else "heterozygosity"]
        samples.loc[quality.fails(step, values.to_numpy(), threshold) & samples["step"].isna(), "step"] = step
        if samples["step"].notna().all():
            raise InputError(
                f"quality.{step}: {threshold:g} leaves no sample of the panel {panel.name}. Its samples run "
                f"from {values.min():.3g} to {values.max():.3g}; loosen the filter."
            )
    return _CheckedPanel(panel.with_samples(samples.loc[samples["step"].isna(), "sample"]), samples, totals)


def _count_steps(
    results: Results, checked: _CheckedPanel, settings: QualitySettings, from_preset: bool
) -> list[dict[str, Any]]:
    """Return a panel's rows of ``quality_steps``, and note what each step removed."""
    name = checked.panel.name
    removed = Counter(checked.samples["step"])
    for batch in results.store.batches("dropped_sites", ["step"], {"panel": name}):
        removed.update({row["values"]: row["counts"] for row in pc.value_counts(batch["step"]).to_pylist()})
    rows = []
    for unit, steps, left in (
        ("samples", quality.SAMPLE_STEPS, len(checked.samples)),
        ("variants", quality.SITE_STEPS, checked.totals["variants"]),
    ):
        for step, threshold in quality.thresholds(settings, steps).items():
            measure, filter_text = step[len("min_") :], f"quality.{step}: {threshold:g}"
            untested = checked.totals[measure] if measure in _FIELDS else 0
            if not (left := left - removed[step]):
                raise InputError(f"{filter_text} leaves no site of the panel {name}. Loosen the filter.")
            if removed[step]:
                results.note(f"{name}: {unit} removed by {filter_text}", removed[step])
            if untested:
                # A preset's filter may well not apply to these files.
                tell = results.note if from_preset else results.warn
                tell(
                    f"{name}: variants without {_FIELDS[measure]}, which pass {filter_text} untested",
                    untested,
                )
            counts = {"removed": removed[step], "left": left, "untested": untested}
            rows.append({"panel": name, "step": step, "threshold": threshold, "unit": unit, **counts})
    return rows
