"""The study file's schema, the presets and deployment examples."""
