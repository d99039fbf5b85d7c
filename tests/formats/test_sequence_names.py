import pytest

from ceara.formats.fasta import Fasta
from ceara.formats.gff import read_gene_models

REFSEQ = """NW_7.1 RefSeq region 1 900 . + . ID=a;Name=1;chromosome=1;genome=genomic
NW_7.1 RefSeq gene 10 90 . + . ID=gene-S;Name=S
NC_1.1 RefSeq region 1 5000 . + . ID=b;Name=1;chromosome=1;genome=chromosome
NC_1.1 RefSeq gene 10 90 . + . ID=gene-A;Name=A
NC_1.1 RefSeq mRNA 10 90 . + . ID=rna-A;Parent=gene-A;product=kinase%2C%20transcript%20variant%20X1
NC_1.1 RefSeq exon 10 90 . + . Parent=rna-A
NC_2.1 RefSeq region 1 5000 . + . ID=c;linkage-group=LG2;genome=chromosome
NC_2.1 RefSeq gene 10 90 . + . ID=gene-B;Name=B
3 Ensembl chromosome 1 5000 . . . ID=chromosome:3;Alias=CM3.1,NC_3.1
3 Ensembl gene 10 90 . + . ID=gene-C;Name=C
""".replace(" ", "\t")


@pytest.fixture
def models(tmp_path):
    (tmp_path / "genes.gff3").write_text(REFSEQ)
    return read_gene_models(str(tmp_path / "genes.gff3"))


@pytest.mark.parametrize(
    ("chromosomes", "keys"),
    [
        (["chr1", "Chromosome02", "3"], ["1", "2", "3"]),
        (["NC_1.1", "LG2", "NC_3.1"], ["nc_1.1", "lg2", "nc_3.1"]),
    ],
)
def test_genes_follow_the_names_of_the_genotypes(models, chromosomes, keys):
    named = models.named_as(chromosomes)
    assert dict(named.genes[["gene", "chrom"]].values) == dict(zip("ABCS", [*keys, "nw_7.1"], strict=True))
    assert [named.transcripts[key][0].gene for key in keys] == list("ABC")
    assert list(named.genes["description"].dropna()) == ["kinase"]


@pytest.mark.parametrize(
    "title",
    [
        "NC_1.1 Manihot esculenta cultivar AM560-2 chromosome 1, M.esculenta_v8, whole genome shotgun sequence",
        "NC_1.1 Manihot esculenta chromosome LG1, whole genome shotgun sequence",
        "ENA|OX1|OX1.1 Manihot esculenta genome assembly, chromosome: 1",
        "seq1 [organism=Manihot esculenta] [chromosome=1]",
        "GWHA1\tOriSeqID=Chr01\tLen=4",
    ],
)
def test_a_fasta_header_names_its_chromosome(tmp_path, title):
    scaffold = "NW_7.1 Manihot esculenta chromosome 1 unlocalized genomic scaffold, v8"
    (tmp_path / "genome.fa").write_text(f">{scaffold}\nTTTT\n>{title}\r\nACGT\n")
    fasta = Fasta.open(str(tmp_path / "genome.fa"))
    assert fasta.fetch("chr1") == fasta.fetch(title.split()[0]) == "ACGT"


def test_a_fasta_of_bare_accessions_takes_the_names_in_the_gff(tmp_path, models):
    (tmp_path / "genome.fa").write_text(
        ">NC_1.1\nA\n>2\nC\n>NC_3.1\nG\n>x chromosome 4,\nT\n>y chromosome 4,\nT\n"
    )
    fasta = Fasta.open(str(tmp_path / "genome.fa")).also_named(models.sequences)
    assert [fasta.fetch(chrom) for chrom in ("1", "NC_2.1", "3")] == list("ACG")
    assert "4" not in fasta
