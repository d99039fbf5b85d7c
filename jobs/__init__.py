"""One stage a file: read tables, call transforms and models, write tables."""
