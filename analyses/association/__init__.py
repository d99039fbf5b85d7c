"""The steps of the association stage."""
