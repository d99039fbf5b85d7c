"""The three rules by which Wolfe et al. (2019) set aside trials with little genetic signal."""

from __future__ import annotations

from dataclasses import dataclass

from ceara.models.reml import RemlFit
from ceara.models.trials.genetic_models import GENOMIC_MODELS, Fits, ratio_test


@dataclass(frozen=True)
class Verdict:
    """`rule` is the first rule that the trial fails, or None."""

    rule: int | None
    reason: str


def judge_trial(fits: Fits, *, constant: bool, alpha: float, aic_margin: float) -> Verdict:
    """Apply the rules in order, with plain chi-square p-values against the null model, as the paper does.

    1. No genetic model has p < alpha (a constant trait fails here).
    2. No genomic model has p < alpha.
    3. The iid model's AIC is `aic_margin` or more below that of every genomic model.
    A rule whose models could not be fitted is not held against the trial.
    """
    if constant:
        return Verdict(1, "the trait is constant")
    fitted = {model: fit for model, fit in fits.items() if isinstance(fit, RemlFit)}
    null = fitted.pop("null", None)
    if null is None or not fitted:
        return Verdict(None, f"not judged: {fits['null' if null is None else 'iid']}")
    p = {model: ratio_test(fit, null).p_plain for model, fit in fitted.items()}
    if min(p.values()) >= alpha:
        return Verdict(1, f"no genetic model is significant (smallest p {min(p.values()):.2g})")
    genomic = [model for model in GENOMIC_MODELS if model in fitted]
    if not genomic:
        return Verdict(None, "passes rule 1; the others need a genomic model")
    smallest = min(p[model] for model in genomic)
    if smallest >= alpha:
        return Verdict(2, f"no genomic model is significant (smallest p {smallest:.2g})")
    if "iid" in fitted:
        lead = min(fitted[model].aic for model in genomic) - fitted["iid"].aic
        if lead >= aic_margin:
            return Verdict(3, f"the iid model beats every genomic model, by {lead:.1f} in AIC")
    return Verdict(None, "passes")
