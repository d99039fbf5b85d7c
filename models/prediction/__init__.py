"""Genomic prediction from de-regressed clone values, and its cross-validation."""
