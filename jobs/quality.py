"""Quality control: drop samples, then sites, and count what each step removed. The stored calls stay."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ceara.analyses.exclusions import without_excluded
from ceara.analyses.results import Skip
from ceara.conf.sections.quality import QualitySettings
from ceara.execution.frames import collect
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit
from ceara.store.digests import digest_of
from ceara.store.panel import Panel
from ceara.transforms import quality

_FIELDS = {"mean_depth": "DP", "allelic_r2": "INFO/AR2", "dosage_r2": "INFO/DR2"}


@dataclass(frozen=True)
class _Checked:
    """A panel with the samples that passed, and the measures of all of them."""

    panel: Panel
    samples: pd.DataFrame
    totals: pd.Series


def run(context: Context) -> None:
    settings = context.settings.quality
    if settings is None:
        raise Skip("the study has no quality section.")
    if context.target is None:
        raise Skip("the study has no genotypes.")
    if unknown := [name for name in settings.panels if name not in context.panel_names]:
        known = some_of(context.panel_names)
        raise InputError(
            f"quality.panels names {some_of(unknown)}, but the panels in genotypes are: {known}."
        )
    names = dict.fromkeys(settings.panels or [context.target])
    panels = [without_excluded(context, context.stored_panel(name)) for name in names]
    key = digest_of(
        context.digest_of("setting:quality", "setting:preset"), [(p.name, p.digest) for p in panels]
    )
    context.unless_unchanged("quality", key, lambda: _filter(context, settings, panels))


def _filter(context: Context, settings: QualitySettings, panels: list[Panel]) -> None:
    checked = [_check_samples(panel, settings) for panel in panels]
    samples = pd.concat([one.samples for one in checked])
    context.write("sample_quality", samples.drop(columns="step"))
    context.write("dropped_samples", samples.loc[samples["step"].notna(), ["panel", "sample", "step"]])
    site_steps = quality.thresholds(settings, quality.SITE_STEPS)
    dropped = [quality.dropped_sites(one.panel, site_steps) for one in checked if site_steps]
    context.write("dropped_sites", dropped or pd.DataFrame())
    rows = [row for one in checked for row in _steps(context, one, settings)]
    context.write("quality_steps", pd.DataFrame(rows))


def _check_samples(panel: Panel, settings: QualitySettings) -> _Checked:
    pieces = collect(quality.sample_counts(panel))
    called, heterozygous = (np.sum(pieces.pop(name).tolist(), axis=0) for name in ("called", "heterozygous"))
    totals = pieces.sum()
    samples = pd.DataFrame({"panel": panel.name, "sample": panel.samples, "called": called})
    samples["call_rate"] = samples["called"] / totals["sites"]
    samples["heterozygosity"] = heterozygous / samples["called"]
    samples["step"] = None
    for step, threshold in quality.thresholds(settings, quality.SAMPLE_STEPS).items():
        values = samples["call_rate" if step == "min_sample_call_rate" else "heterozygosity"]
        samples.loc[quality.fails(step, values.to_numpy(), threshold) & samples["step"].isna(), "step"] = step
        if samples["step"].notna().all():
            raise InputError(
                f"quality.{step}: {threshold:g} leaves no sample of the panel {panel.name}. Its samples run "
                f"from {values.min():.3g} to {values.max():.3g}; loosen the filter."
            )
    return _Checked(panel.with_samples(samples.loc[samples["step"].isna(), "sample"]), samples, totals)


def _steps(context: Context, checked: _Checked, settings: QualitySettings) -> list[dict[str, Any]]:
    name = checked.panel.name
    removed = Counter(checked.samples["step"])
    for batch in context.batches("dropped_sites", ["step"], {"panel": name}):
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
                context.note(f"{name}: {unit} removed by {filter_text}", removed[step])
            if untested:
                # A preset's filter may well not apply to these files.
                tell = context.note if context.settings.preset else context.warn
                tell(
                    f"{name}: variants without {_FIELDS[measure]}, which pass {filter_text} untested",
                    untested,
                )
            counts = {"removed": removed[step], "left": left, "untested": untested}
            rows.append({"panel": name, "step": step, "threshold": threshold, "unit": unit, **counts})
    return rows


if __name__ == "__main__":
    submit("quality")
