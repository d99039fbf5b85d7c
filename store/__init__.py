"""Spark start-up, table declarations, Delta reads and writes, panels and the run ledger."""
