"""Tables of the markers, introgression and kinship stages."""

from ceara.store.tables.declaration import CHROM, CLONE, SITE, Column, Table

DIAGNOSTIC_KINDS = ("strict", "donor_polymorphic")

_KIND = Column(
    "kind", "string", "`strict` (fixed for different alleles) or `donor_polymorphic` (the paper's GlazPoly)."
)
_DONOR_ALLELE = Column("donor_allele", "string", "The allele that the recipient panel lacks.")
_DONOR_FREQUENCY = Column(
    "donor_frequency", "double", "The donor allele's frequency in the donor panel, if known."
)
_START = Column("start", "long", "First position.")
_END = Column("end", "long", "Last position.")
_POPULATION = Column("population", "string", "The population in the samples file; `all` where it gives none.")
_WINDOW = Column("window", "int", "The distance window's number on its chromosome, from 1.")

TABLES = (
    Table(
        "markers",
        "markers",
        "Every variant of the target panel. The kinship stage adds the LD columns and the tags.",
        columns=(
            *SITE,
            Column("marker", "string", "The file's name for the variant, or `S<chrom>_<pos>`."),
            Column(
                "kind",
                "string",
                "`strict` or `donor_polymorphic` (the paper's IDMs), `tag` (tag-IDM) or `other`.",
            ),
            _DONOR_ALLELE,
            Column("total_ld", "double", "The sum of r2 with every diagnostic marker (the paper's LDscore)."),
            Column("max_ld", "double", "The largest r2 with a diagnostic marker."),
        ),
    ),
    Table(
        "diagnostic_markers",
        "markers",
        "The diagnostic markers that the target panel has, with its alleles.",
        columns=(
            *SITE,
            _KIND,
            _DONOR_ALLELE,
            Column(
                "donor_is_alt", "boolean", "Whether the donor allele is ALT; null without allele letters."
            ),
            _DONOR_FREQUENCY,
        ),
        key=("chrom", "pos", "ref", "alt"),
    ),
    Table(
        "discovered_markers",
        "markers",
        "Every diagnostic marker of the discovery panel. Exported, it serves as another study's `markers.file`.",
        columns=(*SITE, _KIND, _DONOR_ALLELE, _DONOR_FREQUENCY),
    ),
    Table(
        "pruned_sites",
        "markers",
        "The variants of the discovery panel that LD pruning kept.",
        columns=SITE,
    ),
    Table(
        "window_distances",
        "markers",
        "The Hamming distance of the cultivated samples to the donor panel (the paper's MeanGlazDist).",
        columns=(
            CHROM,
            _WINDOW,
            _START,
            _END,
            Column("snps", "int", "Pruned SNPs in the window."),
            Column("mean", "double", "Mean over the samples, in allele counts."),
            Column("median", "double", "Their median."),
            Column("max", "double", "Their largest."),
            Column("sd", "double", "Their standard deviation."),
            Column(
                "dropped", "boolean", "An outlier window, which borrows the nearest one's recipient panel."
            ),
        ),
        key=("chrom", "window"),
    ),
    Table(
        "recipient_panels",
        "markers",
        "The samples that stand for the recipient species in each distance window.",
        columns=(
            CHROM,
            _WINDOW,
            Column("sample", "string", "A sample of the discovery panel."),
            Column(
                "distance", "double", "Its mean distance to the donor panel, in the window that chose it."
            ),
            Column("borrowed", "boolean", "Whether another window chose it."),
        ),
    ),
    Table(
        "donor_distances",
        "markers",
        "Each cultivated sample's distance to the donor panel, summed over the windows that were kept.",
        columns=(
            Column("sample", "string", "A sample of the discovery panel."),
            Column("distance", "double", "In allele counts."),
            Column("windows", "int", "Windows whose recipient panel it is in."),
        ),
        key=("sample",),
    ),
    Table(
        "window_dosages",
        "introgression",
        "Mean donor dosage in windows (the paper's DoseGlaz). A window without markers has no rows.",
        columns=(
            CLONE,
            CHROM,
            _START,
            _END,
            Column("markers", "int", "Diagnostic markers called in this clone."),
            Column("dosage", "double", "Their mean donor dosage, 0 to 2."),
            Column("strict_dosage", "double", "The same on Strict markers alone."),
        ),
        key=("clone", "chrom", "start"),
        sorted_by=("chrom", "start", "clone"),
    ),
    Table(
        "introgression",
        "introgression",
        "Each clone's share of donor alleles.",
        columns=(
            CLONE,
            _POPULATION,
            Column("region", "string", "`genome`, or a name from `regions`."),
            Column("markers", "int", "Diagnostic markers called in this clone."),
            Column("proportion", "double", "Their summed donor dosage over twice their number."),
            Column("homozygosity", "double", "The share of them that are homozygous for the donor allele."),
        ),
        key=("clone", "region"),
    ),
    Table(
        "population_introgression",
        "introgression",
        "The mean of `introgression` over each population's clones.",
        columns=(
            _POPULATION,
            Column("region", "string", "`genome`, or a name from `regions`."),
            Column("clones", "int", "Clones with a call in the region."),
            Column("proportion", "double", "Mean donor proportion."),
            Column("homozygosity", "double", "Mean homozygosity."),
        ),
        key=("population", "region"),
    ),
    Table(
        "marker_frequencies",
        "introgression",
        "The donor allele at each diagnostic marker, in each population.",
        columns=(
            _POPULATION,
            *SITE,
            Column("clones", "int", "Clones called."),
            Column("frequency", "double", "The donor allele's frequency."),
            Column("homozygosity", "double", "The share of the clones that are homozygous for it."),
        ),
    ),
    Table(
        "kinships",
        "kinship",
        "A.mat's kinships, one row for each kinship and clone.",
        columns=(
            Column(
                "kinship", "string", "`all`, `donor` (diagnostic and tag markers) or `background` (the rest)."
            ),
            Column("position", "int", "The clone's row and column in the matrix, from 0."),
            CLONE,
            Column("values", "array<float>", "Its kinship with the clones at positions 0 up to its own."),
        ),
    ),
    Table(
        "kinship_markers",
        "kinship",
        "What went into each kinship.",
        columns=(
            Column("kinship", "string", "`all`, `donor` or `background`."),
            Column("markers", "long", "Sites used."),
            Column("scale", "double", "The sum of 2pq over them: the matrix's divisor."),
        ),
        key=("kinship",),
    ),
    Table(
        "tag_sweep",
        "kinship",
        "The thresholds that `tag_threshold: auto` tried, with the correlations between the kinships' "
        "off-diagonals. The first row is the partition without tags.",
        columns=(
            Column("statistic", "string", "`total_ld`, `max_ld` or `none`."),
            Column("threshold", "double", "SNPs above it are tags."),
            Column("tags", "long", "Their number."),
            Column("tag_vs_diagnostic", "double", "Should be high."),
            Column("tag_vs_background", "double", "Should be low."),
            Column(
                "donor_vs_background", "double", "Diagnostic and tag markers against the rest; should be low."
            ),
            Column("chosen", "boolean", "The threshold that was used."),
        ),
    ),
)
