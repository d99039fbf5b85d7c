"""The vocabulary: chromosomes, regions, packed calls, errors."""
