"""Tables of the selection stage."""

from ceara.store.tables.declaration import ALT, CHROM, CLONE, POS, REF, Column, Table

_PROGRAM = Column("program", "string", "The breeding programme, or `all`.")
_TRAIT = Column("trait", "string", "The trait.")
_REGION = Column("region", "string", "The donor region's name.")
_TARGET = Column("target", "string", "A locus or donor region of `selection_targets`.")
_CROSS = (
    _PROGRAM,
    Column("female", "string", "The female parent. Where the sexes allow both ways, the better clone."),
    Column("male", "string", "The male parent."),
)
_CROSS_KEY = ("program", "female", "male")


def _table(name: str, description: str, *columns: Column, key: tuple[str, ...]) -> Table:
    return Table(name, "selection", description, columns, key)


TABLES = (
    _table(
        "selection_parts",
        "What each part of the selection stage could do, and what it lacked.",
        Column("part", "string", "`advancement`, `recombinants`, `crossing`, `pedigree` or `assays`."),
        Column("done", "boolean", "Whether the part gave results."),
        Column(
            "lacked", "string", "What was absent or calls for care, and what that changes; null if nothing."
        ),
        key=("part",),
    ),
    _table(
        "rankings",
        "The advancement list: every clone with a predicted value, best first.",
        _PROGRAM,
        CLONE,
        Column("index", "double", "The sum of weight x predicted value; 0 is the population's mean."),
        Column("rank", "long", "1 for the highest index. Culled clones and checks keep their places."),
        Column("reliability", "double", "Of the index, from 0 to 1; null where the values come without one."),
        Column("basis", "string", "`breeding` or `total` value from genomic prediction, else `phenotype`."),
        Column(
            "phenotyped", "boolean", "Whether the clone has a value of its own for any trait of the index."
        ),
        Column("is_check", "boolean", "Whether it is a check variety."),
        Column("above_checks", "double", "Its index minus the checks' mean."),
        Column("above_best_check", "double", "Its index minus the best check's."),
        Column("culled_by", "string", "The traits whose limits it fails; null if none."),
        Column("advance", "boolean", "Whether it is among the best that are neither culled nor checks."),
        key=("program", "clone"),
    ),
    _table(
        "ranking_traits",
        "The values behind the index, for each trait with a weight or a limit.",
        _PROGRAM,
        CLONE,
        _TRAIT,
        Column("value", "double", "The predicted difference from the population's mean."),
        Column("reliability", "double", "Of that value."),
        Column("above_checks", "double", "The value minus the checks' mean."),
        key=("program", "clone", "trait"),
    ),
    _table(
        "selection_targets",
        "The donor regions and loci that selection follows.",
        Column("target", "string", "The region's name, or a locus's trait and lead marker."),
        Column("kind", "string", "`region` or `locus`."),
        Column("trait", "string", "The locus's trait."),
        CHROM,
        Column(
            "start", "long", "First position. A region is trimmed to where its donor haplotype is common."
        ),
        Column("end", "long", "Last position."),
        Column("pos", "long", "Position of the lead marker, or the middle of the lead window."),
        Column(
            "favourable_allele", "string", "The lead's better allele, given the sign of the trait's weight."
        ),
        Column(
            "favourable_is_donor", "boolean", "Whether the donor's allele is the better; null if unknown."
        ),
        key=("target",),
    ),
    _table(
        "clone_status",
        "Each genotyped clone at each donor region and locus.",
        CLONE,
        _TARGET,
        Column(
            "copies", "long", "Copies of the region's donor haplotype, or of the locus's favourable allele."
        ),
        Column(
            "dosage", "double", "The mean along a region, which shows partial carriers; `copies` at a locus."
        ),
        key=("clone", "target"),
    ),
    _table(
        "recombinants",
        "Clones whose donor segment is broken inside a region, best first.",
        _REGION,
        CLONE,
        Column("rank", "long", "In the region: most favourable loci kept, then least burden."),
        CHROM,
        Column("kept_start", "long", "First donor position of the broken haplotype, inside the region."),
        Column("kept_end", "long", "Its last donor position."),
        Column(
            "shared_by", "long", "The other breakpoints at its rarest one; many suggest an old haplotype."
        ),
        Column("intact_copies", "long", "1 if the other haplotype is the donor's throughout, else 0."),
        Column("donor_length", "long", "Donor base pairs in the region, on both haplotypes together."),
        Column("favourable_loci", "long", "The region's loci at which the donor's allele is the better."),
        Column("favourable_kept", "long", "Those on the broken haplotype's donor part."),
        Column("unfavourable_kept", "long", "Loci at which the clone still has a worse donor allele."),
        Column("load", "double", "Its genetic load in the region."),
        Column("burden", "double", "The mean of donor length, unfavourable loci and load, each from 0 to 1."),
        Column("next_start", "long", "Start of the interval where a further crossover would shed the most."),
        Column("next_end", "long", "End of that interval."),
        Column(
            "progeny_to_screen", "long", "Progeny needed for it; null if there is none, or no recombination."
        ),
        key=("region", "clone"),
    ),
    _table(
        "recombinant_breakpoints",
        "Where each recombinant's donor copy number changes.",
        _REGION,
        CLONE,
        CHROM,
        Column("pos", "long", "The first position after the change."),
        Column("start", "long", "Start of the interval that holds the crossover."),
        Column("end", "long", "End of that interval."),
        Column("copies_before", "long", "Donor copies to the left."),
        Column("copies_after", "long", "Donor copies to the right."),
        Column(
            "shared_by", "long", "Other breakpoints in the same direction whose intervals overlap this one."
        ),
        key=("region", "clone", "pos"),
    ),
    _table(
        "wanted_crossovers",
        "How many progeny of a heterozygous carrier to screen for a crossover.",
        Column(
            "crossover", "string", "Anywhere in a region, beside a favourable locus, or a named interval."
        ),
        _REGION,
        CHROM,
        Column("start", "long", "Start of the interval."),
        Column("end", "long", "End of the interval."),
        Column("centimorgans", "double", "Its genetic length."),
        Column("progeny_to_screen", "long", "For one that keeps the wanted side; null if no recombination."),
        key=(),
    ),
    _table(
        "crosses",
        "Every possible cross among the candidate parents, on the index of breeding values, best first.",
        *_CROSS,
        Column("mean", "double", "The progeny's expected index."),
        Column("variance", "double", "The variance of the progeny's index."),
        Column("usefulness", "double", "The expected index of the best `selected_share` of the progeny."),
        Column(
            "inbreeding", "double", "The progeny's expected inbreeding: half the parents' genomic kinship."
        ),
        Column(
            "phased_share",
            "double",
            "The phased share of the parents' heterozygous calls. Below 1, the variance is an average "
            "over the unknown phases, and is rougher.",
        ),
        Column("allowed", "boolean", "Whether it is within the caps on inbreeding and homozygous progeny."),
        Column("chosen", "boolean", "Whether it is in the plan."),
        key=_CROSS_KEY,
    ),
    _table(
        "cross_traits",
        "Each trait of the index in each cross.",
        *_CROSS,
        _TRAIT,
        Column("mean", "double", "The progeny's expected breeding value."),
        Column("variance", "double", "The variance of their breeding values."),
        key=(*_CROSS_KEY, "trait"),
    ),
    _table(
        "cross_regions",
        "Each donor region in each cross, by Mendel's ratios averaged along the region.",
        *_CROSS,
        _REGION,
        Column("homozygous", "double", "The share of progeny with two donor copies."),
        Column("carriers", "double", "The share with one or two."),
        key=(*_CROSS_KEY, "region"),
    ),
    _table(
        "pedigree_checks",
        "Each parent of each genotyped clone that has at least one recorded.",
        CLONE,
        Column("role", "string", "`female` or `male`."),
        Column("parent", "string", "The recorded parent; null if there is none."),
        Column("verdict", "string", "`confirmed`, `rejected`, `uncertain` or `untested`."),
        Column("reason", "string", "Why it is not confirmed."),
        Column("markers", "long", "Markers called in both."),
        Column("conflicts", "long", "Those at which the two are opposing homozygotes."),
        Column("conflict_ratio", "double", "Conflicts over those expected of an unrelated clone."),
        Column("conflict_limit", "double", "The highest ratio that is accepted."),
        Column("trio_ratio", "double", "The like ratio for heterozygous calls that both parents rule out."),
        Column("proposed", "string", "The clone that fits in place of a rejected or unknown parent."),
        Column("proposed_ratio", "double", "Its conflict ratio."),
        Column(
            "proposed_by",
            "string",
            "`trio` if it fits together with the other parent. `duo` if it only fits alone, as an unrecorded "
            "offspring of the clone would too.",
        ),
        key=("clone", "role"),
    ),
    _table(
        "assays",
        "The SNPs that best track each locus and donor region in this population.",
        _TARGET,
        Column("rank", "long", "1 for the best of the target."),
        Column("marker", "string", "The marker's name."),
        CHROM,
        POS,
        REF,
        ALT,
        Column(
            "is_lead", "boolean", "Whether it is the locus's lead marker, against which errors are counted."
        ),
        Column(
            "tracking_allele", "string", "The allele that marks the donor region or the favourable allele."
        ),
        Column(
            "favourable_allele",
            "string",
            "The allele to select. For a region: the one whose carriers have the higher mean index.",
        ),
        Column("clones", "long", "Clones with both a call and a status."),
        Column("call_rate", "double", "Their share of the clones with a status."),
        Column("r2", "double", "Squared correlation of the call with the status."),
        Column("error_rate", "double", "The share of clones given the wrong number of copies."),
        Column("false_positive_rate", "double", "The share of non-carriers with the tracking allele."),
        Column("false_negative_rate", "double", "The share of carriers without it."),
        Column(
            "worst_family", "string", "The full-sib family of ten or more with the most errors, if any errs."
        ),
        Column("worst_family_error_rate", "double", "Its error rate."),
        Column("neighbours", "long", "Other variants of this population within 25 bases, where primers sit."),
        Column(
            "sequence", "string", "The flanks, with the SNP as [REF/ALT] and its neighbours as IUPAC codes."
        ),
        Column("sequence_problem", "string", "Why there is no sequence although a FASTA was given."),
        key=("target", "rank"),
    ),
)
