"""Tables that say which name and which DNA sample stand for which clone."""

from ceara.store.tables.declaration import CHROM, CLONE, PANEL, Column, Table

_SAMPLE = Column("sample", "string", "The DNA sample's name in its panel.")
_POPULATION = Column("population", "string", "From the samples file.")
_ROLE = Column("role", "string", "From the samples file: `donor`, `recipient` or `exclude`.")
_METHOD = Column(
    "method",
    "string",
    "How the clone was found: `listed` (in the samples file), `exact`, `alias`, `synonym`, `spelling`, "
    "`sample_name` (without the laboratory's part), or `own_name` where nothing else has the name.",
)
_PAIR = (
    Column("sample_a", "string", "The sample that comes first in the panel."),
    Column("sample_b", "string", "The other sample."),
    Column("markers", "int", "Compared markers that are called in both."),
    Column("difference", "double", "The share of those at which the calls differ."),
)

TABLES = (
    Table(
        "clones",
        "ingest",
        "The clones of the target panel that are analysed, each with the sample that stands for it.",
        columns=(CLONE, _SAMPLE, _POPULATION, _ROLE),
        key=("clone",),
    ),
    Table(
        "samples",
        "ingest",
        "Every DNA sample of every panel, and what became of it.",
        columns=(
            PANEL,
            _SAMPLE,
            CLONE,
            _POPULATION,
            _ROLE,
            Column("used", "boolean", "Whether it is analysed."),
            Column(
                "status",
                "string",
                "`used`, `excluded`, `failed_quality`, `repeat` (another sample stands for the clone), "
                "`conflict` (it differs from the clone's others) or `ambiguous` (its name fits several "
                "clones). The last two are analysed under their own name, unless a clone has it.",
            ),
            _METHOD,
        ),
        key=("panel", "sample"),
    ),
    Table(
        "names",
        "ingest",
        "The clone that each name in the plots, clone values, pedigree, aliases and synonyms stands for.",
        columns=(
            Column("source", "string", "`plots`, `clone_values`, `pedigree`, `aliases` or `synonyms`."),
            Column("name", "string", "As written there."),
            CLONE,
            _METHOD,
        ),
    ),
    Table(
        "unmatched_names",
        "ingest",
        "Each name that did not join: samples without records, and records without genotypes.",
        columns=(
            Column("source", "string", "`genotypes`, `samples`, `plots`, `clone_values` or `pedigree`."),
            Column("name", "string", "As written there."),
            Column("reason", "string", "Why it did not join."),
            Column(
                "candidates",
                "string",
                "Up to three names that it could be, nearest first, with `; ` between.",
            ),
            Column("similarity", "double", "Of the nearest: the share of letter triples in common, 0 to 1."),
        ),
        key=("source", "name"),
    ),
    Table(
        "similar_names",
        "ingest",
        "Clones that are kept apart although their names differ only in punctuation or letter case.",
        columns=(CLONE, Column("resembles", "string", "The first clone that is spelled like it.")),
        key=("clone",),
    ),
    Table(
        "plot_counts",
        "ingest",
        "How often each clone has been planted, with or without a value.",
        columns=(CLONE, Column("plots", "long", "Its plots in the files.")),
        key=("clone",),
    ),
    Table(
        "repeated_samples",
        "ingest",
        "Each pair of samples that are named as one clone, compared by genotype.",
        columns=(
            CLONE,
            *_PAIR,
            Column("tolerance", "double", "The largest difference that counts as one clone."),
            Column("verdict", "string", "`same`, `conflict`, or `unconfirmed` for want of markers."),
        ),
        key=("sample_a", "sample_b"),
    ),
    Table(
        "duplicate_clones",
        "ingest",
        "Clones whose genotype is all but that of another. All of them stay in the analysis.",
        columns=(
            CLONE,
            Column("group", "int", "Shared by clones that are linked, directly or through others. From 1."),
            Column("nearest", "string", "The clone of the group that differs least from it."),
            *_PAIR[2:],
        ),
        key=("clone",),
    ),
    Table(
        "pedigree",
        "ingest",
        "The pedigree, under the clones' names as every other table has them.",
        columns=(
            CLONE,
            Column("female", "string", "The seed parent; null if unknown."),
            Column("male", "string", "The pollen parent; null if unknown."),
            Column("cross_type", "string", "As the file has it, such as `biparental`, `self` or `open`."),
        ),
        key=("clone",),
    ),
    Table(
        "fingerprint_sites",
        "ingest",
        "The markers at which samples are compared, in the order of their bits in `fingerprints`.",
        columns=(CHROM, Column("site", "long", "The site key, as in `genotypes`.")),
    ),
    Table(
        "fingerprints",
        "ingest",
        "Each target sample's calls at those markers, kept so that only a new batch is read and compared.",
        columns=(
            _SAMPLE,
            Column("origin", "string", "A digest of the files and settings that the calls came from."),
            Column("sites", "int", "How many of the markers had been chosen when the sample was read."),
            Column("calls", "binary", "Two bits a marker."),
        ),
        key=("sample",),
    ),
    Table(
        "fingerprint_matches",
        "ingest",
        "For each target sample, the nearest earlier ones that are within `names.max_duplicate_difference`.",
        columns=_PAIR,
    ),
)
