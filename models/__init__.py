"""Statistics on arrays. No Spark, no files."""
