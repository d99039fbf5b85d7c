"""The headers under which people and programs write the columns that several kinds of table share."""

CLONE = (
    "germplasmName", "accession name", "accession", "clone name", "genotype", "germplasm", "taxa", "taxon",
    "variety", "cultivar", "entry name", "genotype name", "line", "clones",
    "designation", "germplasm designation", "variety name", "line name", "cultivar name", "genotypes", "genótipo",
    "genotyp", "clon", "klon", "variété", "variedad", "variedade", "sorte", "acesso", "accesión",
)  # fmt: skip
SAMPLE = ("sample name", "sample id", "sample names", "samples", "vcf sample", "FullSampleName", "DNA sample")
# These name a row only where no other header does.
ROW_NAME = ("clone id", "genotype id", "name", "id", "iid", "individual", "gid")
ROW_NUMBER = (
    "", "x", "1", "unnamed 0", "n", "no", "nr", "num", "number", "numero", "sn", "s no", "sl no", "row", "index",
    "order", "entry", "entry no",
)  # fmt: skip
MARKER = (
    "marker name", "marker id", "markers", "probeset id", "snp id", "snp name", "snp", "snps", "rs", "rs id",
    "locus", "locus name", "variant", "variant id", "assay", "assay id", "marqueur", "marcador",
)  # fmt: skip
CHROMOSOME = (
    "chr", "chromosome", "seqid", "chromosome name", "chr name", "chr id", "chrom id", "chromosome id",
    "chromosome number", "cromossomo", "cromosoma", "Chromosom", "seqname", "scaffold", "scaffold id", "contig",
)  # fmt: skip
POSITION = (
    "position bp", "pos bp", "bp", "bp position", "physical position", "phys pos", "base pair position",
    "chromosomal position", "position", "posição", "posición", "posizione", "map info", "coordinate",
    "chromosome start", "start",
)  # fmt: skip
