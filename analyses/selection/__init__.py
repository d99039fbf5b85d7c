"""Which clones to advance, which to cross, and which markers to assay. ``decisions.select`` runs every part."""
