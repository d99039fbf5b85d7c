"""Small simulated populations with known causes, for the association tests."""

import numpy as np

from tests.support import write_vcf


def structured_genotypes(rng, clones, markers, fst=0.1):
    """float32 markers x clones, from three Balding-Nichols populations that take turns."""
    ancestral, size = rng.uniform(0.2, 0.8, (markers, 1)), (1 - fst) / fst
    frequencies = rng.beta(ancestral * size, (1 - ancestral) * size, (markers, 3))
    return rng.binomial(2, frequencies[:, np.arange(clones) % 3]).astype(np.float32)


def linked_genotypes(rng, clones, markers, keep=0.9):
    """One chromosome, along which the correlation of two markers falls as ``keep`` to their distance."""
    alleles = rng.random((markers, clones, 2)) < 0.4
    for row in range(1, markers):
        alleles[row] = np.where(rng.random((clones, 2)) < keep, alleles[row - 1], alleles[row])
    return alleles.sum(axis=2).astype(np.float32)


def polygenic(rng, genotypes):
    """A trait with a heritability of one half, to which every marker adds a little."""
    genetic = rng.normal(size=len(genotypes)) @ genotypes
    return (genetic - genetic.mean()) / genetic.std() + rng.normal(size=genotypes.shape[1])


def vanraden(genotypes):
    p = genotypes.mean(axis=1, dtype=float) / 2
    centred = genotypes - 2 * p[:, None]
    return centred.T @ centred / (2 * p * (1 - p)).sum()


def write_linked_panel(folder, rng, clones=300, missing=0.0):
    """Three chromosomes of 200 markers, 200 kb apart. LD on the first is long: r2 is near 0.3 at 6 Mb."""
    genotypes = np.vstack([linked_genotypes(rng, clones, 200, keep) for keep in (0.98, 0.6, 0.6)])
    calls = np.where(rng.random(genotypes.shape) < missing, -1, genotypes).astype(int)
    chrom, pos = np.repeat(["1", "2", "3"], 200), np.tile(200_000 * np.arange(1, 201), 3)
    write_vcf(folder / "panel.vcf", calls, chrom=chrom, pos=pos)
    return genotypes, [f"S{index:03}" for index in range(clones)]
