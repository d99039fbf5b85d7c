"""Population genetics of one panel."""
