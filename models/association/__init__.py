"""Association scans on arrays: null models, marker tests, summaries of p-values, and loci."""
