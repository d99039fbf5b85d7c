"""Which names and which DNA samples are one clone."""
