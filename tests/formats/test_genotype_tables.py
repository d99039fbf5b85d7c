"""Tables of genotypes as laboratories and programs write them, with maps, and with cells that are no calls."""

import csv
import gzip
import random

import numpy as np
import pytest

from ceara.formats.genotypes import grid
from ceara.formats.genotypes.detect import open_source
from ceara.formats.genotypes.source import INVARIANT
from ceara.genome.errors import InputError
from tests.genotype_files import read_file

HAPMAP = "rs#,alleles,chrom,pos,strand,assembly#,center,protLSID,assayLSID,panelLSID,QCcode"
UNSTATED = "+,NA,NA,NA,NA,NA,NA"
RAW = "FID IID PAT MAT SEX PHENOTYPE"
SAMPLES = ("K1", "T3", "Z4")
DOSAGES = "1:5::=0,1,2;2:900::=2,NA,1"
BASES = "1:5:A:G=0,1,2;2:900:C:T=2,NA,1"


@pytest.fixture
def write(tmp_path):
    def write(text, name="calls"):
        """A bar ends a line."""
        (tmp_path / name).write_text(text.replace("|", "\n") + "\n", encoding="utf-8")
        return str(tmp_path / name)

    return write


@pytest.fixture
def read(write):
    return lambda text, **options: read_file(write(text), **options)


def said(content):
    return " ".join([*content.header.warnings, *content.tally.warnings, *content.tally.notes])


@pytest.mark.parametrize(
    "chrom", ["0", "00", "chr0", "Chr00", "0.0", "UN", "chrUn", "U", "Unknown", "---", "-9"]
)
def test_unplaced_markers_are_counted_whatever_the_spelling(read, chrom):
    for text in (
        f"{HAPMAP},K1|a,A/G,{chrom},1,{UNSTATED},R|b,A/G,2,7,{UNSTATED},G",
        f"snp,chr,pos,K1|a,{chrom},1,1|b,2,7,2",
        f"Line,a,b|chrom,{chrom},2|pos,1,7|K1,1,2",
    ):
        content = read(text)
        assert ([site[:2] for site in content.sites], content.tally.warnings) == (
            [("2", 7)],
            {grid.UNPLACED: 1},
        )


def test_names_on_no_chromosome_are_unplaced_but_scaffolds_are_not(read):
    content = read("Marker,K1|S0_5,1|SUN_9,1|chrUn_12:7,2|S10_3,0")
    assert (content.text, content.tally.warnings) == ("chrUn_12:7::=2;10:3::=0", {grid.UNPLACED: 2})


@pytest.mark.parametrize(
    "text, left_out",
    [
        (
            "Marker,chrom,pos,MAF,CallRate,K1,T3,Z4,Remarks|a,1,5,0.31,1,0,1,2,|b,2,900,0.2,1,2,NA,1,x",
            "'CallRate'",
        ),
        ("SNP;K1;T3;Z4;Fréquence;Moyenne|S1_5;0;1;2;0,5;1|S2_900;2;;1;0,75;1,5", "'Fréquence', 'Moyenne'"),
        ("SNP,K1,n_missing,T3,Z4|S1_5,0,0,1,2|S2_900,2,1,NA,1", "'n_missing'"),
        ("SNP,K1,T3,Z4,Min,Max,Total|S1_5,0,1,2,0,2,3|S2_900,2,NA,1,1,2,3", "'Min', 'Max', 'Total'"),
        ("SNP,Gene,Reads,K1,T3,Z4,He|S1_5,psy2,310,0,1,2,0.5|S2_900,,88,2,NA,1,0", "'Gene', 'Reads', 'He'"),
        ("No.,Assay,K1,T3,Z4|1,S1_5,0,1,2|2,S2_900,2,NA,1", "'No.'"),
        ("SNP,chr,pos,K1,T3,Z4,cM|a,1E+00,5,0,1,2,0|b,2.0,900,2,NA,1,0|Total,3,905,2,1,2,0", "'cM'"),
        ("Line,S1_5,S2_900|,copies,copies|K1,0,2|T3,1,NA|Z4,2,1", "line 2"),
        ("SNP,Index,K1,T3,Z4,Major,Obs.Het|S1_5,1,0,1,2,A,0.3|S2_900,2,2,NA,1,C,0.5", "'Index', 'Major'"),
        ("SNP,K1,T3,Z4|S1_5,0/0,0/1,1/1|S2_900,1/1,./.,1/0", ""),
        ("SNP,K1,T3,Z4,Chr,Position|a,0,1,2,1,5|b,2,NA,1,2,900", ""),
        ("SNP,K1,T3,Z4|S1_5,0,1,2|S2_900,2,NA,1|Total,2,1,3|Média,1,1,1.5", "'Média'"),
        ("SNP,chr,pos,K1,T3,Z4|a,1,5,0,1,2|b,2,900,2,NA,1|Mean,1.5,452.5,1,1,1.5", "'Mean'"),
        ("SNP,K1,T3,Z4|S1_5,0,1,2|S2_900,2,NA,1|Source: the laboratory", "footnotes"),
        ('"","Genotype","S1_5","S2_900"|"1","K1",0,2|"2","T3",1,NA|"3","Z4",2,1', "column 1"),
        (",Stock,S1_5,S2_900|7,K1,0,2|12,T3,1,NA|31,Z4,2,1", "column 1"),
        ("ID,Lignée,Famille,S1_5,S2_900|1,K1,f,0,2|2,T3,f,1,NA|3,Z4,g,2,1", "'ID', 'Famille'"),
        ("Line,S1_5,S2_900,Het,Total|K1,0,2,0,2|T3,1,NA,1,1|Z4,2,1,0.5,3", "'Total'"),
        ("Line,S1_5,S2_900|K1,0,2|T3,1,NA|Z4,2,1|MAF,0.5,0.25|Summe,3,3|Call rate,1,0.67", "'MAF', 'Summe'"),
        ("Line,S1_5,S2_900|Alleles,A/G,C/T|K1,0,2|T3,1,NA|Z4,2,1|* from two plates,,", "'Alleles'"),
        ("Line,a,b|Chromosome,1,2|Position,5,900|K1,0,2|T3,1,NA|Z4,2,1", ""),
        (f"{HAPMAP},K1,T3,Z4,MAF|a,A/G,1,5,{UNSTATED},0,1,2,0.5|b,C/T,2,900,{UNSTATED},2,N,1,0.25", "'MAF'"),
    ],
)
def test_rows_and_columns_that_are_no_genotypes_are_left_out_and_named(read, text, left_out):
    content = read(text)
    assert (content.header.samples, content.text, content.header.has_alleles) == (SAMPLES, DOSAGES, False)
    assert left_out in said(content)


@pytest.mark.parametrize(
    "name", ["Max", "Media", "Pic", "Ho", "Pat", "Clone", "MAF", "Freq2", "Macaxeira", "CR"]
)
def test_a_sample_named_like_a_heading_is_kept(read, name):
    for text in (
        f"SNP,{name},T3,Z4|S1_5,0,1,2|S1_7,2,0,0|S1_9,1,2,2",
        f"Line,S1_5,S1_7,S1_9|{name},0,2,1|T3,1,0,2|Z4,2,0,2",
    ):
        content = read(text)
        assert (content.header.samples, said(content)) == ((name, "T3", "Z4"), "")


def test_a_sample_without_calls_is_kept_and_a_polyploid_one_is_refused(read):
    assert read("SNP,K1,T3,Z4|S1_5,NA,1,|S1_9,NA,0,").header.samples == SAMPLES
    for text in ("SNP,K1,T3|S1_5,4,1|S1_9,3,0", "SNP,K1,T3|S1_5,AAGG,AG|S1_9,CCCT,CC"):
        with pytest.raises(InputError, match="column 'K1'"):
            read(text)


def test_a_rate_under_an_unknown_heading_is_no_sample(read):
    content = read("SNP,Anteil,K1,T3,Z4|" + "|".join(f"S1_{pos},0.{pos},0,1,2" for pos in range(11, 20)))
    assert (content.header.samples, "'Anteil'" in said(content)) == (SAMPLES, True)


KASP = (
    "KBiosciences grid report|Grid version,1.03|More information is available in the Genotyping file.||"
    "Project number,12|Plates,P1,P2||DNA \\ Assay,S1_5,S2_900|"
)


@pytest.mark.parametrize(
    "text, name",
    [
        (KASP + "K1,A:A,T:T|NTC,NTC,NTC|T3,G:A,Uncallable|,Empty,?|Z4,G:G,C:T", "KASP grid"),
        ("Plate,Well,SubjectID,S1_5,S2_900|P,A1,K1,A:A,T:T|P,A2,T3,A:G,Bad|P,A3,Z4,G:G,T:C", "KASP grid"),
        ("SNP,K1,T3,Z4,NTC|S1_5,A:A,A:G,G:G,?|S2_900,T:T,?,C:T,C:C", "KASP grid"),
        ("# fjFile = GENOTYPE|" + "# fjFavAllele\tS1_5\tG|" * 300 + "\tS1_5\tS2_900|K1\tA\tT|T3\tA/G\t-|Z4\tG\tT/C",
         "Flapjack genotypes"),
        ("SNP,Ancestral,K1,T3,Z4,Minor|S1_5,A,AA,AG,GG,G|S2_900,T,TT,NN,CT,C", "table of calls"),
        ("Marker K1 T3 Z4|S1_5 AA ag GG|S2_900 T N Y", "table of calls"),
        ("probeset_id,K1,T3,Z4,Chr_id,Start|AX-1,A/A,A/G,G/G,1,5|AX-2,T/T,---,C/T,2,900", "Axiom calls"),
        ("probeset_id,K1,T3,Z4,Chr_id,Start,Strand,Allele_A,Allele_B,Ref_Allele,Alt_Allele|"
         "AX-1,AA,AB,BB,1,5,+,A,G,G,A|AX-2,BB,NoCall,AB,2,900,-,G,A,C,T", "Axiom calls"),
        (f"{RAW} S1_5_G(/A) S2_900_T(/C)|f K1 0 0 0 -9 0 2|f T3 0 0 0 -9 1 NA|f Z4 0 0 0 -9 2 1", "PLINK raw"),
        (f"{RAW} 1:5:A:G_G 2:900:T:C_T|0 K1 0 0 1 2 0 2|0 T3 0 0 2 1 1 NA|0 Z4 0 0 1 1 2 1", "PLINK raw"),
        ("CHR SNP (C)M POS COUNTED ALT K1 T3 Z4|1 a 0 5 G A 0 1 2|2 b 0 900 T C 2 NA 1", "PLINK traw"),
    ],
    ids=lambda value: value[:20],
)  # fmt: skip
def test_tables_with_allele_letters(write, text, name):
    content = read_file(path := write(text))
    assert (content.header.samples, content.text, content.header.has_alleles) == (SAMPLES, BASES, True)
    assert open_source(path).format_name == name


def test_markers_of_one_allele_of_three_and_of_none_and_indels(read):
    content = read(
        "DNA \\ Assay,S1_1,S1_2,S1_3,S1_4,S1_5|K1,G:G,A:C,?,-:-,A:A|T3,G:G,C:T,?,TTA:-,-:-|Z4,?,A:?,?,TTA:TTA,A:G"
    )
    assert content.text == "1:1:G:.=0,0,NA;1:2:A:C=1,1,NA;1:2:A:T=0,1,NA;1:4:TTA:-=2,1,0;1:5:A:G=0,NA,1"
    assert content.tally.notes == {grid.NO_ALLELE: 1, INVARIANT: 1, "half-missing calls, read as missing": 1}


def test_axiom_codes(read):
    content = read(
        "#%affymetrix-algorithm-param-apt-opt-cel=x.CEL|"
        * 400
        + "probeset_id\tK1.CEL_call_code\tT3.CEL_call_code\tZ4.CEL_call_code\tChr_id\tStart\tHomHetX|"
        "AX-1\t0\t1\t2\t1\t5\t0|AX-2\t2\t-1\t1\t2\t900\t1|AX-3\t0\t0\t-2\t---\t---\t1"
    )
    assert (content.header.samples, content.text) == (("K1.CEL", "T3.CEL", "Z4.CEL"), DOSAGES)


def test_minus_one_is_missing_only_beside_twos(read):
    content = read("SNP,K1,T3,Z4|S1_5,0,1,2|S2_900,2,-1,1")
    assert (content.text, "-1 was read as a missing call" in said(content)) == (DOSAGES, True)
    with pytest.raises(InputError, match="add 1"):
        read("SNP,K1,T3,Z4|S1_5,0,1,-1|S2_900,1,-1,1")


def test_a_and_b_count_b_without_letters(read):
    content = read("Line,S1_5,S2_900|K1,A,B|T3,H,-|Z4,B,H")
    assert (content.text, content.header.has_alleles) == (DOSAGES, False)


@pytest.mark.parametrize(
    "text, expected",
    [
        (f"{RAW} S1_5_G S1_5_HET chr2:9_0 chr2:9_HET|f K1 0 0 0 -9 2 0 0 0", "1:5::G=2;chr2:9::0=0"),
        (f"{RAW} S1_5_g S1_5_domdev|f K1 0 0 0 -9 1 1", "1:5::G=1"),
        (f"{RAW} S1_5_A Scaffold_12_7_GAT 1:9:C:T_C|0 K1 0 0 0 -9 1.9 0 1".replace(" ", "\t"),
         "1:5::A=1.9;Scaffold_12:7::GAT=0;1:9::C=1"),
        (f"{RAW} S1_5_0(/A) S1_7_G(/.) S1_9_G(/T)|f K1 0 0 0 -9 0 2 2", "1:5:A:.=0;1:7:G:.=0;1:9:T:G=2"),
        (f"{RAW} S1_5_1(/2)|f K1 0 0 0 -9 2", "1:5::1=2"),
        ('"","S1_5_G","S1_9_0"|"K1",1,0', "1:5::G=1;1:9::0=0"),
        ("SNP,K1|S1_5_G,1|S1_9_T,0", "1:5::G=1;1:9::T=0"),
        ("CHR SNP (C)M POS COUNTED ALT K1|1 a 0 5 0 A 0|1 b 0 7 G . 2", "1:5:A:.=0;1:7:G:.=0"),
    ],
)  # fmt: skip
def test_plinks_counted_allele(read, text, expected):
    content = read(text)
    assert (content.header.samples, content.text, content.header.warnings) == (("K1",), expected, ())
    assert content.header.has_alleles == ("::" not in expected)


def test_a_raw_file_names_repeated_samples_by_family(read):
    assert read(f"{RAW} S1_5_G|f 1 0 0 0 -9 2|g 1 0 0 0 -9 0").header.samples == ("f_1", "g_1")


GAPIT = "taxa\tAX.1\tBobWhite_c12_34\tlost|K1\t0\t2\t0|T3\t1\tNA\t0|Z4\t2\t1\t0"


@pytest.mark.parametrize(
    "marker_map",
    [
        "SNP\tChromosome\tPosition|AX-1\t1\t5|BobWhite_c12_34\t2\t900|lost\t0\t1",
        "Marqueur;cM;Position (bp);Chr|BobWhite_c12_34;1,5;900;2|AX-1;0;5;1|lost;1;7;1|lost;1;8;1",
        "# fjFile = MAP|1\t5000|AX-1\t1\t5|BobWhite_c12_34\t2\t900",
        "1 AX-1 0 5|2 BobWhite_c12_34 0.5 900",
        "1\tAX-1\t0\t5\tA\tG|2\tBobWhite_c12_34\t0\t900\tC\tT",
        '"","chrom","pos"|"AX-1",1,5|"BobWhite_c12_34",2,9e+02',
    ],
)
def test_a_map_is_named_or_found(write, marker_map):
    path, map_path = write(GAPIT), write(marker_map, "map")
    write("f K1 0 0 0 -9|f T3 0 0 0 -9|f Z4 0 0 0 -9", "calls.fam")
    write("SNP,chrom,pos|other,1,5", "other map")
    for named in (None, map_path):
        content = read_file(path, marker_map=named)
        assert (content.header.samples, content.text) == (SAMPLES, DOSAGES)
        assert content.tally.warnings == {grid.UNPLACED: 1}
        assert ("found beside" in said(content)) == (named is None)
        assert open_source(path, named).companions() == (map_path,)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("SNP,K1,T3,Z4|a,0,1,2|b_x,2,NA,1", DOSAGES),
        ("#%x|probeset_id,K1,T3,Z4|a,0,1,2|b_x,2,-1,1", DOSAGES),
        ("DNA \\ Assay,a,b_x|K1,A:A,T:T|T3,A:G,?|Z4,G:G,C:T", BASES),
        (f"{RAW} a_G(/A) b_x_T(/C)|f K1 0 0 0 -9 0 2|f T3 0 0 0 -9 1 NA|f Z4 0 0 0 -9 2 1", BASES),
        (f"{HAPMAP},K1,T3,Z4|a,A/G,0,0,{UNSTATED},A,R,G|b_x,C/T,NA,NA,{UNSTATED},T,N,Y", BASES),
    ],
)
def test_a_map_places_every_kind_of_table(write, text, expected):
    assert read_file(write(text), marker_map=write("id,chr,bp|a,1,5|b_x,2,900", "map")).text == expected


def test_a_list_of_some_markers_beside_the_file_drops_none(write):
    write("marker,chrom,pos|Scaffold_1_5,Scaffold_1,5|Scaffold_1_7,Scaffold_1,7", "list")
    path = write("SNP,K1|Scaffold_1_5,0|Scaffold_1_7,1|Scaffold_2_9,2")
    assert (len(read_file(path).sites), open_source(path).companions()) == (3, ())


def test_without_one_sure_map_the_message_names_the_key(write):
    path = write("taxa,a,b|K1,0,2")
    with pytest.raises(InputError, match="hold no position.*marker_map"):
        read_file(path)
    with pytest.raises(InputError, match="lists none of them"):
        read_file(path, marker_map=write("SNP,chr,pos|c,1,5", "wrong"))
    write("SNP,chr,pos|a,1,5|b,1,9", "v6")
    newer = write("SNP,chr,pos|a,1,50|b,1,90", "v8")
    with pytest.raises(InputError, match="v6, v8.*marker_map"):
        read_file(path)
    assert read_file(path, marker_map=newer).text == "1:50::=0;1:90::=2"
    with pytest.raises(InputError, match="line 2.*base pairs"):
        read_file(path, marker_map=write("SNP,chr,pos|a,1,0.5|b,1,9", "genetic"))


@pytest.mark.parametrize(
    "text, cause",
    [
        ("[Header]|GSGT Version\t2.0.4|[Data]|\tK1\tT3|S1_5\tAA\tAB", "Illumina final report.*--make-bed"),
        ("SNP Name,Sample ID,Allele1 - Top,Allele2 - Top,Chr,Position|m,K1,A,G,1,5", "Illumina final report"),
        ("K1 K1 0 0 0 -9 A A C T|T3 T3 0 0 0 -9 A G 0 0", r"\.ped file.*--make-bed"),
        ("1 1_1 0 0 1 2 AA CT|1 1_2 0 0 2 1 AG 00", r"\.ped file"),
        ("f K1 0 0 0 -9 1 2 2 2", r"\.ped file"),
        ("1 S1_5 0 5 A A G A|1 S1_9 0 9 T T 0 0", r"\.tped file.*--make-bed"),
        ("K1 K1 S1_5 A A|T3 T3 S1_5 G A", r"\.lgen file"),
        ("1 S1_5 5 G A 0 0 1 0.1 0.9 0|1 S1_9 9 C T 0 0 1 0 0 1", r"Oxford \.gen"),
        ("0129|2210", "Eigenstrat"),
        ("A title|locus1|locus2|Pop|K1 , 0101 0102", "Genepop"),
        ("m1 m2|K1 1 3 4|K1 1 3 3|T3 1 -9 4|T3 1 -9 4", "STRUCTURE"),
        ("MasterPlate,MasterWell,Call,X,Y,SNPID,SubjectID|P,A01,A:G,1.2,1.1,S1_5,K1", "KASP list.*grid"),
        ("marker,sample,genotype|S1_5,K1,1|S1_5,T3,0", "long table"),
        ("Line,S1_5,S1_5,S1_9,S1_9|K1,A,G,C,C|T3,G,G,C,T", "two columns"),
        ("SNP,Chromosome,Position|a,1,5", "marker_map"),
        ("trait,variance|DM,10.3277|HI,0.59", "no known format"),
        ("chrom,pos,donor_allele|1,5,A", "holds no genotypes"),
        ("rep,plot_name,yield,height,score|1,UYT_2019_101,3.5,8,2|1,UYT_2019_102,4,9,1", "no known format"),
        ("K1,T3,pos,chr,SNP|0,1,5,1,a|2,1,9,1,b", "before the column 'SNP'"),
    ],
)
def test_formats_that_are_not_read_are_refused_by_name(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


# For each format: whether its rows are samples, the heading of the names, and the cells for 0, 1, 2 and missing.
WRITERS = {
    "dosages": (False, "Marker", ("0", "1", "2", "NA")),
    "gapit": (True, "taxa", ("0", "1", "2", "")),
    "axiom": (False, "probeset_id", ("0", "1", "2", "-1")),
    "axiom letters": (False, "probeset_id", ("AA", "AB", "BB", "NoCall")),
    "kasp": (True, "DNA \\ Assay", ("{0}:{0}", "{1}:{0}", "{1}:{1}", "Uncallable")),
    "flapjack": (True, "", ("{0}", "{0}/{1}", "{1}", "-")),
    "raw": (True, "IID", ("0", "1", "2", "NA")),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_random_tables_read_back(tmp_path, kind):
    turned, corner, spellings = WRITERS[kind]
    for seed in range(12):
        rng, folder = random.Random(seed), tmp_path / str(seed)
        folder.mkdir()
        samples = [f"{rng.choice(['TMS-', 'Kasé ', 'x'])}{number}" for number in range(rng.randint(3, 70))]
        places = [(str(rng.randint(1, 18)), pos) for pos in rng.sample(range(1, 10**9), rng.randint(2, 70))]
        letters = [sorted(rng.sample("ACGT", 2)) for _ in places]
        calls = np.array([[1, *rng.choices((0, 1, 2, -1), k=len(samples) - 1)] for _ in places])
        names = [f"S{chrom}_{pos}" for chrom, pos in places]
        if seed % 2:
            names = [f"assay-{number}" for number in range(len(places))]
            lines = [f"{name},{chrom},{pos}\n" for name, (chrom, pos) in zip(names, places, strict=True)]
            (folder / "map").write_text("SNP,Chr,Pos\n" + "".join(rng.sample(lines, len(lines))))
        if kind == "raw":
            names = [f"{name}_{alt}" for name, (_, alt) in zip(names, letters, strict=True)]
        rows = [[corner, *samples]]
        for name, pair, row in zip(names, letters, calls, strict=True):
            rows.append([name, *(spellings[call].format(*pair) for call in row)])
        if kind != "raw" and rng.random() < 0.5:
            rows = [[*row, f"{rng.random():.3f}" if at else "MAF"] for at, row in enumerate(rows)]
            rows.append(["Total", *(str(rng.randint(3, 99)) for _ in rows[0][1:])])
        if turned:
            rows = [list(row) for row in zip(*rows, strict=True)]
        if kind == "raw":
            rows = [["f" if at else "FID", *row] for at, row in enumerate(rows)]
        elif corner and rng.random() < 0.5:
            rows = [[str(at or ""), *row] for at, row in enumerate(rows)]
        with rng.choice((open, gzip.open))(folder / "calls", "wt", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=rng.choice("\t,;"), quoting=rng.choice((0, 1))).writerows(rows)
        content = read_file(folder / "calls", rng.choice((300, 1 << 20)))
        assert content.header.samples == tuple(samples), seed
        assert [site[:2] for site in content.sites] == places, seed
        assert np.array_equal(content.matrix("calls"), calls), seed
        if kind in ("kasp", "flapjack"):
            assert [list(site[2:]) for site in content.sites] == letters, seed
