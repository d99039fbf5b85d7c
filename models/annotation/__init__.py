"""What variants do to genes, and which genes lie at a locus."""
