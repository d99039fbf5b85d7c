"""Field trials: from plots to models of each trial and across trials, and to one value for each clone."""
