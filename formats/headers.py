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
