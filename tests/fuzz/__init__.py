"""A mutation fuzzer for every parser: ``python -m tests.fuzz PARSER SECONDS``."""
