"""Tables of quality control and imputation."""

from ceara.store.tables.declaration import CHROM, PANEL, SITE, Column, Table

_STEP = Column("step", "string", "The first filter that it failed, by its key in `quality`.")
_SAMPLE = Column("sample", "string", "The sample's name in the panel.")

TABLES: tuple[Table, ...] = (
    Table(
        "quality_steps",
        "quality",
        "What each filter removed, in the order that they ran.",
        columns=(
            PANEL,
            Column("step", "string", "The filter's key in `quality`."),
            Column("threshold", "double", "Its value."),
            Column("unit", "string", "`samples`, or `variants`: one for each ALT allele of a site."),
            Column("removed", "long", "How many it removed."),
            Column("left", "long", "How many were left after it."),
            Column("untested", "long", "The panel's variants that lack the measure, and so pass."),
        ),
        key=("panel", "step"),
    ),
    Table(
        "sample_quality",
        "quality",
        "Each sample's calls over all of its panel's sites, before any filter.",
        columns=(
            PANEL,
            _SAMPLE,
            Column("called", "long", "Sites with a call."),
            Column("call_rate", "double", "Their share of the panel's sites."),
            Column("heterozygosity", "double", "The share of the calls that are heterozygous."),
        ),
        key=("panel", "sample"),
    ),
    Table("dropped_samples", "quality", "The samples that quality control removed.", (PANEL, _SAMPLE, _STEP)),
    Table("dropped_sites", "quality", "The variants that quality control removed.", (PANEL, *SITE, _STEP)),
    Table(
        "imputation_summary",
        "imputation",
        "What imputation did on each chromosome.",
        columns=(
            PANEL,
            CHROM,
            Column("method", "string", "`mean`, `lasso` or `beagle`."),
            Column("variants", "long", "Variants in the imputed panel."),
            Column("added", "long", "Variants that only the reference panel had, before the filters."),
            Column("dropped", "long", "Variants that could not be imputed, or that a filter then removed."),
            Column("filled", "long", "Missing calls that were filled, apart from the added variants."),
        ),
        key=("panel", "chrom"),
    ),
)
