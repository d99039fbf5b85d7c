"""Diagnostic markers: discovering them, placing them on genotypes, and the SNPs that tag them."""
