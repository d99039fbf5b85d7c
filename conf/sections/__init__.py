"""The study file's sections, one module an area."""
