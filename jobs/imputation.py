"""Imputation: fill the target panel's missing calls into a new panel, one task a chromosome."""

from __future__ import annotations

from collections import Counter

import pandas as pd

from ceara.analyses.derived_panels import write_panel
from ceara.analyses.exclusions import without_excluded
from ceara.analyses.results import Skip
from ceara.conf.sections.quality import ImputationSettings
from ceara.formats.beagle import DEBIAN_JAR, Beagle
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import announce
from ceara.genome.regions import Region
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_map
from ceara.jobs.study import submit
from ceara.store.digests import digest_of
from ceara.store.panel import Panel
from ceara.transforms import imputation as kernels

_MANY_VARIANTS = 500_000
_NOTES = (kernels.UNCALLED, kernels.UNSHARED, kernels.ALONE, kernels.POORLY_IMPUTED, kernels.RARE)
_WARNINGS = (kernels.UNREFERENCED, kernels.AMBIGUOUS, kernels.INCOMPATIBLE)


def run(context: Context) -> None:
    settings = context.settings.imputation
    if settings is None:
        raise Skip("the study has no imputation section.")
    if context.target is None:
        raise Skip("the study has no genotypes.")
    target = without_excluded(context, context.filtered_panel())
    reference = _reference(context, settings, target)
    name = f"{target.name}_imputed"
    if name in context.panel_names:
        raise InputError(f"The imputed panel takes the name {name}. Rename that panel in genotypes.")
    inputs = ["setting:imputation", "setting:seed", *["setting:map"] * (settings.method == "beagle")]
    key = digest_of(context.digest_of(*inputs), name, target.digest, reference and reference.digest)
    context.unless_unchanged("imputation", key, lambda: _impute(context, settings, name, target, reference))
    if name not in context.panel_names:
        context.add_panel(context.previous.layout(name), target=True)


def _impute(
    context: Context, settings: ImputationSettings, name: str, target: Panel, reference: Panel | None
) -> None:
    if settings.method != "mean" and target.variant_estimate > _MANY_VARIANTS:
        announce(f"Imputing {target.variant_estimate:,} variants by {settings.method} may take hours.")
    readers = [
        (
            target.within(Region(chrom)).with_invariant_sites().reader(),
            reference.within(Region(chrom)).reader() if reference else None,
        )
        for chrom in target.chromosomes
    ]
    counts = write_panel(context, name, target, readers, _imputer(context, settings))
    _report(context, name, settings.method, target.chromosomes, counts)


def _reference(context: Context, settings: ImputationSettings, target: Panel) -> Panel | None:
    others = [name for name in context.panel_names if name != target.name]
    if settings.reference is None:
        return None
    if settings.reference not in others:
        raise InputError(
            f"imputation.reference is '{settings.reference}', but must name a panel in genotypes other than "
            f"the target: {some_of(others) or 'there is none'}."
        )
    reference = without_excluded(context, context.filtered_panel(settings.reference))
    if reference.has_alleles != target.has_alleles:
        raise InputError(
            f"Only one of the panels {target.name} and {reference.name} has allele letters, so their "
            "counted alleles cannot be matched. Give both as VCF."
        )
    if not any(reference.spelling(chrom) for chrom in target.chromosomes):
        raise InputError(
            f"The panel {target.name} ({some_of(target.chromosomes)}) and its reference "
            f"({some_of(reference.chromosomes)}) share no chromosome. Rename the chromosomes of one."
        )
    if unused := [chrom for chrom in reference.chromosomes if not target.spelling(chrom)]:
        context.note(
            f"Chromosomes that only the reference panel has are left out: {some_of(unused)}", len(unused)
        )
    return reference


def _imputer(context: Context, settings: ImputationSettings) -> kernels.Imputer:
    seed = context.settings.seed
    if settings.method != "beagle":
        return kernels.Imputer(settings, seed)
    beagle = Beagle(**{**dict(settings.beagle), "jar": str(settings.beagle.jar or DEBIAN_JAR)}, seed=seed)
    return kernels.Imputer(settings, seed, beagle, load_map(context)[0])


def _report(
    context: Context, name: str, method: str, chromosomes: list[str], counts: list[Counter[str]]
) -> None:
    summary = pd.DataFrame({"panel": name, "chrom": chromosomes, "method": method})
    columns = {
        "variants": kernels.WRITTEN,
        "added": kernels.ADDED,
        "filled": kernels.FILLED,
        "read": kernels.READ,
    }
    for column, key in columns.items():
        summary[column] = [found[key] for found in counts]
    summary["dropped"] = summary.pop("read") + summary["added"] - summary["variants"]
    context.write("imputation_summary", summary)
    context.note(f"{name}: missing calls filled by the method {method}", summary["filled"].sum())
    for tell, texts in ((context.note, _NOTES), (context.warn, _WARNINGS)):
        for text in texts:
            if count := sum(found[text] for found in counts):
                tell(f"{name}: {text}", count)


if __name__ == "__main__":
    submit("imputation")
