"""Tables of the population stage."""

from ceara.store.tables.declaration import StageTables, boolean, double, long, string
from ceara.store.tables.shared_columns import CHROM, CLONE, SITE

_population = StageTables("population")

_GROUPING = string("grouping", "`all`, `population` (samples file), `group` (admixture) or `subset`.")
_SET = (_GROUPING, string("population", "The name of the set of clones; `all` for every clone."))
_CLONES = long("clones", "The number of clones.")
_TWO_SETS = (
    string("population_a", "One set of clones."),
    string("population_b", "The other."),
)
_TWO_CLONES = (string("clone_a", "One clone."), string("clone_b", "The other."))
_SPAN = (CHROM, long("start", "First base."), long("end", "Last base."))
_MARKER_SET = string("marker_set", "`all`, `diagnostic` or `background`.")
_COMPONENT = long("component", "The component's number, from 1.")
_K = long("k", "The number of ancestral populations.")
_GROUP = string("group", "`group1` for the first component of the chosen K, and so on.")
_SITES = long("sites", "Sites with at least one call.")
_SEGREGATING = long("segregating", "Sites that vary in this set of clones.")
_SITE_MEANS = (
    double("site_pi", "Chance that two called alleles differ at a site (VCFtools' `--site-pi`)."),
    double("observed_heterozygosity", "Share of called clones that are heterozygous at a site."),
    double("expected_heterozygosity", "One minus the sum of squared allele frequencies."),
    double("pic", "Polymorphism information content."),
)
_PER_BASE = (
    double("markers_per_mb", "Sites for each million bases."),
    double("pi", "Diversity for each base, as VCFtools' `--window-pi`. Missing calls lower it."),
    double("pi_called", "The sum of site pi over the length. Missing calls do not lower it."),
)
_FST = (
    long("sites", "Sites where Fst is defined."),
    double("mean", "The mean of the sites' Fst."),
    double("weighted", "The ratio of summed variance components: the figure to quote."),
)
_SWEEP = string("sweep", "The contrast's name.")
_CHROMOSOMES = string("chromosomes", "`all`, a name in `chromosome_sets`, or `rest`.")
_PAIRS = long("pairs", "Pairs of markers with a defined r2.")
_R2 = double("r2", "Their mean squared correlation of genotypes.")

TABLES = (
    _population.table(
        "population_members",
        "The clones in each set that the stage knows.",
        *_SET,
        CLONE,
        key=("grouping", "population", "clone"),
    ),
    _population.table(
        "pca_scores",
        "Each clone's principal components.",
        _MARKER_SET,
        _COMPONENT,
        CLONE,
        double("score", "`prcomp`'s score, or the unit eigenvector that GCTA and PLINK print."),
        key=("marker_set", "component", "clone"),
    ),
    _population.table(
        "pca_variance",
        "The variance of each principal component.",
        _MARKER_SET,
        _COMPONENT,
        long("markers", "Markers used."),
        double("eigenvalue", "`prcomp`'s variance, or the eigenvalue of GCTA's kinship."),
        double("variance_explained", "Its share of the sum of all eigenvalues."),
        key=("marker_set", "component"),
    ),
    _population.table(
        "pca_loadings",
        "Each marker's weight in the leading components.",
        _MARKER_SET,
        _COMPONENT,
        *SITE,
        string("counted", "The allele counted: `donor` at a diagnostic marker, else `alt`."),
        double("loading", "Positive where clones with high scores carry more of the counted allele."),
        boolean("sampled", "In the seeded sample of about 50,000 markers that the report draws."),
    ),
    _population.table(
        "pca_traits",
        "The clone values that colour the principal components.",
        string("trait", "The trait."),
        CLONE,
        double("value", "The clone's mean over its plots, or its `clone_values` entry."),
        key=("trait", "clone"),
    ),
    _population.table(
        "admixture",
        "Q: each clone's share of each ancestral population, for every K.",
        _K,
        CLONE,
        _COMPONENT,
        double("share", "A clone's shares sum to 1."),
        key=("k", "clone", "component"),
    ),
    _population.table(
        "admixture_fits",
        "How well each K fits.",
        _K,
        long("markers", "Markers used."),
        double("loglik", "ADMIXTURE's log-likelihood."),
        double("cv_error", "Mean half-deviance of masked genotypes; null without folds."),
        boolean("converged", "Whether the fit met its tolerance."),
        boolean("chosen", "Whether this K makes the groups."),
        key=("k",),
    ),
    _population.table(
        "groups",
        "Each clone's admixture group: its largest share at the chosen K.",
        CLONE,
        _GROUP,
        key=("clone",),
    ),
    _population.table(
        "group_origins",
        "Admixture groups against the populations of the samples file.",
        _GROUP,
        string("population", "The population, such as a place of origin."),
        _CLONES,
        double("expected", "The number expected if groups had nothing to do with origin."),
        key=("group", "population"),
    ),
    _population.table(
        "distances",
        "The IBS distance of each pair of clones.",
        *_TWO_CLONES,
        long("markers", "Markers called in both."),
        double("distance", "Share of alleles that differ (PLINK's `1-ibs`); null without shared markers."),
    ),
    _population.table(
        "distance_summary",
        "IBS distances within each set of clones.",
        *_SET,
        _CLONES,
        double("mean", "Mean distance between two of its clones."),
        double("minimum", "The smallest."),
        double("maximum", "The largest."),
        key=("grouping", "population"),
    ),
    _population.table(
        "tree",
        "The neighbour-joining tree. A node comes before its parent, and the last is the root.",
        long("node", "The node's number, from 0."),
        long("parent", "Its parent; -1 at the root."),
        double("length", "The branch to the parent. It can be negative."),
        string("clone", "The clone at a leaf; null inside the tree."),
        key=("node",),
    ),
    _population.table("tree_newick", "The tree as text.", string("newick", "The tree in Newick format.")),
    _population.table(
        "ibd",
        "IBD sharing of each pair of clones, as PLINK's `--genome`.",
        string("region", "`genome`, or a name in `ibd_regions`."),
        *_TWO_CLONES,
        *(double(f"z{n}", f"Share of the region with {n} alleles identical by descent.") for n in range(3)),
        double("pi_hat", "z2 + z1 / 2: 1 for duplicates, 0.5 for a parent and its offspring."),
    ),
    _population.table(
        "diversity",
        "Each set's diversity, by chromosome and overall. Site statistics are means over `sites`.",
        *_SET,
        string("chrom", "The chromosome, or `genome`."),
        _CLONES,
        long("length", "Bases in the windows that hold sites."),
        _SITES,
        _SEGREGATING,
        double("missing_rate", "Share of calls that are missing."),
        *_PER_BASE,
        *_SITE_MEANS,
        double("tajima_d", "Tajima's D over all these sites."),
        key=("grouping", "population", "chrom"),
    ),
    _population.table(
        "window_diversity",
        "Diversity in each window that holds a site. Site statistics are means over `sites`.",
        *_SET,
        *_SPAN,
        _SITES,
        _SEGREGATING,
        *_PER_BASE,
        *_SITE_MEANS,
        double("tajima_d", "Tajima's D from `start` - 1 to `end` - 1, since VCFtools' bins start at 0."),
    ),
    _population.table(
        "site_diversity",
        "Diversity at each site. A site with several ALT alleles has one row, under the first.",
        *_SET,
        *SITE,
        long("called", "Clones with a call."),
        *_SITE_MEANS,
    ),
    _population.table(
        "fst",
        "Weir and Cockerham's Fst for each pair of populations.",
        *_TWO_SETS,
        _GROUPING,
        *_FST,
        key=("grouping", "population_a", "population_b"),
    ),
    _population.table(
        "window_fst", "Weir and Cockerham's Fst in windows.", *_TWO_SETS, _GROUPING, *_SPAN, *_FST
    ),
    _population.table(
        "sweep_windows",
        "Two sets of clones along the genome.",
        _SWEEP,
        *_SPAN,
        long("markers", "Sites that vary in the two sets together."),
        double("pi_selected", "The selected set's mean site pi."),
        double("pi_reference", "The reference set's."),
        double("tajima_d_selected", "The selected set's Tajima's D."),
        double("tajima_d_reference", "The reference set's."),
        double("fst", "Weighted Fst between them."),
        double("loss", "1 - (pi_selected / pi_reference) / its median; null with too few markers."),
        key=("sweep", "chrom", "start"),
    ),
    _population.table(
        "sweeps",
        "Regions where the selected clones have lost diversity.",
        _SWEEP,
        *_SPAN,
        long("windows", "Windows that reach `min_loss`."),
        long("peak", "The middle of the window with the greatest loss."),
        double("loss", "That window's loss."),
        double("fst", "That window's Fst."),
        key=("sweep", "chrom", "start"),
    ),
    _population.table(
        "ld_decay",
        "Mean r2 by distance.",
        *_SET,
        _CHROMOSOMES,
        long("min_distance", "The bin's shortest distance, in bases."),
        long("max_distance", "Its longest."),
        double("distance", "The mean distance of its pairs."),
        _PAIRS,
        _R2,
        key=("grouping", "population", "chromosomes", "min_distance"),
    ),
    _population.table(
        "ld_extent",
        "The distance at which LD falls to the threshold.",
        *_SET,
        _CHROMOSOMES,
        _CLONES,
        double("threshold", "The r2 sought."),
        double("distance", "In bases; null unless `outcome` is `reached`."),
        string("outcome", "`reached`, `always_above` or `always_below`."),
        key=("grouping", "population", "chromosomes"),
    ),
    _population.table(
        "ld_maps",
        "The cells of LD heat maps, on and above the diagonal. A cell pools runs of consecutive markers.",
        string("map", "A name in `heat_maps`; null for a whole chromosome's own map."),
        _SET[1],
        CHROM,
        long("row", "The first run's number, from 0."),
        long("column", "The second run's."),
        long("row_start", "Position of the first run's first marker."),
        long("column_start", "Position of the second run's first marker."),
        _PAIRS,
        _R2,
    ),
    _population.table(
        "ld_blocks",
        "Megabase-scale blocks of LD, among all clones.",
        *_SPAN,
        long("markers", "Markers used inside it."),
        long("linked_markers", "Those in strong LD with distant markers."),
        double("r2", "Mean r2 of all pairs inside it."),
        key=("chrom", "start"),
    ),
)
