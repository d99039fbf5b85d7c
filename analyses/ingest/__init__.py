"""The parts of the ingest stage: which files are new, reading them, and their batches."""
