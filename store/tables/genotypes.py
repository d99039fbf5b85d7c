"""Tables of the ingest stage, and the views of the ledger."""

from dataclasses import replace

from ceara.store.tables.declaration import ALT, PANEL, POS, REF, SITE, Column, Table

BATCH = Column("batch", "int", "The batch's number in its panel, in the study file's order.")

GENOTYPES = Table(
    "genotypes",
    "ingest",
    "One row for each variant and batch, as the files gave it, partitioned by `panel` and `batch`. "
    "A site without an ALT allele has the `alt` `.`. The architecture page describes the packing.",
    columns=(
        Column("chrom", "string", "Chromosome, as the file spells it."),
        POS,
        REF,
        ALT,
        Column("marker", "string", "The file's name for the variant."),
        Column("site", "long", "Key of the position and the pair of alleles, unique in a chromosome."),
        Column("called", "int", "Samples with a call."),
        Column("alt_count", "int", "ALT alleles in the calls."),
        Column("het_count", "int", "Calls with one ALT allele."),
        Column("mean_depth", "float", "Mean DP over all samples, before any mask."),
        Column("allelic_r2", "float", "Imputation quality: INFO/AR2."),
        Column("dosage_r2", "float", "Imputation quality: INFO/DR2 or R2."),
        Column("calls", "binary", "Two bits a sample."),
        Column("phase", "binary", "Phase bits; null if nothing is phased."),
        Column("dosages", "binary", "16 bits a sample, in units of 0.0001; null if they equal the calls."),
        Column("block", "int", "Genomic block key: the position's megabase."),
        Column("source_order", "long", "Rises with the order of a file's records."),
        Column("source", "string", "The ingest of one file; see `genotype_files`."),
        PANEL,
        BATCH,
    ),
)
PANEL_SAMPLES = Table(
    "panel_samples",
    "ingest",
    "The samples of each batch: those in use first, in the panel's order.",
    columns=(
        PANEL,
        BATCH,
        Column("position", "int", "The sample's place in its batch's packed calls, from 0."),
        Column("sample", "string", "A name that is unique in the panel: a repeated one gets `#2`, `#3`."),
        Column("name_in_file", "string", "The name as the file has it."),
        Column("used", "boolean", "False if the sample is withdrawn or replaced, or its batch is not used."),
    ),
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
    Table(
        "dosages",
        "ingest",
        "A view of the target panel after quality control: these columns, then one of ALT dosages for each sample.",
        columns=SITE,
    ),
    GENOTYPES,
    PANEL_SAMPLES,
    Table(
        "batches",
        "ingest",
        "The batches of each panel: the files that share one set of samples.",
        columns=(
            PANEL,
            BATCH,
            Column(
                "state",
                "string",
                "`used`, `waiting` (for chromosomes), `replaced`, `withdrawn` or `set aside`.",
            ),
            Column("files", "int", "Files of the batch that are in that state."),
            Column("samples", "int", "Samples in the batch."),
            Column("variants", "long", "Rows stored that have an ALT allele."),
            Column("strand", "string", "`same`, `flipped` or `mixed`, against the batches before it."),
            Column("lacks", "string", "The chromosomes that a waiting batch waits for."),
            Column("target", "boolean", "Whether this is the panel that the study analyses."),
        ),
        key=("panel", "batch"),
    ),
    Table(
        "genotype_files",
        "ingest",
        "The files that the lake holds.",
        columns=(
            PANEL,
            BATCH,
            Column("file", "string", "Its path, relative to the study file where it can be."),
            Column("format", "string", "The format that its content showed."),
            Column("fingerprint", "string", "The first 128 bits of its SHA-256."),
            Column("source", "string", "Its rows' value of `source` in `genotypes`."),
            Column("records", "long", "Records read."),
            Column("variants", "long", "Rows stored: one for each ALT allele."),
            Column("state", "string", "As in `batches`. A file that is only partly replaced is `used`."),
            Column("archived", "boolean", "Whether the file is no longer on disk."),
        ),
    ),
    Table(
        "sample_synonyms",
        "ingest",
        "The other names that the headers of the files in use give their samples, as Breedbase writes them.",
        columns=(
            PANEL,
            Column("name_in_file", "string", "The sample's name as the file has it."),
            Column("synonym", "string", "Another name for it."),
        ),
    ),
    IMPUTED_GENOTYPES,
    IMPUTED_SAMPLES,
    Table(
        "notes",
        "every stage",
        "A view of the ledger: what each stage dropped, assumed or skipped.",
        columns=(
            Column("stage", "string", "The stage."),
            Column("level", "string", "`note`, `warning` or `skipped`."),
            Column("text", "string", "What happened."),
            Column("count", "long", "How many things it happened to."),
        ),
    ),
)
