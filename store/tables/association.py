"""Tables of the association and annotation stages."""

from ceara.store.tables.declaration import CHROM, CLONE, POS, SITE, Column, Table

_SCAN = Column("scan", "string", "The scan's name in the study file.")
_PROGRAM = Column("program", "string", "The breeding programme; `all` where there is one.")
_TRAIT = Column("trait", "string", "The trait.")
_ANALYSIS = (_SCAN, _PROGRAM, _TRAIT)
_KEY = ("scan", "program", "trait")
_LOCUS = Column("locus", "int", "The locus's number within its scan and trait, from the strongest.")
_MARKER = Column(
    "marker", "string", "The marker's name; `<chrom>:<start>-<end>` for a window, whose pos is its middle."
)
_LEAD = Column("marker", "string", "The locus's lead marker.")
_P = Column("p", "double", "The p-value, never below 2.2e-308; null where the marker cannot be tested.")
_LOG_P = Column("minus_log10_p", "double", "-log10 p, exact however small p is.")
_DIAGNOSTIC = Column("diagnostic", "boolean", "Whether the counted allele is the donor's.")
_GENE = Column("gene", "string", "The gene's name.")
_ESTIMATE = (
    Column(
        "counted_allele",
        "string",
        "The allele that the effect counts: the donor's at a diagnostic marker, else ALT. `donor` for a window, "
        "`ALT` or `REF` without letters, and every ALT where several are counted together.",
    ),
    Column("frequency", "double", "The counted allele's frequency in the scan's clones."),
    Column(
        "effect", "double", "For one copy of the counted allele; in a dominance scan, for a heterozygote."
    ),
    Column("se", "double", "Its standard error."),
    _P,
    _LOG_P,
    Column("r2", "double", "The marker's share of the trait's sum of squares, weighted as TASSEL does."),
)


def _count(name: str, description: str) -> Column:
    return Column(name, "long", description)


TABLES = (
    Table(
        "associations",
        "association",
        "One test for each scan, trait and marker.",
        columns=(
            *_ANALYSIS,
            _MARKER,
            *SITE,
            _DIAGNOSTIC,
            *_ESTIMATE,
            Column("statistic", "double", "F, or chi-square for the `wald` and `gcta` statistics."),
            Column("df", "int", "The marker's degrees of freedom; 0 where it cannot be tested."),
            Column("clones", "int", "Clones with a call."),
        ),
    ),
    Table(
        "association_scans",
        "association",
        "Each scan's model, inflation and thresholds.",
        columns=(
            *_ANALYSIS,
            Column("model", "string", "The scan's `model`."),
            Column("markers", "string", "`snps`, `windows` or `ancestry`."),
            Column("subgroup", "boolean", "Whether the scan has a `subset`."),
            Column("clones", "int", "Clones with genotypes, a value and every covariate."),
            Column("covariates", "int", "Covariates fitted, beside the intercept."),
            Column("groups", "int", "Groups of the compressed model."),
            Column("genetic_variance", "double", "Of the null model; with `leave_out: each`, their mean."),
            Column("residual_variance", "double", "Likewise."),
            Column(
                "heritability", "double", "The kinship's share of the variance that the covariates leave."
            ),
            _count("tests", "Markers tested: M."),
            _count("untested", "Markers that do not vary once the covariates are fitted."),
            Column("inflation", "double", "The median p as a 1-df chi-square, over its null value."),
            Column("bonferroni", "double", "alpha / M."),
            Column("reciprocal", "double", "1 / M."),
            Column("fdr", "double", "Benjamini and Hochberg's cut-off for p."),
            Column("threshold", "double", "The one of those three that the study chose."),
            _count("significant", "Markers with p at or below it."),
        ),
        key=_KEY,
    ),
    Table(
        "association_points",
        "association",
        "The points of the Manhattan plots: where tests would overlap, only the strongest.",
        columns=(*_ANALYSIS, CHROM, POS, _LOG_P, _DIAGNOSTIC),
    ),
    Table(
        "association_quantiles",
        "association",
        "The points of the QQ plots.",
        columns=(
            *_ANALYSIS,
            _count("rank", "The test's rank, from the strongest."),
            Column("expected", "double", "-log10 of rank / (M + 1)."),
            Column("observed", "double", "Its -log10 p."),
        ),
        key=(*_KEY, "rank"),
    ),
    Table(
        "loci",
        "association",
        "The separate signals of each scan and trait, each described at its lead marker.",
        columns=(
            *_ANALYSIS,
            _LOCUS,
            _MARKER,
            *SITE,
            Column(
                "start", "long", "First position of the lead, its significant markers and its close proxies."
            ),
            Column("end", "long", "Their last position."),
            _count("markers", "Significant markers that are in LD with this lead more than with another."),
            _DIAGNOSTIC,
            *_ESTIMATE,
            Column("conditional_effect", "double", "The effect with the chromosome's other leads fitted."),
            Column("conditional_p", "double", "The p-value with them fitted."),
            Column(
                "favourable_allele",
                "string",
                "The allele that improves the trait, given the other leads; `donor` or `recipient` for a window.",
            ),
            Column(
                "favourable_is_donor",
                "boolean",
                "Whether that is the donor's; null unless the lead is diagnostic.",
            ),
            Column(
                "shared_with",
                "string",
                "Other traits of the scan that have a locus here, separated by commas.",
            ),
        ),
        key=(*_KEY, "locus"),
    ),
    Table(
        "conditional_points",
        "association",
        "Each step of the conditional scans, thinned like `association_points`.",
        columns=(
            *_ANALYSIS,
            CHROM,
            Column("step", "int", "Leads of this chromosome fitted so far."),
            POS,
            _LOG_P,
        ),
    ),
    Table(
        "locus_markers",
        "association",
        "The points of the regional plots of each scan and trait's ten strongest loci.",
        columns=(
            *_ANALYSIS,
            _LOCUS,
            POS,
            _LOG_P,
            Column("r2", "double", "With the lead, in the scan's clones."),
        ),
    ),
    Table(
        "locus_genotypes",
        "association",
        "Each clone at the leads of each scan and trait's ten strongest loci.",
        columns=(
            *_ANALYSIS,
            _LOCUS,
            CLONE,
            Column("dosage", "double", "Of the counted allele."),
            Column("genotype", "string", "The rounded dosage in letters, such as `A/T`."),
            Column("value", "double", "The clone's value of the trait."),
        ),
        key=(*_KEY, "locus", "clone"),
    ),
    Table(
        "genotype_means",
        "association",
        "The trait by genotype at each lead, and by combination at each pair of the three strongest.",
        columns=(
            *_ANALYSIS,
            _LOCUS,
            Column("genotype", "string", "At that locus's lead."),
            Column("second_locus", "int", "Null for a single locus."),
            Column("second_genotype", "string", "At the second locus's lead."),
            Column("clones", "int", "Clones that have it."),
            Column("mean", "double", "Their mean value."),
            Column("sd", "double", "Its standard deviation."),
        ),
    ),
    Table(
        "explained_variance",
        "association",
        "Least squares of each trait on its lead markers together, coded as in the scan.",
        columns=(
            *_ANALYSIS,
            Column("loci", "int", "Leads fitted."),
            Column("clones", "int", "Clones."),
            Column("r2", "double", "The share of the variance of clone values explained."),
            Column("adjusted_r2", "double", "The same, adjusted for the number of terms."),
        ),
        key=_KEY,
    ),
    Table(
        "shared_loci",
        "association",
        "Pairs of loci of two traits whose leads are in LD, or whose spans hold each other's lead.",
        columns=(
            *_ANALYSIS,
            _LOCUS,
            _LEAD,
            Column("other_trait", "string", "The second trait."),
            Column("other_locus", "int", "Its locus."),
            Column("other_marker", "string", "Its lead marker."),
            CHROM,
            _count("distance", "Bases between the leads."),
            Column("r2", "double", "Between the leads."),
            Column(
                "antagonistic",
                "boolean",
                "Whether the allele that improves one goes with a worse other trait.",
            ),
        ),
    ),
    Table(
        "subgroup_tests",
        "association",
        "For each shared locus, the strongest marker within its span in each scan of a subset of clones.",
        columns=(
            *_ANALYSIS,
            _LOCUS,
            Column("subgroup_scan", "string", "The scan of the subset."),
            Column("clones", "int", "Its clones."),
            _MARKER,
            CHROM,
            POS,
            Column("effect", "double", "In the subset."),
            _P,
            Column("significant", "boolean", "Whether it passes that scan's threshold."),
        ),
        key=(*_KEY, "locus", "subgroup_scan"),
    ),
    Table(
        "variant_effects",
        "annotation",
        "Each variant's most severe effect on any transcript.",
        columns=(
            Column("marker", "string", "The marker's name."),
            *SITE,
            Column(
                "type",
                "string",
                "`snp` (alleles of one length), `indel` or `other` (no letters, or symbolic).",
            ),
            Column(
                "effect",
                "string",
                "`intergenic`, `intron`, `noncoding_exon`, `3_prime_utr`, `5_prime_utr`, `synonymous`, "
                "`nonsynonymous`, `in_frame`, `frameshift`, or `coding` where the change cannot be translated.",
            ),
            Column(
                "detail", "string", "`missense`, `stop_gained`, `stop_lost`, `start_lost` or `splice_site`."
            ),
            _GENE,
            Column("transcript", "string", "The transcript with that effect."),
            Column(
                "protein_change", "string", "For a coding SNP, such as `A191D`, from the assembly's allele."
            ),
            Column(
                "assembly_allele",
                "string",
                "Which allele the FASTA has here: `ref`, `alt` or `neither`; null if unknown.",
            ),
        ),
    ),
    Table(
        "effect_counts",
        "annotation",
        "Variants by type and effect: Table 1 of Zhang et al. (2018).",
        columns=(
            Column("type", "string", "As in `variant_effects`."),
            Column("effect", "string", "As in `variant_effects`."),
            _count("variants", "Their number."),
        ),
        key=("type", "effect"),
    ),
    Table(
        "candidate_genes",
        "annotation",
        "The genes at each locus: those of Zhang's rule, and all that its span touches.",
        columns=(
            *_ANALYSIS,
            _LOCUS,
            _LEAD,
            _GENE,
            CHROM,
            Column("start", "long", "The gene's first position."),
            Column("end", "long", "Its last position."),
            Column("strand", "string", "`+` or `-`."),
            _count("distance", "Bases from the lead to the gene; 0 inside it."),
            Column("lead_is", "string", "`inside`, `upstream` or `downstream` of the gene."),
            Column(
                "adjacent",
                "boolean",
                "Zhang's rule: it holds the lead, is within `flank` of it, or is the nearest gene "
                "on one side of a lead between genes.",
            ),
            Column("in_span", "boolean", "Whether it overlaps the locus's span."),
            Column("description", "string", "What is known of it."),
        ),
    ),
    Table(
        "locus_genes",
        "annotation",
        "The genes within a megabase of any lead or inside any span, for the regional plots.",
        columns=(
            _GENE,
            CHROM,
            Column("start", "long", "The gene's first position."),
            Column("end", "long", "Its last position."),
            Column("strand", "string", "`+` or `-`."),
        ),
    ),
    Table(
        "candidate_expression",
        "annotation",
        "The candidate genes in each tissue of the expression table.",
        columns=(
            _GENE,
            Column("tissue", "string", "A column of the expression table."),
            Column("expression", "double", "The table's value."),
            Column(
                "log10_fold", "double", "log10 of (value + 0.01), minus the gene's mean of that over tissues."
            ),
        ),
        key=("gene", "tissue"),
    ),
)
