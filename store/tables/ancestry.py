"""Tables of the ancestry stage."""

from ceara.store.tables.declaration import CHROM, CLONE, SITE, Column, Table

_START = Column("start", "long", "First position.")
_END = Column("end", "long", "Last position.")
_POPULATION = Column("population", "string", "The population in the samples file; `all` where it gives none.")
_REGION = Column("region", "string", "A region of `donor_regions`.")
_REGION_OR_GENOME = Column("region", "string", "`genome`, or a region of `donor_regions`.")
_CLONES = Column("clones", "int", "Clones in the group.")
_SEGMENT = (
    CLONE,
    CHROM,
    _START,
    _END,
    Column("copies", "int", "Donor copies: 1 or 2."),
    Column("probability", "double", "The mean posterior probability of that number along the segment."),
    Column("markers", "int", "Informative markers inside it."),
    Column("start_low", "long", "The earliest likely start: just past the last locus surely outside."),
    Column("start_high", "long", "The latest likely start: the first locus surely inside."),
    Column("end_low", "long", "The earliest likely end: the last locus surely inside."),
    Column("end_high", "long", "The latest likely end: just before the first locus surely outside."),
)
_GROUP = (
    _CLONES,
    Column("frequency", "double", "The mean donor share of the region."),
    Column("homozygosity", "double", "The mean share of the region that has two donor copies."),
    Column("heterozygotes", "int", "Clones with one copy at the region's peak; null for `genome`."),
    Column("homozygotes", "int", "Clones with two copies at the peak."),
    Column("expected_homozygotes", "double", "Their number under Hardy-Weinberg, given the allele counts."),
    Column("shortage_p", "double", "The exact one-sided p-value for too few homozygotes."),
)


def _table(name: str, description: str, *columns: Column, key: tuple[str, ...] = ()) -> Table:
    return Table(name, "ancestry", description, columns, key)


TABLES = (
    _table(
        "segments",
        "Runs of one or two donor copies, from the marker HMM. Whatever they do not cover has none.",
        *_SEGMENT,
        key=("clone", "chrom", "start"),
    ),
    _table(
        "marker_reliability",
        "What the population says about each diagnostic marker.",
        *SITE,
        Column("donor_frequency", "double", "The donor allele's frequency inside donor segments."),
        Column("recipient_frequency", "double", "Its frequency outside them."),
        Column("reliability", "double", "The probability that the marker is not false; also its weight."),
    ),
    _table(
        "ancestry_chromosomes",
        "The marker HMM on each chromosome that has a diagnostic marker.",
        CHROM,
        Column("start", "long", "The position of the panel's first variant."),
        Column("end", "long", "That of its last. Shares by length are taken between the two."),
        Column("markers", "int", "Diagnostic markers."),
        Column("reliable_markers", "int", "Those with a reliability above 0.5. Segments need some."),
        Column("frequency", "double", "The donor share over all clones that are not donors."),
        Column(
            "homozygote_error", "double", "How often a true 0 is called otherwise; never below about 0.006."
        ),
        Column(
            "heterozygote_error", "double", "How often a true 1 is called homozygous; never below about 0.01."
        ),
        key=("chrom",),
    ),
    _table(
        "ancestry_proportions",
        "Each clone's donor share by length of segment: the corrected form of `introgression`.",
        CLONE,
        _POPULATION,
        _REGION_OR_GENOME,
        Column("proportion", "double", "Mean donor copies over two."),
        Column("homozygosity", "double", "The share of the length that has two copies."),
        key=("clone", "region"),
    ),
    Table(
        "ancestry_dosages",
        "ancestry",
        "Mean donor copies from `segments`, in windows of `introgression.window`. A window where no "
        "clone has "
        "a segment has no rows.",
        columns=(CLONE, CHROM, _START, _END, Column("dosage", "double", "0 to 2.")),
        key=("clone", "chrom", "start"),
        sorted_by=("chrom", "start", "clone"),
    ),
    _table(
        "donor_regions",
        "The study's named regions, and the common introgressed regions found in the data.",
        Column("region", "string", "The name from `regions`; a found one is named by its span in Mb."),
        CHROM,
        _START,
        _END,
        Column("source", "string", "`named` or `found`."),
        Column("markers", "int", "Reliable diagnostic markers inside."),
        Column("frequency", "double", "The mean donor frequency, over clones that are not donors."),
        Column("peak", "long", "Where the frequency is highest."),
        Column("peak_frequency", "double", "The frequency there."),
        key=("region",),
    ),
    _table(
        "region_status",
        "Each clone's state in each region.",
        CLONE,
        _REGION,
        Column("dosage", "double", "Mean donor copies along the region."),
        Column("copies", "int", "The copies that the clone has over more than half of the region."),
        Column("peak_copies", "int", "Copies at the region's peak."),
        key=("clone", "region"),
    ),
    _table(
        "region_frequencies",
        "Each region in each population, in the order of `ancestry.generations`. Donors are left out.",
        _REGION_OR_GENOME,
        _POPULATION,
        *_GROUP,
        key=("region", "population"),
    ),
    _table(
        "region_advancement",
        "Each region among the clones that reached a given number of plots (Wolfe's Figure 3D).",
        _REGION_OR_GENOME,
        Column("min_plots", "int", "The fewest plots of the class."),
        Column("max_plots", "int", "The most; null for the last class."),
        *_GROUP,
        key=("region", "min_plots"),
    ),
    _table(
        "advancement_trends",
        "Whether clones with more plots carry less of a region, within populations.",
        _REGION_OR_GENOME,
        Column("measure", "string", "`proportion` or `homozygosity`."),
        _CLONES,
        Column(
            "correlation", "double", "With the rank of the number of plots; negative if carriers are dropped."
        ),
        Column("p", "double", "Two-sided, from the permutation variance."),
        key=("region", "measure"),
    ),
    _table(
        "genetic_load",
        "Each clone's deleterious alleles.",
        CLONE,
        _POPULATION,
        _REGION_OR_GENOME,
        Column("sites", "int", "Listed sites called in this clone."),
        Column("total", "double", "The summed dosage of their deleterious alleles."),
        Column("homozygous", "int", "Sites where that dosage is above 1.5."),
        key=("clone", "region"),
    ),
    _table(
        "load_changes",
        "Mean load in each population, against the population before it.",
        _REGION_OR_GENOME,
        Column("measure", "string", "`total` or `homozygous`."),
        _POPULATION,
        _CLONES,
        Column("mean", "double", "Mean load, with each clone scaled up for its missing calls."),
        Column("se", "double", "Its standard error."),
        Column("previous", "string", "The population that it is compared with."),
        Column("change", "double", "The ratio of the means, minus 1."),
        Column("p", "double", "Welch's two-sided test."),
        key=("region", "measure", "population"),
    ),
    _table(
        "genetic_positions",
        "Every variant of the target panel on the genetic map; written when there is a `map.file`.",
        *SITE,
        Column("cm", "double", "Interpolated genetic position."),
    ),
    _table(
        "recombination",
        "The genetic map in windows of `map.window`, cut to the mapped part of each chromosome.",
        CHROM,
        _START,
        _END,
        Column("anchors", "int", "Map positions inside."),
        Column("cm", "double", "Genetic length."),
        Column("cm_per_mb", "double", "Recombination rate."),
        key=("chrom", "start"),
    ),
    _table(
        "region_recombination",
        "Recombination in each region, against the mapped genome outside all regions of the same source.",
        _REGION,
        Column("cm", "double", "Genetic length."),
        Column("cm_per_mb", "double", "The region's rate."),
        Column("background_cm_per_mb", "double", "The rate elsewhere."),
        Column("suppression", "double", "1 minus their ratio."),
        key=("region",),
    ),
    _table(
        "map_failures",
        "The map's markers that `map.lift` could not move.",
        Column("line", "long", "Line in the map's file."),
        Column("marker", "string", "Its name, if the file has one."),
        Column("chrom", "string", "Chromosome on the other assembly, if given."),
        Column("pos", "long", "Position there, if given."),
        Column("reason", "string", "Why it failed."),
    ),
    _table(
        "copying_segments", "As `segments`, from haplotype copying; `markers` counts its sites.", *_SEGMENT
    ),
    _table(
        "copying_windows",
        "Haplotype copying beside the marker method, in windows of `introgression.window`.",
        CLONE,
        CHROM,
        _START,
        _END,
        Column("sites", "int", "Sites that the copying model used."),
        Column("dosage", "double", "Their mean expected donor copies."),
        Column("copies", "int", "The likeliest number; null if its mean probability is below the threshold."),
        Column(
            "marker_dosage", "double", "The paper's window mean in the same sample; null without markers."
        ),
        Column("strict_dosage", "double", "The same on Strict markers alone."),
    ),
    _table(
        "copying_agreement",
        "How far haplotype copying and the marker method agree in each clone.",
        CLONE,
        Column("windows", "int", "Windows with a copy number and a marker mean."),
        Column("agreement", "double", "The share where the rounded mean (Strict, if any) is that number."),
        Column("copying_proportion", "double", "The donor share over windows that have markers, by copying."),
        Column("marker_proportion", "double", "The same by the paper's window mean."),
        key=("clone",),
    ),
)
