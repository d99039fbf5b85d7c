"""Tables of the ingest stage, and the views of the ledger."""

from dataclasses import replace

from ceara.store.tables.declaration import Column, StageTables, boolean, integer, long, string
from ceara.store.tables.shared_columns import ALT, PANEL, POS, REF, SITE

_ingest = StageTables("ingest")
_every_stage = StageTables("every stage")

BATCH = integer("batch", "The batch's number in its panel, in the study file's order.")

GENOTYPES = _ingest.table(
    "genotypes",
    "One row for each variant and batch, as the files gave it, partitioned by `panel` and `batch`. "
    "A site without an ALT allele has the `alt` `.`. The architecture page describes the packing.",
    string("chrom", "Chromosome, as the file spells it."),
    POS,
    REF,
    ALT,
    string("marker", "The file's name for the variant."),
    long("site", "Key of the position and the pair of alleles, unique in a chromosome."),
    integer("called", "Samples with a call."),
    integer("alt_count", "ALT alleles in the calls."),
    integer("het_count", "Calls with one ALT allele."),
    Column("mean_depth", "float", "Mean DP over all samples, before any mask."),
    Column("allelic_r2", "float", "Imputation quality: INFO/AR2."),
    Column("dosage_r2", "float", "Imputation quality: INFO/DR2 or R2."),
    Column("calls", "binary", "Two bits a sample."),
    Column("phase", "binary", "Phase bits; null if nothing is phased."),
    Column("dosages", "binary", "16 bits a sample, in units of 0.0001; null if they equal the calls."),
    integer("block", "Genomic block key: the position's megabase."),
    long("source_order", "Rises with the order of a file's records."),
    string("source", "The ingest of one file; see `genotype_files`."),
    PANEL,
    BATCH,
)
PANEL_SAMPLES = _ingest.table(
    "panel_samples",
    "The samples of each batch: those in use first, in the panel's order.",
    PANEL,
    BATCH,
    integer("position", "The sample's place in its batch's packed calls, from 0."),
    string("sample", "A name that is unique in the panel: a repeated one gets `#2`, `#3`."),
    string("name_in_file", "The name as the file has it."),
    boolean("used", "False if the sample is withdrawn or replaced, or its batch is not used."),
    key=("panel", "batch", "position"),
)
IMPUTED_GENOTYPES = replace(
    GENOTYPES,
    name="imputed_genotypes",
    stage="imputation",
    description="Imputed panels, in the form of `genotypes`.",
)
IMPUTED_SAMPLES = replace(
    PANEL_SAMPLES,
    name="imputed_samples",
    stage="imputation",
    description="The samples of imputed panels, in the form of `panel_samples`.",
)

TABLES = (
    _ingest.table(
        "dosages",
        "A view of the target panel after quality control: these columns, then one of ALT dosages for each sample.",
        *SITE,
    ),
    GENOTYPES,
    PANEL_SAMPLES,
    _ingest.table(
        "batches",
        "The batches of each panel: the files that share one set of samples.",
        PANEL,
        BATCH,
        string("state", "`used`, `waiting` (for chromosomes), `replaced`, `withdrawn` or `set aside`."),
        integer("files", "Files of the batch that are in that state."),
        integer("samples", "Samples in the batch."),
        long("variants", "Rows stored that have an ALT allele."),
        string("strand", "`same`, `flipped` or `mixed`, against the batches before it."),
        string("lacks", "The chromosomes that a waiting batch waits for."),
        boolean("target", "Whether this is the panel that the study analyses."),
        key=("panel", "batch"),
    ),
    _ingest.table(
        "genotype_files",
        "The files that the lake holds.",
        PANEL,
        BATCH,
        string("file", "Its path, relative to the study file where it can be."),
        string("format", "The format that its content showed."),
        string("fingerprint", "The first 128 bits of its SHA-256."),
        string("source", "Its rows' value of `source` in `genotypes`."),
        long("records", "Records read."),
        long("variants", "Rows stored: one for each ALT allele."),
        string("state", "As in `batches`. A file that is only partly replaced is `used`."),
        boolean("archived", "Whether the file is no longer on disk."),
    ),
    _ingest.table(
        "sample_synonyms",
        "The other names that the headers of the files in use give their samples, as Breedbase writes them.",
        PANEL,
        string("name_in_file", "The sample's name as the file has it."),
        string("synonym", "Another name for it."),
    ),
    IMPUTED_GENOTYPES,
    IMPUTED_SAMPLES,
    _every_stage.table(
        "notes",
        "A view of the ledger: what each stage dropped, assumed or skipped.",
        string("stage", "The stage."),
        string("level", "`note`, `warning` or `skipped`."),
        string("text", "What happened."),
        long("count", "How many things it happened to."),
    ),
)
