"""Columns that the tables of several areas have."""

from ceara.store.tables.declaration import long, string

CHROM = string("chrom", "Chromosome, spelled as in the panel's first file.")
POS = long("pos", "Position, from 1.")
REF = string("ref", "REF allele; empty where the file has no letters.")
ALT = string("alt", "ALT allele; empty where the file has no letters.")
SITE = (CHROM, POS, REF, ALT)
CLONE = string("clone", "The clone's name.")
PANEL = string("panel", "The panel's name.")
START = long("start", "First position.")
END = long("end", "Last position.")
POPULATION = string("population", "The population in the samples file; `all` where it gives none.")
