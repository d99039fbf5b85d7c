"""Choosing clones by their values of a trait."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.genome.errors import InputError, some_of


def trait_means(observations: pd.DataFrame, trait: str, key: str) -> pd.Series:
    """Return each clone's mean of a trait, from rows of trait, clone and value. ``key`` is the setting that asks.

    The rows are plots or the user's clone values. Those are on the trait's own scale, which a BLUP is not.
    """
    require_known([trait], list(observations["trait"].unique()), key)
    return observations[observations["trait"] == trait].groupby("clone")["value"].mean()


def within_limits(
    values: pd.Series,
    lowest: float | None,
    highest: float | None,
    top: float | None = None,
    bottom: float | None = None,
) -> np.ndarray:
    """Return which values lie within the limits, and in the ``top`` or ``bottom`` share. A missing one does not."""
    floors = [lowest, values.quantile(1 - top) if top else None, -np.inf]
    ceilings = [highest, values.quantile(bottom) if bottom else None, np.inf]
    limits = max(x for x in floors if x is not None), min(x for x in ceilings if x is not None)
    return values.between(*limits).to_numpy()


def require_known(names: list[str], known: list[str], key: str) -> None:
    """Stop if the setting ``key`` has a name that is not known, and list the choices."""
    if unknown := sorted(set(names) - set(known)):
        choices = f"Choose among: {some_of(known, 12)}." if known else "Add it, or remove the key."
        raise InputError(f"{key} names {some_of(unknown)}, which the study does not have. {choices}")
