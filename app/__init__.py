"""Ceara."""
