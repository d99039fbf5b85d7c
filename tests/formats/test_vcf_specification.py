"""The VCF specification's own files: valid ones agree with bcftools, and invalid ones never crash."""

import re
import subprocess

import numpy as np

from ceara.genome.errors import InputError
from tests.genotype_files import read_file


def bcftools_rows(bcftools, path):
    """Sites and calls, or None if bcftools cannot read the file or it has no diploid genotypes."""
    query = [bcftools, "query", "-u", "-f", r"%CHROM\t%POS\t%REF\t%ALT[\t%GT]\n", path]
    done = subprocess.run(query, capture_output=True, text=True)
    if done.returncode:
        return None
    sites, calls = [], []
    for chrom, pos, ref, alts, *cells in (line.split("\t") for line in done.stdout.splitlines()):
        genotypes = [re.split("[/|]", cell.lstrip("/|")) for cell in cells]
        if not cells or max(map(len, genotypes)) > 2:
            return None
        if alts == "." and any(set(gt) == {"0"} for gt in genotypes):
            sites.append((chrom, int(pos), ref.upper(), "."))
            calls.append([0 if set(gt) == {"0"} else -1 for gt in genotypes])
        for number, alt in enumerate(alts.split(","), 1):
            if alt not in "*.":
                sites.append((chrom, int(pos), ref.upper(), alt.upper()))
                calls.append([-1 if "." in gt else gt.count(str(number)) * 2 // len(gt) for gt in genotypes])
    return sites, calls


def test_valid_files_agree_with_bcftools(shared, program):
    compared, faults = 0, []
    for path in sorted((shared / "inputs/hts-specs").glob("*/passed/*.vcf")):
        expected = bcftools_rows(program("bcftools"), path)
        try:
            content = read_file(path)
        except InputError as error:
            if not re.search("no samples|ploidy [3-9]", str(error)) or (expected and expected[0]):
                faults.append(f"{path}: {error}")
            continue
        if expected and expected[0]:
            compared += 1
            sites = [(chrom, pos, ref, alt.upper()) for chrom, pos, ref, alt in content.sites]
            if sites != expected[0] or not np.array_equal(content.matrix("calls"), expected[1]):
                faults.append(f"{path} differs from bcftools")
    assert not faults, "\n".join(faults)
    assert compared >= 39  # The rest have no genotypes, or polyploid ones.


def test_invalid_files_are_read_or_refused(shared):
    outcomes = set()
    for path in sorted((shared / "inputs/hts-specs").glob("*/failed/*.vcf")):
        try:
            read_file(path)
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
