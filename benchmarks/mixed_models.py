"""`fit_mixed` beside pyreml, glmmTMB, lme4 and dense algebra, in processor time on one thread.

Each side times its fit alone, not its reading. A Python that has pyreml is named in CEARA_PYREML_PYTHON, and a
row whose peer or data is absent is left out. `python -m benchmarks.mixed_models ROW...` runs single rows.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mmwrite
from scipy.sparse.linalg import splu
from threadpoolctl import threadpool_limits

import ceara
from benchmarks.data import real_file
from benchmarks.harness import Bench, Measure, Result, against, agree

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_PYREML = """
import time, numpy as np, pandas as pd
from pyreml import MixedModel, Random, Residual
values, k = pd.read_csv("values.csv"), pd.read_csv("kinship.csv", index_col=0)
started = time.process_time()
term = Random(formula="1", unit="clone", left_hand="full", right_hand="str",
              covariance=k.to_numpy() + 1e-8 * np.eye(len(k)), matrix_index=list(k.index))
model = MixedModel.from_dataframe(values, list(values.columns[1:]), "1", term, Residual(left_hand="full"))
model.fit(dtype="double", verbose=False)
print(time.process_time() - started, -model.neg2loglik / 2)
"""
_GLMMTMB = """
d <- read.delim("plots.tsv"); d$trial_rep <- paste(d$trial, d$rep); library(glmmTMB)
seconds <- system.time(m <- glmmTMB(DM ~ 0 + trial_rep + rr(0 + trial | gen, d = 2) + diag(0 + trial | gen), d,
  dispformula = ~ 0 + trial, REML = TRUE, control = glmmTMBControl(optCtrl = list(iter.max = 2000, eval.max = 2000))))
cat(sum(seconds[1:2]), format(-m$fit$objective, digits = 12))
"""
# lme4 fits independent effects, so the additive term's design is multiplied by a root of A.
_LME4 = """
d <- read.csv("plots.csv"); library(lme4); library(Matrix)
Zt <- list(as(readMM("additive.mtx"), "CsparseMatrix"))
Zt <- c(Zt, lapply(d[c("clone", "replicate", "trial")], fac2sparse))
form <- lFormula(DM ~ 1 + (1 | clone), d); sizes <- sapply(Zt, nrow); start <- c(0.7, 0.5, 0.2, 1); n <- sum(sizes)
terms <- list(Zt = do.call(rbind, Zt), theta = start, Lind = rep(1:4, sizes), lower = rep(0, 4),
  flist = form$reTrms$flist, Gp = c(0L, cumsum(sizes)),
  Lambdat = sparseMatrix(1:n, 1:n, x = rep(start, sizes)), cnms = as.list(rep("1", 4)))
seconds <- system.time({
  deviance <- mkLmerDevfun(form$fr, form$X, terms, start = start + 0)
  best <- minqa::bobyqa(c(0.7, 0.5, 0.2, 1), deviance, lower = 0, control = list(rhobeg = 0.1, rhoend = 1e-5))
})
cat(sum(seconds[1:2]), format(-best$fval / 2, digits = 12))
"""


def run(bench: Bench, rows: list[str] | None = None) -> Iterator[Result]:
    _fit_trials(_trials(2))  # Compiles the kernels, or loads them.
    for name in rows or _ROWS:
        if (result := _ROWS[name](bench)) is not None:
            yield result


def _timed(fit: Callable[[], Any]) -> Measure:
    """The middle of three runs."""
    measures = []
    for _ in range(3):
        with threadpool_limits(1):
            started, value = time.process_time(), fit()
            measures.append(Measure(time.process_time() - started, value=value))
    return sorted(measures, key=lambda measure: measure.seconds)[1]


def _rscript_with(package: str) -> str | None:
    rscript = os.environ.get("CEARA_RSCRIPT") or shutil.which("Rscript")
    if rscript and not subprocess.run([rscript, "-e", f"library({package})"], capture_output=True).returncode:
        return rscript
    print(f"There is no Rscript with {package}, so its row is left out.")
    return None


def _beside(bench: Bench, work: str, ours: Measure, peer: str, command: list[str], at_most: float) -> Result:
    """The peer's `command` prints its seconds and its log-likelihood."""
    seconds, loglik = map(float, bench.command(command, bench.folder, _ONE_THREAD).value.split()[-2:])
    check = agree(abs(ours.value.loglik - loglik) < 0.01, "log-likelihoods within 0.01")
    return against(work, ours, peer, Measure(seconds), at_most, check)


def _traits(bench: Bench) -> Result | None:
    if (python := os.environ.get("CEARA_PYREML_PYTHON")) is None:
        print("CEARA_PYREML_PYTHON names no Python with pyreml, so its row is left out.")
        return None
    if (path := real_file("mixed_models/multitrait/embrapa_values.tsv")) is None:
        return None
    values, folder = pd.read_csv(path, sep="\t"), path.parents[2] / "data" / "embrapa"
    names = pd.read_csv(folder / "samples.csv", index_col="sample")["clone"]
    dosages = pd.read_csv(folder / "dosage.tsv.gz", sep="\t", index_col=0)[names.index].rename(columns=names)
    frequencies = dosages.mean(axis=1) / 2
    centred = dosages.sub(2 * frequencies, axis=0)
    kinship = centred.T @ centred / (2 * frequencies * (1 - frequencies)).sum()
    values.to_csv(bench.folder / "values.csv", index=False)
    kinship.to_csv(bench.folder / "kinship.csv")
    formula, term = " + ".join(values.columns[1:]) + " ~ 1", ceara.Random("clone", relationship=kinship)
    ours = _timed(lambda: ceara.fit_mixed(values, formula, [term]))
    work = "Four traits of Embrapa's 415 clones, with missing cells"
    return _beside(bench, work, ours, "pyreml", [python, "-c", _PYREML], 1 / 20)


def _factors(bench: Bench) -> Result | None:
    if (path := real_file("mixed_models/gxe/cassava.tsv")) is None or not (
        rscript := _rscript_with("glmmTMB")
    ):
        return None
    plots = pd.read_csv(shutil.copyfile(path, bench.folder / "plots.tsv"), sep="\t")
    term, residual = ceara.Random("gen", across="trial", structure="fa2"), ceara.Residual(by="trial")
    ours = _timed(lambda: ceara.fit_mixed(plots, "DM ~ 0 + trial:C(rep)", [term], residual))
    work = "Two factors over 15 real cassava trials, from eight starts"
    return _beside(bench, work, ours, "glmmTMB, one start", [rscript, "-e", _GLMMTMB], 1)


def _pedigree(bench: Bench) -> Result | None:
    path = real_file("mixed_models/pedigree/iita_pedigree_2021.tsv.gz")
    if path is None or not (rscript := _rscript_with("lme4")):
        return None
    plots = pd.read_csv(path.parents[2] / "data/iita/plots.csv.gz", low_memory=False).query("5 <= DM <= 60")
    trial = plots.groupby(["studyName", "locationName", "studyYear"]).ngroup()
    replicate = plots.groupby([trial, "replicate"], dropna=False).ngroup()
    plots = pd.DataFrame(
        {"DM": plots["DM"], "clone": plots["germplasmName"], "trial": trial, "replicate": replicate}
    )
    inverse = ceara.pedigree_inverse(path, plots["clone"])
    terms = [ceara.Random("clone", relationship=inverse), "clone", "replicate", "trial"]
    ours = _timed(lambda: ceara.fit_mixed(plots, "DM ~ 1", terms))
    # With offspring before parents, A^-1 = LDL' has no fill, and L^-T D^-1/2 is the usual root of A.
    factor = splu(
        sparse.csc_matrix(inverse.matrix)[::-1, ::-1], "NATURAL", 0, options={"SymmetricMode": True}
    )
    parents = sparse.identity(len(inverse.names)) - factor.L.T
    parents = parents.multiply(abs(parents) > 1e-9)
    root = power = sparse.identity(len(inverse.names), format="csr")
    while (power := power @ parents).count_nonzero():
        root = root + power
    root = sparse.csr_matrix(root @ sparse.diags(factor.U.diagonal() ** -0.5))
    mmwrite(bench.folder / "additive.mtx", root[factor.perm_c[::-1][inverse.positions(plots["clone"])]].T)
    plots.to_csv(bench.folder / "plots.csv", index=False)
    work = f"Pedigree, clone, trial and replicate: {len(plots):,} real plots, {len(inverse.names):,} clones"
    return _beside(bench, work, ours, "lme4", [rscript, "-e", _LME4], 0.5)


def _field(bench: Bench) -> Result | None:
    if (script := real_file("mixed_models/spatial/make_ar1.py")) is None:
        return None
    # The script writes its answers beside itself, so a copy is run.
    (folder := bench.folder / "spatial").mkdir(exist_ok=True)
    for path in (script, script.parents[1] / "plain_reml.py", *script.parent.glob("*.tsv")):
        shutil.copyfile(path, folder / path.name)
    printed = bench.command([sys.executable, script.name], folder, _ONE_THREAD).value
    theirs = re.findall(r"^(\S+) (\S+) ar1 ([\d.]+) s", printed, re.MULTILINE)
    answers = pd.read_csv(folder / "ar1_parameters.tsv", sep="\t", index_col=[0, 1])["estimate"]
    trials = dict(list(pd.read_csv(folder / "cassava.tsv", sep="\t").groupby("trial")))
    residual = ceara.Residual(ar1=("row", "col"), nugget=True)
    ours = _timed(
        lambda: [ceara.fit_mixed(trials[t], f"{y} ~ C(rep)", ["gen"], residual) for t, y, _ in theirs]
    )
    gaps = [
        fit.loglik - answers[f"{t} {y} ar1", "loglik"]
        for fit, (t, y, _) in zip(ours.value, theirs, strict=True)
    ]
    check = agree(np.abs(gaps).max() < 0.01, "log-likelihoods within 0.01")
    work = "AR1 x AR1 with a nugget: six fits of 998 real plots, from two starts"
    return against(
        work, ours, "dense algebra in NumPy", Measure(sum(float(s) for *_, s in theirs)), 1 / 5, check
    )


def _trials(count: int) -> pd.DataFrame:
    """Fields of 20 x 15 plots. Each has 5 checks and 145 clones twice, and shares half of them with the next."""
    generator = np.random.default_rng(4)
    genetic, (row, column), fields = generator.normal(size=75 * count + 80), np.divmod(np.arange(300), 15), []
    root = np.linalg.cholesky(0.6 ** abs(row[:, None] - row) * 0.3 ** abs(column[:, None] - column))
    for trial in range(count):
        clone = generator.permutation(np.tile(np.append(np.arange(5), 5 + 75 * trial + np.arange(145)), 2))
        value = (
            genetic[clone]
            + generator.normal(0, 3)
            + generator.uniform(0.7, 1.5) * root @ generator.normal(size=300)
        )
        fields.append(
            pd.DataFrame({"trial": f"T{trial}", "clone": clone, "row": row, "column": column, "y": value})
        )
    return pd.concat(fields).sample(frac=0.95, random_state=1)


def _fit_trials(plots: pd.DataFrame) -> Any:
    return ceara.fit_mixed(plots, "y ~ trial", ["clone"], ceara.Residual(by="trial", ar1=("row", "column")))


def _scaling(bench: Bench) -> Result:
    counts, measures = bench.sized((3, 30), (15, 150)), []
    for count in counts:
        plots = _trials(count)
        timed = _timed(partial(_fit_trials, plots))
        # The fit's own arrays: the process's peak would hide their growth behind the imports.
        tracemalloc.start()
        _fit_trials(plots)
        measures.append(Measure(timed.seconds, tracemalloc.get_traced_memory()[1], timed.value))
        tracemalloc.stop()
    few, many = measures
    means = many.value.variances.groupby("parameter")["estimate"].mean()
    is_right = abs(means["rho_row"] - 0.6) < 0.03 and abs(means["rho_column"] - 0.3) < 0.03
    check = agree(is_right, "the mean correlations are within 0.03 of those simulated")
    times, memory = many.seconds / few.seconds, many.peak_bytes / few.peak_bytes
    work = f"{counts[1]} simulated trials, each with its own AR1 x AR1: {many.value.records:,} plots"
    figure = f"{times:.1f} x the time, {memory:.1f} x the memory"
    return Result(
        work, many, f"Ceara at {counts[0]}: {few}", figure, "at most 15 x", max(times, memory) <= 15, check
    )


_ROWS: dict[str, Callable[[Bench], Result | None]] = {
    "traits": _traits,
    "factors": _factors,
    "pedigree": _pedigree,
    "field": _field,
    "scaling": _scaling,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for found in run(Bench("full", Path(scratch)), sys.argv[1:]):
            print(
                found.work,
                found.ceara,
                found.peer,
                found.figure,
                found.target,
                found.check,
                sep=" | ",
                flush=True,
            )
