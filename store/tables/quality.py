"""Tables of quality control and imputation."""

from ceara.store.tables.declaration import StageTables, double, long, string
from ceara.store.tables.shared_columns import CHROM, PANEL, SITE

_quality = StageTables("quality")
_imputation = StageTables("imputation")

_STEP = string("step", "The first filter that it failed, by its key in `quality`.")
_SAMPLE = string("sample", "The sample's name in the panel.")

TABLES = (
    _quality.table(
        "quality_steps",
        "What each filter removed, in the order that they ran.",
        PANEL,
        string("step", "The filter's key in `quality`."),
        double("threshold", "Its value."),
        string("unit", "`samples`, or `variants`: one for each ALT allele of a site."),
        long("removed", "How many it removed."),
        long("left", "How many were left after it."),
        long("untested", "The panel's variants that lack the measure, and so pass."),
        key=("panel", "step"),
    ),
    _quality.table(
        "sample_quality",
        "Each sample's calls over all of its panel's sites, before any filter.",
        PANEL,
        _SAMPLE,
        long("called", "Sites with a call."),
        double("call_rate", "Their share of the panel's sites."),
        double("heterozygosity", "The share of the calls that are heterozygous."),
        key=("panel", "sample"),
    ),
    _quality.table("dropped_samples", "The samples that quality control removed.", PANEL, _SAMPLE, _STEP),
    _quality.table("dropped_sites", "The variants that quality control removed.", PANEL, *SITE, _STEP),
    _imputation.table(
        "imputation_summary",
        "What imputation did on each chromosome.",
        PANEL,
        CHROM,
        string("method", "`mean`, `lasso` or `beagle`."),
        long("variants", "Variants in the imputed panel."),
        long("added", "Variants that only the reference panel had, before the filters."),
        long("dropped", "Variants that could not be imputed, or that a filter then removed."),
        long("filled", "Missing calls that were filled, apart from the added variants."),
        key=("panel", "chrom"),
    ),
)
