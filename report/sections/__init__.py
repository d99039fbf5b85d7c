"""The report's sections, one module an area."""
