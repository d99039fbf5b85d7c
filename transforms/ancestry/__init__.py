"""Scans for local ancestry and genetic load."""
