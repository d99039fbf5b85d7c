"""Association scans of clone values."""
