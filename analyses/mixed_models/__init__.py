"""Mixed models on labelled tables: formulas, checks of the input, and tidy results, around `models.reml`."""
