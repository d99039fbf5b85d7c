"""What a breeder asks. Genotypes, tables and settings go in; named tables and notes come out."""
