"""Simulated populations, and the answers of VCFtools, PLINK and PHYLIP to compare with."""

import re
import subprocess

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment


def admixed(seed, clones=150, markers=2000, k=3, fst=0.2, missing=0.0):
    """Calls (markers x clones) and true shares, from Balding and Nichols' model."""
    random = np.random.default_rng(seed)
    ancestral, spread = random.uniform(0.1, 0.9, (markers, 1)), (1 - fst) / fst
    frequencies = random.beta(ancestral * spread, (1 - ancestral) * spread, (markers, k))
    shares = random.dirichlet(np.full(k, 0.2), clones)
    calls = random.binomial(2, np.clip(frequencies @ shares.T, 0, 1)).astype(np.int8)
    calls[random.random(calls.shape) < missing] = -1
    return calls, shares


def share_error(found, truth):
    """RMSE of Q after matching the components."""
    cost = ((found[:, :, None] - truth[:, None, :]) ** 2).mean(axis=0)
    return np.sqrt(cost[linear_sum_assignment(cost)].mean())


def run_in(folder, *command, typed=None):
    done = subprocess.run(
        list(map(str, command)), cwd=folder, input=typed, capture_output=True, text=True, check=True
    )
    return done.stdout + done.stderr


def printed(path, **options):
    return pd.read_csv(path, sep=r"\s+", na_values=["-nan"], **options)


def assert_printed(ours, theirs, digits=6, units=0.5001):
    """Equal to the significant digits that the other program printed."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    assert ours.shape == theirs.shape and np.isfinite(theirs).any()
    np.testing.assert_array_equal(np.isnan(ours), np.isnan(theirs))
    unit = 10 ** (np.floor(np.log10(np.maximum(np.abs(theirs), 1e-300))) + 1 - digits)
    worst = np.nanmax((np.abs(ours - theirs) - 1e-11) / unit)
    assert worst <= units, (
        f"{worst:.4f} units of the last digit; {np.nanmax(np.abs(ours - theirs)):.2g} at most"
    )


def splits(newick):
    """Each branch of an unrooted tree, as the leaves on its side away from the first leaf, to its length."""
    open_nodes, found, last = [set()], {}, frozenset()
    for token in re.findall(r"[()]|:[-+.\de]+|[^(),:;\s]+", newick):
        if token == "(":
            open_nodes.append(set())
        elif token.startswith(":"):
            found[last] = float(token[1:])
        else:
            last = frozenset(open_nodes.pop() if token == ")" else [token])
            open_nodes[-1] |= last
    return {last - side if min(last) in side else side: length for side, length in found.items()}


def phylip_tree(phylip, folder, distances):
    """PHYLIP's `neighbor` on a matrix, with the leaves named n0, n1, ..."""
    rows = (f"n{i}".ljust(10) + " ".join(f"{x:.14f}" for x in row) for i, row in enumerate(distances))
    (folder / "infile").write_text("\n".join([str(len(distances)), *rows, ""]))
    run_in(folder, phylip, "neighbor", typed="Y\n")
    return (folder / "outtree").read_text()
