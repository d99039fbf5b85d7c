import gzip

import pytest

from ceara.formats.gene_tables import read_descriptions, read_expression
from ceara.formats.gff import read_gene_models
from ceara.genome.errors import InputError
from ceara.genome.transcripts import Transcript

PHYTOZOME = """##gff-version 3
Chromosome01 p gene 100 900 . - . ID=Manes.01G1.v6.1;Name=Manes.01G1
Chromosome01 p CDS 700 800 . - 1 ID=c1;Parent=Manes.01G1.1.v6.1
Chromosome01 p mRNA 100 900 . - . ID=Manes.01G1.1.v6.1;Name=Manes.01G1.1;Parent=Manes.01G1.v6.1
Chromosome01 p five_prime_UTR 801 900 . - . ID=u5;Parent=Manes.01G1.1.v6.1
Chromosome01 p CDS 200 300 . - 2 ID=c2;Parent=Manes.01G1.1.v6.1
Chromosome01 p three_prime_UTR 100 199 . - . ID=u3;Parent=Manes.01G1.1.v6.1
Chromosome01 p CDS 2000 2300 . - 0 Parent=lost
##FASTA
>1
"""
ENSEMBL = """1 e chromosome 1 5000 . . . ID=chromosome:1
1 e gene 10 90 . + . ID=gene:G1;Name=PSY2;description=synthase%3B_2;gene_id=G1
1 e mRNA 10 90 . + . ID=transcript:T1;Parent=gene:G1;transcript_id=T1
1 e lnc_RNA 10 90 . + . ID=transcript:T2;Parent=gene:G1;transcript_id=T2
1 e exon 10 90 . + . Parent=transcript:T1,transcript:T2
1 e CDS 20 49 . + 0 ID=CDS:P1;Parent=transcript:T1
2 e pseudogene 5 9 . + . ID=gene:G2;gene_id=G2
"""


def read(tmp_path, text):
    (tmp_path / "genes.gff3.gz").write_bytes(gzip.compress(text.replace(" ", "\t").encode()))
    return read_gene_models(str(tmp_path / "genes.gff3.gz"))


def test_phytozome_without_exon_lines(tmp_path):
    models = read(tmp_path, PHYTOZOME)
    exons, coding = ((100, 300), (700, 900)), ((200, 300), (700, 800))
    assert models.transcripts == {"1": [Transcript("Manes.01G1.1", "Manes.01G1", "-", exons, coding, 1)]}
    assert models.aliases["Manes.01G1.v6.1"] == models.aliases["Manes.01G1.1"] == "Manes.01G1"
    assert "line 8" in models.notes[0]


def test_ensembl_with_shared_exons(tmp_path):
    models = read(tmp_path, ENSEMBL)
    assert [(found.name, found.coding) for found in models.transcripts["1"]] == [
        ("T1", ((20, 49),)),
        ("T2", ()),
    ]
    assert models.genes.to_numpy().tolist() == [
        ["G1", "1", 10, 90, "+", "PSY2: synthase;_2"],
        ["G2", "2", 5, 9, "+", None],
    ]


@pytest.mark.parametrize(
    "text, message",
    [
        ("#x\n1 e gene 5\n", "line 2: GFF3 has 9 columns"),
        ("1 e gene 9 5 . + . ID=a\n", "line 1: '9' to '5' is no span"),
        ("1 e gene 1 5 . + . ID=a\n2 e gene 1 5 . + . ID=a\n", "line 2: the ID a is also on line 1"),
        ("1 e gene 1 9 . . . ID=a\n1 e CDS 1 9 . . 0 Parent=a\n", "line 1: a coding transcript needs"),
        ('1 e gene 1 5 . + . gene_id "a";\n', "this is GTF"),
        ("##gff-version 3\n", "has no genes"),
    ],
)
def test_bad_files_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_phytozomes_descriptions_and_an_expression_table(tmp_path):
    path = tmp_path / "table.txt"
    path.write_text(
        "#pacId\tlocusName\ttranscriptName\tarabi-defline\n1\tg\tg.1\t\n2\tg\tg.2\tkinase, putative\n"
    )
    assert read_descriptions(str(path))[0].to_dict() == {"g": "kinase, putative"}
    path.write_text("name,leaf,root,note\ng,0,2.5,x\n")
    assert read_expression(str(path))[0].to_dict("index") == {"g": {"leaf": 0, "root": 2.5}}
    path.write_text("gene,leaf\ng,1\nh,-1\n")
    with pytest.raises(InputError, match="line 3, column 'leaf': the value is negative"):
        read_expression(str(path))
