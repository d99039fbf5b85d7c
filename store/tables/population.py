"""Tables of the population stage."""

from __future__ import annotations

from ceara.store.tables.declaration import CHROM, CLONE, SITE, Column, Table


def _table(name: str, description: str, key: str, *columns: Column) -> Table:
    return Table(name, "population", description, columns, tuple(key.split()))


_GROUPING = Column(
    "grouping", "string", "`all`, `population` (samples file), `group` (admixture) or `subset`."
)
_SET = (_GROUPING, Column("population", "string", "The name of the set of clones; `all` for every clone."))
_CLONES = Column("clones", "long", "The number of clones.")
_TWO_SETS = (
    Column("population_a", "string", "One set of clones."),
    Column("population_b", "string", "The other."),
)
_TWO_CLONES = (Column("clone_a", "string", "One clone."), Column("clone_b", "string", "The other."))
_SPAN = (CHROM, Column("start", "long", "First base."), Column("end", "long", "Last base."))
_MARKER_SET = Column("marker_set", "string", "`all`, `diagnostic` or `background`.")
_COMPONENT = Column("component", "long", "The component's number, from 1.")
_K = Column("k", "long", "The number of ancestral populations.")
_GROUP = Column("group", "string", "`group1` for the first component of the chosen K, and so on.")
_SITES = Column("sites", "long", "Sites with at least one call.")
_SEGREGATING = Column("segregating", "long", "Sites that vary in this set of clones.")
_SITE_MEANS = (
    Column("site_pi", "double", "Chance that two called alleles differ at a site (VCFtools' `--site-pi`)."),
    Column("observed_heterozygosity", "double", "Share of called clones that are heterozygous at a site."),
    Column("expected_heterozygosity", "double", "One minus the sum of squared allele frequencies."),
    Column("pic", "double", "Polymorphism information content."),
)
_PER_BASE = (
    Column("markers_per_mb", "double", "Sites for each million bases."),
    Column("pi", "double", "Diversity for each base, as VCFtools' `--window-pi`. Missing calls lower it."),
    Column("pi_called", "double", "The sum of site pi over the length. Missing calls do not lower it."),
)
_FST = (
    Column("sites", "long", "Sites where Fst is defined."),
    Column("mean", "double", "The mean of the sites' Fst."),
    Column("weighted", "double", "The ratio of summed variance components: the figure to quote."),
)
_SWEEP = Column("sweep", "string", "The contrast's name.")
_CHROMOSOMES = Column("chromosomes", "string", "`all`, a name in `chromosome_sets`, or `rest`.")
_PAIRS = Column("pairs", "long", "Pairs of markers with a defined r2.")
_R2 = Column("r2", "double", "Their mean squared correlation of genotypes.")

TABLES: tuple[Table, ...] = (
    _table(
        "population_members",
        "The clones in each set that the stage knows.",
        "grouping population clone",
        *_SET,
        CLONE,
    ),
    _table(
        "pca_scores",
        "Each clone's principal components.",
        "marker_set component clone",
        _MARKER_SET,
        _COMPONENT,
        CLONE,
        Column("score", "double", "`prcomp`'s score, or the unit eigenvector that GCTA and PLINK print."),
    ),
    _table(
        "pca_variance",
        "The variance of each principal component.",
        "marker_set component",
        _MARKER_SET,
        _COMPONENT,
        Column("markers", "long", "Markers used."),
        Column("eigenvalue", "double", "`prcomp`'s variance, or the eigenvalue of GCTA's kinship."),
        Column("variance_explained", "double", "Its share of the sum of all eigenvalues."),
    ),
    _table(
        "pca_loadings",
        "Each marker's weight in the leading components.",
        "",
        _MARKER_SET,
        _COMPONENT,
        *SITE,
        Column("counted", "string", "The allele counted: `donor` at a diagnostic marker, else `alt`."),
        Column(
            "loading", "double", "Positive where clones with high scores carry more of the counted allele."
        ),
        Column("sampled", "boolean", "In the seeded sample of about 50,000 markers that the report draws."),
    ),
    _table(
        "pca_traits",
        "The clone values that colour the principal components.",
        "trait clone",
        Column("trait", "string", "The trait."),
        CLONE,
        Column("value", "double", "The clone's mean over its plots, or its `clone_values` entry."),
    ),
    _table(
        "admixture",
        "Q: each clone's share of each ancestral population, for every K.",
        "k clone component",
        _K,
        CLONE,
        _COMPONENT,
        Column("share", "double", "A clone's shares sum to 1."),
    ),
    _table(
        "admixture_fits",
        "How well each K fits.",
        "k",
        _K,
        Column("markers", "long", "Markers used."),
        Column("loglik", "double", "ADMIXTURE's log-likelihood."),
        Column("cv_error", "double", "Mean half-deviance of masked genotypes; null without folds."),
        Column("converged", "boolean", "Whether the fit met its tolerance."),
        Column("chosen", "boolean", "Whether this K makes the groups."),
    ),
    _table(
        "groups",
        "Each clone's admixture group: its largest share at the chosen K.",
        "clone",
        CLONE,
        _GROUP,
    ),
    _table(
        "group_origins",
        "Admixture groups against the populations of the samples file.",
        "group population",
        _GROUP,
        Column("population", "string", "The population, such as a place of origin."),
        _CLONES,
        Column("expected", "double", "The number expected if groups had nothing to do with origin."),
    ),
    _table(
        "distances",
        "The IBS distance of each pair of clones.",
        "",
        *_TWO_CLONES,
        Column("markers", "long", "Markers called in both."),
        Column(
            "distance",
            "double",
            "Share of alleles that differ (PLINK's `1-ibs`); null without shared markers.",
        ),
    ),
    _table(
        "distance_summary",
        "IBS distances within each set of clones.",
        "grouping population",
        *_SET,
        _CLONES,
        Column("mean", "double", "Mean distance between two of its clones."),
        Column("minimum", "double", "The smallest."),
        Column("maximum", "double", "The largest."),
    ),
    _table(
        "tree",
        "The neighbour-joining tree. A node comes before its parent, and the last is the root.",
        "node",
        Column("node", "long", "The node's number, from 0."),
        Column("parent", "long", "Its parent; -1 at the root."),
        Column("length", "double", "The branch to the parent. It can be negative."),
        Column("clone", "string", "The clone at a leaf; null inside the tree."),
    ),
    _table("tree_newick", "The tree as text.", "", Column("newick", "string", "The tree in Newick format.")),
    _table(
        "ibd",
        "IBD sharing of each pair of clones, as PLINK's `--genome`.",
        "",
        Column("region", "string", "`genome`, or a name in `ibd_regions`."),
        *_TWO_CLONES,
        *(
            Column(f"z{n}", "double", f"Share of the region with {n} alleles identical by descent.")
            for n in range(3)
        ),
        Column("pi_hat", "double", "z2 + z1 / 2: 1 for duplicates, 0.5 for a parent and its offspring."),
    ),
    _table(
        "diversity",
        "Each set's diversity, by chromosome and overall. Site statistics are means over `sites`.",
        "grouping population chrom",
        *_SET,
        Column("chrom", "string", "The chromosome, or `genome`."),
        _CLONES,
        Column("length", "long", "Bases in the windows that hold sites."),
        _SITES,
        _SEGREGATING,
        Column("missing_rate", "double", "Share of calls that are missing."),
        *_PER_BASE,
        *_SITE_MEANS,
        Column("tajima_d", "double", "Tajima's D over all these sites."),
    ),
    _table(
        "window_diversity",
        "Diversity in each window that holds a site. Site statistics are means over `sites`.",
        "",
        *_SET,
        *_SPAN,
        _SITES,
        _SEGREGATING,
        *_PER_BASE,
        *_SITE_MEANS,
        Column(
            "tajima_d", "double", "Tajima's D from `start` - 1 to `end` - 1, since VCFtools' bins start at 0."
        ),
    ),
    _table(
        "site_diversity",
        "Diversity at each site. A site with several ALT alleles has one row, under the first.",
        "",
        *_SET,
        *SITE,
        Column("called", "long", "Clones with a call."),
        *_SITE_MEANS,
    ),
    _table(
        "fst",
        "Weir and Cockerham's Fst for each pair of populations.",
        "grouping population_a population_b",
        *_TWO_SETS,
        _GROUPING,
        *_FST,
    ),
    _table("window_fst", "Weir and Cockerham's Fst in windows.", "", *_TWO_SETS, _GROUPING, *_SPAN, *_FST),
    _table(
        "sweep_windows",
        "Two sets of clones along the genome.",
        "sweep chrom start",
        _SWEEP,
        *_SPAN,
        Column("markers", "long", "Sites that vary in the two sets together."),
        Column("pi_selected", "double", "The selected set's mean site pi."),
        Column("pi_reference", "double", "The reference set's."),
        Column("tajima_d_selected", "double", "The selected set's Tajima's D."),
        Column("tajima_d_reference", "double", "The reference set's."),
        Column("fst", "double", "Weighted Fst between them."),
        Column("loss", "double", "1 - (pi_selected / pi_reference) / its median; null with too few markers."),
    ),
    _table(
        "sweeps",
        "Regions where the selected clones have lost diversity.",
        "sweep chrom start",
        _SWEEP,
        *_SPAN,
        Column("windows", "long", "Windows that reach `min_loss`."),
        Column("peak", "long", "The middle of the window with the greatest loss."),
        Column("loss", "double", "That window's loss."),
        Column("fst", "double", "That window's Fst."),
    ),
    _table(
        "ld_decay",
        "Mean r2 by distance.",
        "grouping population chromosomes min_distance",
        *_SET,
        _CHROMOSOMES,
        Column("min_distance", "long", "The bin's shortest distance, in bases."),
        Column("max_distance", "long", "Its longest."),
        Column("distance", "double", "The mean distance of its pairs."),
        _PAIRS,
        _R2,
    ),
    _table(
        "ld_extent",
        "The distance at which LD falls to the threshold.",
        "grouping population chromosomes",
        *_SET,
        _CHROMOSOMES,
        _CLONES,
        Column("threshold", "double", "The r2 sought."),
        Column("distance", "double", "In bases; null unless `outcome` is `reached`."),
        Column("outcome", "string", "`reached`, `always_above` or `always_below`."),
    ),
    _table(
        "ld_maps",
        "The cells of LD heat maps, on and above the diagonal. A cell pools runs of consecutive markers.",
        "",
        Column("map", "string", "A name in `heat_maps`; null for a whole chromosome's own map."),
        _SET[1],
        CHROM,
        Column("row", "long", "The first run's number, from 0."),
        Column("column", "long", "The second run's."),
        Column("row_start", "long", "Position of the first run's first marker."),
        Column("column_start", "long", "Position of the second run's first marker."),
        _PAIRS,
        _R2,
    ),
    _table(
        "ld_blocks",
        "Megabase-scale blocks of LD, among all clones.",
        "chrom start",
        *_SPAN,
        Column("markers", "long", "Markers used inside it."),
        Column("linked_markers", "long", "Those in strong LD with distant markers."),
        Column("r2", "double", "Mean r2 of all pairs inside it."),
    ),
)
