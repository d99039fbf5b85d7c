"""The parts of the ancestry stage."""
