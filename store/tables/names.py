"""Tables that say which name and which DNA sample stand for which clone."""

from ceara.store.tables.declaration import Column, StageTables, boolean, double, integer, long, string
from ceara.store.tables.shared_columns import CHROM, CLONE, PANEL

_ingest = StageTables("ingest")

_SAMPLE = string("sample", "The DNA sample's name in its panel.")
_POPULATION = string("population", "From the samples file.")
_ROLE = string("role", "From the samples file: `donor`, `recipient` or `exclude`.")
_METHOD = string(
    "method",
    "How the clone was found: `listed` (in the samples file), `exact`, `alias`, `synonym`, `spelling`, "
    "`sample_name` (without the laboratory's part), or `own_name` where nothing else has the name.",
)
_PAIR = (
    string("sample_a", "The sample that comes first in the panel."),
    string("sample_b", "The other sample."),
    integer("markers", "Compared markers that are called in both."),
    double("difference", "The share of those at which the calls differ."),
)

TABLES = (
    _ingest.table(
        "clones",
        "The clones of the target panel that are analysed, each with the sample that stands for it.",
        CLONE,
        _SAMPLE,
        _POPULATION,
        _ROLE,
        key=("clone",),
    ),
    _ingest.table(
        "samples",
        "Every DNA sample of every panel, and what became of it.",
        PANEL,
        _SAMPLE,
        CLONE,
        _POPULATION,
        _ROLE,
        boolean("used", "Whether it is analysed."),
        string(
            "status",
            "`used`, `excluded`, `failed_quality`, `repeat` (another sample stands for the clone), "
            "`conflict` (it differs from the clone's others) or `ambiguous` (its name fits several "
            "clones). The last two are analysed under their own name, unless a clone has it.",
        ),
        _METHOD,
        key=("panel", "sample"),
    ),
    _ingest.table(
        "names",
        "The clone that each name in the plots, clone values, pedigree, aliases and synonyms stands for.",
        string("source", "`plots`, `clone_values`, `pedigree`, `aliases` or `synonyms`."),
        string("name", "As written there."),
        CLONE,
        _METHOD,
    ),
    _ingest.table(
        "unmatched_names",
        "Each name that did not join: samples without records, and records without genotypes.",
        string("source", "`genotypes`, `samples`, `plots`, `clone_values` or `pedigree`."),
        string("name", "As written there."),
        string("reason", "Why it did not join."),
        string("candidates", "Up to three names that it could be, nearest first, with `; ` between."),
        double("similarity", "Of the nearest: the share of letter triples in common, 0 to 1."),
        key=("source", "name"),
    ),
    _ingest.table(
        "similar_names",
        "Clones that are kept apart although their names differ only in punctuation or letter case.",
        CLONE,
        string("resembles", "The first clone that is spelled like it."),
        key=("clone",),
    ),
    _ingest.table(
        "plot_counts",
        "How often each clone has been planted, with or without a value.",
        CLONE,
        long("plots", "Its plots in the files."),
        key=("clone",),
    ),
    _ingest.table(
        "repeated_samples",
        "Each pair of samples that are named as one clone, compared by genotype.",
        CLONE,
        *_PAIR,
        double("tolerance", "The largest difference that counts as one clone."),
        string("verdict", "`same`, `conflict`, or `unconfirmed` for want of markers."),
        key=("sample_a", "sample_b"),
    ),
    _ingest.table(
        "duplicate_clones",
        "Clones whose genotype is all but that of another. All of them stay in the analysis.",
        CLONE,
        integer("group", "Shared by clones that are linked, directly or through others. From 1."),
        string("nearest", "The clone of the group that differs least from it."),
        *_PAIR[2:],
        key=("clone",),
    ),
    _ingest.table(
        "pedigree",
        "The pedigree, under the clones' names as every other table has them.",
        CLONE,
        string("female", "The seed parent; null if unknown."),
        string("male", "The pollen parent; null if unknown."),
        string("cross_type", "As the file has it, such as `biparental`, `self` or `open`."),
        key=("clone",),
    ),
    _ingest.table(
        "fingerprint_sites",
        "The markers at which samples are compared, in the order of their bits in `fingerprints`.",
        CHROM,
        long("site", "The site key, as in `genotypes`."),
    ),
    _ingest.table(
        "fingerprints",
        "Each target sample's calls at those markers, kept so that only a new batch is read and compared.",
        _SAMPLE,
        string("origin", "A digest of the files and settings that the calls came from."),
        integer("sites", "How many of the markers had been chosen when the sample was read."),
        Column("calls", "binary", "Two bits a marker."),
        key=("sample",),
    ),
    _ingest.table(
        "fingerprint_matches",
        "For each target sample, the nearest earlier ones that are within `names.max_duplicate_difference`.",
        *_PAIR,
    ),
)
