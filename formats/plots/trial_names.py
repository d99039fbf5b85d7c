"""Names for trials that their files do not name, or that share a name."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ceara.formats.plots.plot_numbers import TRIAL_KEY, group_codes


def file_stem(path: str) -> str:
    return posixpath.splitext(re.sub(r"\.(gz|bz2|xz)$", "", posixpath.basename(path)))[0]


def file_labels(paths: Sequence[str]) -> dict[str, str]:
    """Each file's stem, with as many of its folders as tell it from the others: ``2024/plots``.

    Folders that files of one stem share are never used, so a label stays when the study moves.
    """
    by_stem: dict[str, list[str]] = {}
    for path in dict.fromkeys(paths):
        by_stem.setdefault(file_stem(path), []).append(path)
    labels = {}
    for stem, alike in by_stem.items():
        start = posixpath.commonprefix(alike).rfind("/") + 1
        folders = {path: path[start:].split("/")[:-1] for path in alike}
        distinct = len({tuple(own) for own in folders.values()})
        depth = 0
        while len({tuple(own[::-1][:depth]) for own in folders.values()}) < distinct:
            depth += 1
        for path, own in folders.items():
            has_twin = list(folders.values()).count(own) > 1
            labels[path] = "/".join(
                [*own[::-1][:depth][::-1], posixpath.basename(path) if has_twin else stem]
            )
    return labels


def distinct_trials(plots: pd.DataFrame, *, pooled: bool) -> pd.Series:
    """A trial is one experiment in one environment. A name that was used again gets what tells them apart."""
    labels = plots[TRIAL_KEY]
    codes = group_codes(labels)
    plots = labels.iloc[np.unique(codes, return_index=True)[1]]
    names, owner = plots["trial"], [] if pooled else [plots["program"]]
    for column in ("location", "year", "environment", *["program"] * pooled):
        # Locations and years are named wherever they differ; the others only if the name is still shared.
        trial = plots["trial"] if column in ("location", "year") else names
        reused = plots.groupby([*owner, trial])[column].transform("nunique") > 1
        names = names.where(~(reused & plots[column].notna()), names + " " + plots[column].astype(str))
    return names.iloc[codes].set_axis(labels.index)
