"""Readers of genotype files. Each is a ``GenotypeSource``; ``detect`` chooses one by a file's content."""
