"""A pandas table of dosages, as packed records."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from ceara.formats.genotypes.marker_names import is_usual, locate_marker
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.errors import InputError, some_of
from ceara.genome.limits import MAX_POSITION
from ceara.genome.notes import Notes
from ceara.genome.records import make_records

_SITE_COLUMNS = ("chrom", "pos", "ref", "alt", "marker")
_CALLS_AT_ONCE = 4 << 20


def frame_records(frame: pd.DataFrame, notes: Notes) -> tuple[list[str], bool, Iterator[pa.RecordBatch]]:
    """Return a frame's samples, whether it has allele letters, and its records. See ``Genotypes.from_frame``."""
    sites, dosages = _sites_and_dosages(frame, notes)
    samples = [str(name) for name in dosages.columns]
    if dosages.empty:
        raise InputError("The frame has no dosages. It needs a sample and a marker, at least.")
    if repeated := dosages.columns[pd.Index(samples).duplicated()].tolist():
        raise InputError(f"The frame repeats the sample {some_of(repeated)}. Give each its own name.")
    pos = pd.to_numeric(sites["pos"], errors="coerce").to_numpy(float, na_value=np.nan)
    is_position = (pos >= 0) & (pos <= MAX_POSITION) & (pos % 1 == 0)
    if len(bad := np.flatnonzero(~is_position | sites["chrom"].isna())):
        raise InputError(
            f"The frame's marker {bad[0] + 1} has no chromosome, or no whole position. Mend or drop it."
        )
    chrom = sites["chrom"].astype(str)
    chrom = chrom.groupby(chrom.map(chromosome_key)).transform("first")
    ref, alt, marker = (
        sites[name].fillna("").astype(str) if name in sites else pd.Series("", sites.index)
        for name in _SITE_COLUMNS[2:]
    )

    def records() -> Iterator[pa.RecordBatch]:
        step = max(1, _CALLS_AT_ONCE // len(samples))
        for rows in (slice(start, start + step) for start in range(0, len(sites), step)):
            yield make_records(
                chrom.iloc[rows].tolist(),
                pos[rows].astype(np.int64),
                ref.iloc[rows].str.upper().tolist(),
                alt.iloc[rows].str.upper().tolist(),
                dosages=_checked(dosages.iloc[rows]),
                marker=[name or None for name in marker.iloc[rows]],
            )

    return samples, bool((ref != "").any()), records()


def _sites_and_dosages(frame: pd.DataFrame, notes: Notes) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The markers' columns, and a matrix of markers x samples."""
    if {"chrom", "pos"} <= {str(name).lower() for name in frame.index.names}:
        frame = frame.reset_index()
    described = {name: str(name).lower() for name in frame.columns if str(name).lower() in _SITE_COLUMNS}
    if {"chrom", "pos"} <= set(described.values()):
        sites = frame[list(described)].rename(columns=described).reset_index(drop=True)
        return sites, frame.drop(columns=list(described))
    in_index, in_columns = (_share_of_marker_names(names[:200]) for names in frame.axes)
    dosages = frame if in_index > max(in_columns, 0.5) else frame.T
    names = [str(name) for name in dosages.index]
    places = [place for name in names if (place := locate_marker(name))]
    if len(set(places)) < len(names):
        notes.note(
            "Not every marker's name holds a position of its own, so they are numbered along one chromosome."
        )
        places = [("unplaced", number) for number in range(1, len(names) + 1)]
    return pd.DataFrame(places, columns=["chrom", "pos"]).assign(marker=names), dosages


def _share_of_marker_names(names: pd.Index) -> float:
    return sum(is_usual(str(name)) for name in names) / max(len(names), 1)


def _checked(dosages: pd.DataFrame) -> np.ndarray:
    mend = "A dosage is from 0 to 2, and a missing one is NaN."
    try:
        values = dosages.to_numpy(np.float32, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The frame holds something other than numbers ({error}). {mend}") from None
    if len(bad := np.argwhere((values < 0) | (values > 2))):
        row, column = bad[0]
        raise InputError(
            f"The frame has {values[row, column]:g} for the sample {dosages.columns[column]}, at the marker "
            f"{dosages.index[row]}. {mend}"
        )
    return np.ascontiguousarray(values)
