"""Genomic prediction, and its accuracy by cross-validation."""
