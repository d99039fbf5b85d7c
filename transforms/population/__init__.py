"""Scans of a panel for the population stage."""
