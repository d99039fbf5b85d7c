"""The parts of the population stage."""
