"""Whether a study's dense matrices fit this machine, from the number of clones alone.

The factors are peaks of the driver and one task together, measured at 4,000 and 8,000 clones. Further tasks
run only as far as the rest of the memory allows (``Workspace.tasks_that_fit``).
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress

from ceara.conf.settings import Settings
from ceara.conf.spark import JVM_SHARE
from ceara.genome.errors import InputError
from ceara.store import machine

_FIT = 72  # For each squared count of the clones in one model.
_BESIDE_A_FIT = 16  # For each squared count of all clones: the kinships that it draws on.
_FITTING = ("trials", "association", "prediction")


def fit_memory(clones: Iterable[int]) -> int:
    """The bytes of the largest of some kinship models, from the clones in each."""
    return _FIT * max(clones, default=0) ** 2


def _kinship_bytes(settings: Settings) -> dict[str, int]:
    """For each stage that holds kinships of all clones, its bytes for each squared count of them."""
    stages = {"kinship": 36}
    if settings.plots:
        stages["trials"] = 66 if settings.trials.ldak or settings.trials.random_partitions else 20
    if (
        (own := settings.population)
        and own.pca
        and not own.populations
        and own.panel in (None, settings.target_panel)
    ):
        stages["population"] = 56
    if settings.plots or settings.clone_values:
        scans = settings.association.scans.values() if settings.association else ()
        stages["association"] = 70 if any(scan.kinship_method == "gcta" for scan in scans) else 28
        stages["prediction"] = 80 if settings.prediction and settings.prediction.random_partitions else 36
    return stages


def needed_memory(settings: Settings, stages: Collection[str], clones: int, fitted: int) -> tuple[float, str]:
    """The bytes that the most demanding of these stages needs, and its name. ``fitted`` is the largest model."""
    needs = [
        (
            max(factor * clones**2, (name in _FITTING) * (_BESIDE_A_FIT * clones**2 + fit_memory([fitted]))),
            name,
        )
        for name, factor in _kinship_bytes(settings).items()
        if name in stages
    ]
    most, stage = max(needs, default=(0, ""))
    return most / (1 - JVM_SHARE), stage


def require_room(settings: Settings, stages: Collection[str], clones: int) -> None:
    """Refuse stages that cannot fit. The plots are counted only if the answer depends on them."""
    if needed_memory(settings, stages, clones, clones)[0] > machine.usable_memory():
        needed, stage = needed_memory(settings, stages, clones, min(_clones_with_values(settings), clones))
        machine.require_memory(
            needed,
            f"The stage {stage}, with kinship matrices of {clones:,} clones,",
            "analyse fewer clones (role: exclude), or run only the stages up to introgression",
        )


def require_room_for_samples(settings: Settings, stages: Collection[str], samples: Collection[str]) -> None:
    """The same before ingest, from the names in the target's headers."""
    if needed_memory(settings, stages, len(samples), len(samples))[0] > machine.usable_memory():
        from ceara.jobs.support.name_lookup import sheet_rows

        sheet = sheet_rows(settings, list(samples))
        require_room(
            settings, stages, sheet["clone"].fillna(sheet["sample"])[sheet["role"] != "exclude"].nunique()
        )


def _clones_with_values(settings: Settings) -> int:
    """In the largest programme. A fault in these files is left for their own stage to explain."""
    from ceara.formats.clone_values import read_clone_values
    from ceara.jobs.support.plot_input import open_plots

    counts = [0]
    with suppress(InputError):
        if settings.clone_values:
            counts.append(len(read_clone_values(settings.clone_values)))
        if settings.plots:
            counts += (
                open_plots(settings.plots)
                .frame()
                .groupby("program", dropna=False)["clone"]
                .nunique()
                .tolist()
            )
    return max(counts)
