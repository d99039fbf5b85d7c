"""The prediction stage: genomic values for every genotyped clone, and their accuracy by cross-validation."""

from __future__ import annotations

import pandas as pd

from ceara.analyses.clone_names import sheet_rows
from ceara.analyses.prediction.folds import clone_groups, read_folds
from ceara.analyses.prediction.training import of_traits
from ceara.analyses.prediction.validation import validated_predictions
from ceara.analyses.results import Skip
from ceara.conf.fields import InputPath
from ceara.conf.sections.trials import PredictionSettings
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_clone_values, load_kinship_source, load_names
from ceara.jobs.study import submit


def run(context: Context) -> None:
    settings = context.settings.prediction or PredictionSettings.model_validate({})
    values = load_clone_values(context)
    if values.empty:
        raise Skip("The study has no clone values.")
    source = load_kinship_source(context, genotypes=True)
    if source is None:
        raise Skip(
            "The study has no genotypes." if context.target is None else "No marker varies among the clones."
        )
    if settings.traits is not None:
        analysed = [name for name, trait in context.settings.traits.items() if trait.analyse]
        values = of_traits(values, settings.traits, analysed)
        settings = settings.model_copy(update={"traits": None})
    groups, duplicates, heritabilities, seed = _groups(context, settings.folds), None, None, 0
    if settings.folds:
        seed = context.settings.seed
        if settings.duplicates_together and context.has("duplicate_clones"):
            duplicates = context.read("duplicate_clones", ["clone", "group"]).set_index("clone")["group"]
        if "donor" in source.kinships.names and context.has("model_fits"):
            heritabilities = _heritabilities(context)
    context.save(validated_predictions(source, values, settings, groups, duplicates, heritabilities, seed))


def _groups(context: Context, folds: int | str) -> pd.Series | pd.DataFrame | None:
    if isinstance(folds, int):
        return None
    if isinstance(folds, InputPath):
        return read_folds(folds, load_names(context), context)
    clones, pedigree, years = context.read("clones", ["sample", "clone"]), None, None
    sheet = sheet_rows(context.settings.samples, context.settings.names.sample_patterns, clones["sample"])
    if folds == "year" and context.has("plot_values"):
        years = context.read("plot_values", ["clone", "year"])
    if folds in ("family", "cycle") and context.has("pedigree"):
        pedigree = context.read("pedigree")
    return clone_groups(folds, sheet.set_axis(clones["clone"]), pedigree, years)


def _heritabilities(context: Context) -> pd.DataFrame:
    columns, where = ["program", "trait", "donor_heritability"], {"model": "partitioned"}
    real = context.read_arrow("model_fits", columns, where).to_pandas().assign(partition="real")
    random = context.read("comparison_fits", [*columns, "partition"], where | {"weighting": "standard"})
    return pd.concat([real, random]) if len(random) else real


if __name__ == "__main__":
    submit("prediction")
