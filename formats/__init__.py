"""Bytes to arrays and back. No Spark."""
