"""Limits on input, well above real use, so that a damaged file is refused before it fills the memory."""

MAX_POSITION = (1 << 40) - 1  # A site key holds the position in 40 bits.
MAX_SAMPLES = 1_000_000
MAX_ALLELES = 255  # ALT alleles of one record.
MAX_ROWS_AT_POSITION = 10_000
MAX_LINE_BYTES = 64 << 20
MAX_HEADER_BYTES = 128 << 20
MAX_IDLE_LINES = 2_000_000  # Blank and comment lines in one part of a file.
MAX_CHROMOSOMES = 200_000
