"""Which trial, replicate and block each plot counts in."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.models.trials.design import infer_design


def lay_out(plots: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the plots, numbered and with the levels of their design terms, and the rows of `trial_designs`."""
    plots = plots.assign(plot=np.arange(1, len(plots) + 1))
    codes = [pd.factorize(plots[column])[0] for column in ("clone", "replicate", "block")]
    replicate, block = np.zeros(len(plots)), np.zeros(len(plots))
    designs = []
    for (program, trial), rows in plots.groupby(["program", "trial"]).indices.items():
        design = infer_design(*(levels[rows] for levels in codes))
        replicate[rows], block[rows] = design.replicate + 1, design.block + 1
        designs.append(
            {
                "program": program,
                "trial": trial,
                "location": plots["location"].iat[rows[0]],
                "year": plots["year"].iat[rows[0]],
                "design": design.kind,
                "plots": len(rows),
                "clones": len(np.unique(codes[0][rows])),
                "replicates": design.replicate.max() + 1,
                "blocks": design.block.max() + 1,
            }
        )
    return plots.assign(replicate=replicate, block=np.where(block > 0, block, np.nan)), pd.DataFrame(designs)
