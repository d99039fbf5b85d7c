"""REML for y = Xb + sum_k Z_k u_k + e, with u_k ~ N(0, s_k K_k) and e_i ~ N(0, s_e / w_i)."""

from ceara.models.reml.fit import RemlFit, fit_reml
from ceara.models.reml.records import FitError, Records, Term

__all__ = ["FitError", "Records", "RemlFit", "Term", "fit_reml"]
