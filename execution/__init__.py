"""Running functions as tasks, on Spark or in a pool of local processes."""
