"""Local ancestry: donor segments from markers or haplotypes, and what follows from them."""
