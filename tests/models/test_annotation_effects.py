"""Effect classes against bcftools csq, and against translating whole mutant transcripts."""

import subprocess
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ceara.formats.fasta import Fasta
from ceara.formats.gff import read_gene_models
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.transcripts import Transcript
from ceara.models.annotation.candidates import candidate_genes, log10_folds
from ceara.models.annotation.effects import ChromosomeEffects

# The class of the first of these terms that bcftools gives for any transcript.
BCFTOOLS_CLASSES = {
    "frameshift": {"frameshift"},
    "in_frame": {"inframe_deletion", "inframe_insertion", "inframe_altering"},
    "nonsynonymous": {"missense", "stop_gained", "stop_lost", "start_lost"},
    "synonymous": {"synonymous", "stop_retained"},
    "5_prime_utr": {"5_prime_utr", "start_retained"},
    "3_prime_utr": {"3_prime_utr"},
    "coding": {"coding_sequence"},
    # Beside an exon, bcftools may name only the splice region, or nothing.
    "intron": {"intron", "splice_region", "splice_donor", "splice_acceptor", "."},
}
# Folder, position: Ceara's class, and why it is not that of bcftools 1.16.
EXCEPTIONS = {
    ("ENST00000227471", 6609): (
        "frameshift",
        "One base is inserted between an exon and a 2-base intron. Ceara gives it to the exon; "
        "bcftools names only the splice acceptor.",
    ),
    ("ENST00000341065", 16427): (
        "intron",
        "An intronic deletion whose REF is padded into the exon. bcftools calls the padding synonymous; "
        "the file's own comment says that it should not.",
    ),
    ("ENST00000428061", 18): (
        "in_frame",
        "26 bases replace 20 across the start codon. bcftools says start_lost; Zhang's table classes "
        "every coding indel by its length.",
    ),
    ("ENST00000557788", 90): (
        "frameshift",
        "38 coding bases are deleted from an immunoglobulin segment, which bcftools does not translate.",
    ),
    ("ENST00000573035-bt2212", 374): (
        "frameshift",
        "CAAG to CT loses two bases. The file expects frameshift, which bcftools 1.16 gets wrong.",
    ),
}


def classify(transcripts, bases, variants):
    pos, ref, alt = zip(*variants, strict=True)
    found = ChromosomeEffects(transcripts, bases).classify(np.array(pos), pa.array(ref), pa.array(alt))
    return pa.table(found).to_pandas()


def bcftools_calls(bcftools, vcf, fasta, gff):
    steps = [
        ["norm", "-m-", "-Ou", vcf],
        ["csq", "-l", "-f", fasta, "-g", gff, "-Ou"],
        ["query", "-f", "%CHROM %POS %REF %ALT %BCSQ\n"],
    ]
    data = b""
    for step in steps:
        data = subprocess.run([bcftools, *step], input=data, capture_output=True, check=True).stdout
    for chrom, pos, ref, alt, calls in map(str.split, data.decode().splitlines()):
        terms = {term for call in calls.split(",") for term in call.split("|")[0].split("&")}
        yield chrom, (int(pos), ref, alt), next(name for name, own in BCFTOOLS_CLASSES.items() if own & terms)


def test_classes_agree_with_bcftools(shared, program):
    differences, agreed = {}, 0
    for folder in sorted((shared / "data/variant_effects").glob("ENS*")):
        fasta = next(folder.glob("*.fa"))
        models, genome = read_gene_models(str(fasta.with_suffix(".gff"))), Fasta.open(str(fasta))
        if folder.name == "ENST00000000001":  # bcftools 1.16 cannot read this file's identifiers.
            found = classify(
                models.transcripts["example"],
                partial(genome.fetch, "example"),
                [(1, "A", "T"), (3, "GGC", "G")],
            )
            assert found["effect"].tolist() == ["nonsynonymous", "frameshift"]
            continue
        for vcf in folder.glob("*.vcf"):
            for chrom, variant, expected in bcftools_calls(
                program("bcftools"), vcf, fasta, fasta.with_suffix(".gff")
            ):
                effect = classify(
                    models.transcripts[chromosome_key(chrom)], partial(genome.fetch, chrom), [variant]
                )["effect"][0]
                agreed += effect == expected
                if effect != expected:
                    differences[folder.name, variant[0]] = effect
    print(agreed, "agree")
    assert differences == {key: effect for key, (effect, _) in EXCEPTIONS.items()}
    assert agreed >= 70


def reverse(sequence):
    return sequence.translate(str.maketrans("ACGT", "TGCA"))[::-1]


# Each amino acid's codons, written apart from the table under test.
FAMILIES = (
    "TTT TTC,TTA TTG CTT CTC CTA CTG,ATT ATC ATA,ATG,GTT GTC GTA GTG,TCT TCC TCA TCG AGT AGC,CCT CCC CCA CCG,"
    "ACT ACC ACA ACG,GCT GCC GCA GCG,TAT TAC,TAA TAG TGA,CAT CAC,CAA CAG,AAT AAC,AAA AAG,GAT GAC,GAA GAG,"
    "TGT TGC,TGG,CGT CGC CGA CGG AGA AGG,GGT GGC GGA GGG"
)
FAMILY = {codon: family for family in FAMILIES.split(",") for codon in family.split()}
EXONS, CODING = ((11, 20), (31, 70), (91, 101), (121, 170)), ((40, 70), (91, 101), (121, 150))


def protein(genome, strand, phase):
    spliced = "".join(genome[start - 1 : end] for start, end in CODING)
    spliced = (reverse(spliced) if strand == "-" else spliced)[phase:]
    return [FAMILY[spliced[at : at + 3]] for at in range(0, len(spliced) - 2, 3)]


@pytest.mark.parametrize("strand, phase", [("+", 0), ("-", 0), ("+", 1), ("-", 2)])
def test_every_snp_of_a_gene_against_its_translation(strand, phase):
    genome = "".join(np.random.default_rng(phase).choice(list("ACGT"), 180))
    variants = [(pos, ref, alt) for pos, ref in enumerate(genome, 1) for alt in "ACGT" if alt != ref]
    coding = [pos for start, end in CODING for pos in range(start, end + 1)][:: int(strand + "1")]
    whole_codons = coding[phase : len(coding) - (len(coding) - phase) % 3]
    expected = []
    for pos, _, alt in variants:
        same = protein(genome[: pos - 1] + alt + genome[pos:], strand, phase) == protein(
            genome, strand, phase
        )
        if pos in coding:
            expected.append(
                "coding" if pos not in whole_codons else "synonymous" if same else "nonsynonymous"
            )
        elif any(start <= pos <= end for start, end in EXONS):
            expected.append("5_prime_utr" if (pos < 40) == (strand == "+") else "3_prime_utr")
        else:
            expected.append("intron" if 11 <= pos <= 170 else "intergenic")
    effects = partial(
        classify, [Transcript("t", "g", strand, EXONS, CODING, phase)], lambda a, b: genome[a - 1 : b]
    )

    assert effects(variants)["effect"].tolist() == expected
    swapped = effects([(pos, alt.lower(), ref) for pos, ref, alt in variants])
    assert swapped["effect"].tolist() == expected and set(swapped["assembly_allele"]) == {"alt"}


def test_indels_odd_alleles_and_overlapping_transcripts():
    #         1   5    10   15   20   25   30   35
    genome = "CCCCATGGCAAAGGTAAGTCCAGTTTTGGTAACCCC"
    gene = Transcript("t", "g", "+", ((3, 13), (24, 34)), ((5, 13), (24, 32)))
    other = Transcript("n", "lnc", "+", ((15, 35),), ())
    cases = {
        (0, "", ""): "intergenic",
        (4, "C", "CG"): "5_prime_utr",
        (8, "GCAA", "G"): "in_frame",
        (8, "G", "GT"): "frameshift",
        (9, "", ""): "coding",
        (9, "G", "T"): "coding",  # The assembly has neither.
        (9, "C", "<DEL>"): "coding",
        (13, "GG", "G"): "frameshift",  # Written in the splice site, but it is the exon's G that is lost.
        (14, "GT", "G"): "intron",
        (18, "G", "A"): "intron",
        (32, "A", "AT"): "3_prime_utr",
        (35, "C", "T"): "noncoding_exon",
        (99, "C", "T"): "intergenic",
    }
    found = classify([other, gene], lambda a, b: genome[a - 1 : b], cases)
    assert found["effect"].tolist() == list(cases.values())
    assert found["type"][:3].tolist() == ["other", "indel", "indel"]
    assert found["assembly_allele"][4:6].tolist() == [None, "neither"]
    assert found["detail"][8] == "splice_site"
    assert found["gene"][-4:].tolist() == ["g", "g", "lnc", None]
    assert classify([gene], None, [(9, "C", "T"), (9, "CA", "C")])["effect"].tolist() == [
        "coding",
        "frameshift",
    ]
    assert classify([], None, [(9, "C", "T")])["effect"].tolist() == ["intergenic"]


@pytest.mark.parametrize(
    "lead, expected",
    [
        (10_500, {"a": "inside", "b": "downstream"}),
        (50_500, {"c": "inside"}),
        (30_000, {"b": "upstream", "c": "upstream"}),
        (99_000, {"d": "downstream"}),
    ],
)
def test_zhangs_rule(lead, expected):
    starts = np.array([10_000, 14_000, 50_000, 70_000])
    genes = pd.DataFrame(
        {"gene": list("abcd"), "start": starts, "end": starts + 1000, "strand": list("+-++")}
    )
    found = candidate_genes(genes, lead, 51_000, 70_000, 5000).set_index("gene")
    assert found.loc[found["adjacent"], "lead_is"].to_dict() == expected
    assert set(found.index[found["in_span"]]) == {"c", "d"}


def test_folds_are_against_the_genes_own_mean():
    assert log10_folds(pd.DataFrame([[0.99, 99.99, np.nan]])).iloc[0, :2].tolist() == pytest.approx([-1, 1])
