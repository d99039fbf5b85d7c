"""The mixed-model engine: REML on arrays, with one optimiser (`optimise`) over several algebras.

`fit_reml` fits plain variances: y = Xb + sum_k Z_k u_k + e, with u_k ~ N(0, s_k K_k) and e_i ~ N(0, s_e / w_i).
`engine.fit_model` fits a `model.Model`, whose terms and residuals have covariance `structures`.

- `equations` serve any model: sparse equations, with pedigrees, fields and hundreds of trials.
- `record_space` suits dense kernels with fewer records than effects.
- `dense` suits plain variances with dense kernels, in the space of effects.
- `sparse` suits plain variances of independent terms, and has nothing to compile.
- `spectral` suits one kernel: several traits, cross-validation and the scans' null model.
"""

from ceara.models.reml.fit import RemlFit, fit_reml
from ceara.models.reml.records import FitError, Records, Term

__all__ = ["FitError", "Records", "RemlFit", "Term", "fit_reml"]
