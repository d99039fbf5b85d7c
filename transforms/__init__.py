"""Distributed computations: a panel in, a DataFrame out."""
