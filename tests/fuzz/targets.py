"""Each parser's seed files, and what must hold of whatever it accepts."""

import gzip
import io
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import openpyxl

from ceara.formats import streams
from ceara.formats.tables import read_table
from ceara.genome.errors import InputError
from ceara.genome.limits import MAX_POSITION
from ceara.genome.records import RECORD_SCHEMA
from tests.fuzz import study_files
from tests.fuzz.mutations import mutated, stored
from tests.genotype_files import BCF_RECORDS, bcf_bytes, read_file

CASES = Path(__file__).parents[1] / "cases"
RICH_VCF = b"""##fileformat=VCFv4.2
##contig=<ID=1,length=5000000000>
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c d e f g h i j k
1 5 . A C . . . GT 0|1 1|0 0|0 1|1 .|. 0/1 0/0 ./. 1/1 0|1 1|0
1 6 m A C,*,G . . DP=9;DR2=0.5,0,1 GT 0|1 3|2 0 1 . 0/1 0/0 ./1 1/1 0|3 1|0
1 7 m A C . . AR2=0.3 GT:AD:DP:DS 0/1:1,2:3:1 0/0:9,0:9:0.01 ./. . 1/1:0,1 1/1:.:.:2 0/0 0/1 0/1 0/1 0/1
1 4000000000 m AT A . . . DS:GP 1:0,1,0 0.5:.5,.5,0 . 2 0 1e-3 1.9999 0 0 1 1
""".replace(b" ", b"\t")
TWO_ROWS = b"""*,*,*,*,*,*,P1,P1
AlleleID,CloneID,Chrom_v6,ChromPos_v6,Strand_v6,SNP,K1,T3
9|F|0--12:A>G,9,Chr01,112,Minus,,1,0
9|F|0-12:A>G-12:A>G,9,Chr01,112,Minus,12:A>G,1,1
8|F|0--3:C>T,8,,0,,,-,1
8|F|0-3:C>T-3:C>T,8,,0,,3:C>T,-,0
"""
PLINK = {
    ".bed": b"\x6c\x1b\x01" + bytes([0xE4, 2, 0x1B, 3, 0xFF, 1]),
    ".bim": b"1\tm1\t0\t5\tG\tA\n1\t.\t0.5\t4000000000\t0\tC\n2 m3 0 1e+05 AT A\n",
    ".fam": b"".join(b"f s%d 0 0 0 -9\n" % number for number in range(5)),
}
CALL_TABLES = [
    b"KBiosciences grid report\nPlates,P1\n\nDNA \\ Assay,S1_5,S2_9\nK1,A:A,TA:-\nNTC,NTC,NTC\nT3,G:A,?\n",
    b"# fjFile = GENOTYPE\n\tS1_5\tS2_9\nK1\tA\tT\nT3\tA/G\t-\nZ4\tH\tT/C\n",
    b"#%guid=1\nprobeset_id\tChr_id\tStart\tK1.CEL\tT3.CEL\nAX-1\t1\t5\t0\t-1\nAX-2\t---\t---\t2\t1\n",
    b"probeset_id,K1,T3,Chr_id,Start,Strand,Allele_A,Allele_B\nAX-1,AA,AB,1,5,-,A,G\nAX-2,BB,NoCall,2,9,+,C,T\n",
    b"chrom,pos,ref,alt,K1,T3\n1,5,G,A,AG,GG\n1,9,C,T,CC,N\n",
    b"K1 K1 0 0 0 -9 A A C T\nT3 T3 0 0 0 -9 A G 0 0\n",
    b"1 S1_5 5 G A 0 0 1 0.1 0.9 0\n1 S1_9 9 C T 0 0 1 0 0 1\n",
]
MAPS = [
    b"SNP,Chr,Position\na,1,5\nb-1,2,1e+05\n",
    b"1 a 0 5\n0 b-1 0.5 9\n",
    b"# fjFile = MAP\na\t1\t5\nb-1\t2\t9\n",
]
TABLES = [
    b'Date of Download,2021\n\nclone,trial,yield\n007,"a, b",1.5\nNA-1,a,NA\n1E5,b,"2,5"\nTotal,,4\n',
    b"sep=;\r\nClone;Trial;Yield\r\nK\xe9;a;1,5\r\nT3;b;1.234,5\r\n",
    b"<Trait>\tclone\tyield\nK1\t1\t-999\nT3\t2\t4\n",
    b"<Phenotype>\ntaxa\tfactor\tdata\nclone\ttrial\tyield\nK1\ta\t3\n",
    b'"clone" "yield"\n"1" "K 1" 3\n"2" "T3" 1e+05\n',
    "clone\tyield\r\nK1\t3\r\n".encode("utf-16"),
]


@cache
def seeds(parser):
    if parser == "vcf":
        packed = gzip.decompress((CASES / "bgzip_complete.vcf.gz").read_bytes())
        return [*(path.read_bytes() for path in sorted(CASES.glob("*.vcf"))), packed, *[RICH_VCF] * 20]
    if parser == "bcf":
        return [bcf_bytes(BCF_RECORDS), *(bcf_bytes([record] * 2) for record in BCF_RECORDS)]
    if parser == "hapmap":
        two_letters = (
            b"rs#,alleles,chrom,pos,strand,assembly#,a,b\nm,+/-,1,1e+05,-,v6,+-,0\nn,A/G,2,7,+,v6,A/G,NN\n"
        )
        return [(CASES / "hapmap_iupac.hmp.txt").read_bytes(), two_letters]
    if parser == "dart":
        return [(CASES / "dart_one_row.csv").read_bytes(), TWO_ROWS]
    if parser == "dosage_table":
        return [
            b"Marker\tK1\tT3\nS1_5\t0\t1.25\nS1_9\tNA\t2\nchr2:1e+05\t1\t1\n",
            b'"";"S1_5";"S1_9"\r\n"K1";0;1,5\r\n"T3";;2\r\n',
            b"chrom,pos,ref,alt,K1,T3\n1,5,A,G,0,1\n1,5,A,T,2,.\n",
            b"FID IID PAT MAT SEX PHENOTYPE 1:5_A S1_9_G\nf K1 0 0 0 -9 0 2\nf T3 0 0 0 -9 1 NA\n",
            b"FID\tIID\tPAT\tMAT\tSEX\tPHENOTYPE\t1:5_0(/A)\t1:5_HET\tS1_9_G(/T)\n0\tK1\t0\t0\t0\t-9\t0\t0\t1.5\n",
            b"CHR SNP (C)M POS COUNTED ALT 0_K1 0_T3\n1 a 0 5 G . 2 2\n2 b 0 900 T C 2 NA\n",
            b",SNP,MAF,K1,Max,Z4,Note\n1,S1_5,0.5,0,1,2,\n2,S2_9,0.25,2,NA,1,x\n,Mean,0.4,1,1,1.5,\n",
            b"Line,a,b,Het\nchrom,1,2,\npos,5,900,\nK1,0,2,0\nT3,1,NA,1\nMin,0,2,0\nMean,0.5,2,0.5\n",
            b"rs#,alleles,chrom,pos,strand,a,b\nm,A/G,0,1,+,0,1\nn,A/G,2,7,+,2,NA\n",
        ]
    return {"plink": list(PLINK.values()), "tables": TABLES, "call_table": CALL_TABLES, "marker_map": MAPS}[
        parser
    ]


def check_genotypes(path, rng):
    options = rng.choice(({}, {}, {"min_depth": 2, "max_depth": 8}, {"ds_counts_ref": True}))
    content = read_file(path, **options)
    for block in content.blocks:
        records = block.parts[0].records
        records.validate(full=True)
        assert records.schema == RECORD_SCHEMA
        assert ((block.pos >= 0) & (block.pos <= MAX_POSITION)).all()
        calls, dosages = block.calls(), block.dosages()
        assert np.array_equal(records["called"], (calls >= 0).sum(axis=1))
        assert not ((dosages < 0) | (dosages > 2) | (np.isnan(dosages) & (calls >= 0))).any()
        assert np.array_equal(block.haplotypes().sum(axis=2)[calls == 2], calls[calls == 2])
    if rng.random() < 0.2:
        size = path.stat().st_size // rng.choice((2, 3, 5)) + 1
        try:
            in_splits = read_file(path, size, **options)
        except InputError as error:
            raise AssertionError("the file reads whole, but not in splits") from error
        assert in_splits.text == content.text


@cache
def _workbook_parts():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["title"], ["clone", "trial", "yield"], ["007", 2019, 1.5], ["K1", True, None]):
        book.active.append(row)
    book.save(file)
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "theme" not in name}


def _workbook(rng):
    parts, file = _workbook_parts(), io.BytesIO()
    chosen = rng.choice([*parts, *["xl/worksheets/sheet1.xml"] * 8, None])
    with zipfile.ZipFile(file, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, mutated(part, rng, [part]) if name == chosen else part)
    return file.getvalue() if chosen else mutated(file.getvalue(), rng, TABLES)


def check_table(path, rng):
    options = rng.choice(({}, {"required": ("clone",)}, {"headerless": ["clone", "trial", "yield"]}))
    table = read_table(str(path), **options)
    assert len(table.frame) == len(table.lines) == len(table)
    for column in range(min(len(table.columns), 5)):
        assert len(table.names(column)) == len(table)
        for parse in (table.numbers, table.integers):
            with suppress(InputError):
                assert len(parse(column)) == len(table)


def use_small_buffers(change=setattr):
    """So that small inputs cross the edges of chunks, and no time goes on clearing megabytes."""
    change(streams, "_PIECE_BYTES", 200)
    change(streams.line_chunks, "__defaults__", (500,))


def attempt(parser, rng, folder):
    """Write one damaged input into the folder and read it. Returns whether it was accepted."""
    for old in folder.iterdir():
        old.unlink()  # Writing over a file makes some file systems flush it.
    if parser in study_files.PARSERS:
        return study_files.attempt(parser, rng, folder)
    known, path = seeds(parser), folder / "input"
    if parser == "plink":
        chosen, path = rng.choice(list(PLINK)), folder / "input.bed"
        for ending, data in PLINK.items():
            path.with_suffix(ending).write_bytes(mutated(data, rng, known) if ending == chosen else data)
    elif parser == "marker_map":
        path.write_bytes(b"taxa,a,b.1\nK1,0,2\nT3,1,NA\n")
        (folder / "map").write_bytes(stored(mutated(rng.choice(known), rng, known), rng))
    elif parser == "tables" and rng.random() < 0.15:
        path.write_bytes(_workbook(rng))
    else:
        path.write_bytes(stored(mutated(rng.choice(known), rng, known), rng))
    try:
        (check_table if parser == "tables" else check_genotypes)(path, rng)
    except InputError:
        return False
    return True
