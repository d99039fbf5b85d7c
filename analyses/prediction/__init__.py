"""The steps of the prediction stage."""
