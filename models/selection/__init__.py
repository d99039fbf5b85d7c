"""From predictions to decisions: the index, crosses, recombinants, parentage and assays."""
