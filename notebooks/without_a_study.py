# Databricks notebook source
# MAGIC %md
# MAGIC # From files to a crossing plan, with no study
# MAGIC
# MAGIC Each step is one function that takes and returns pandas. The files here are simulated; name your own instead.
# MAGIC Without a Spark session the work runs in local processes. On a cluster, give `read_genotypes` the session and a
# MAGIC `folder` that every machine can reach.

# COMMAND ----------

import tempfile
from pathlib import Path

import ceara
from ceara.models.simulation import DESIGNS, Simulation
from ceara.simulated_files import write_diagnostic_markers, write_panel, write_plots

folder = Path(tempfile.mkdtemp())
simulation = Simulation(DESIGNS["tiny"])
write_panel(simulation.gbs, folder / "gbs.vcf.gz")
write_diagnostic_markers(simulation, folder / "markers.tsv")
write_plots(simulation, folder / "plots.csv")

genotypes = ceara.read_genotypes(folder / "gbs.vcf.gz")
plots = ceara.read_plots(folder / "plots.csv", traits=["CO_334:0000092"], settings={"pool_programs": True})
display(plots.head())

# COMMAND ----------

# MAGIC %md
# MAGIC ## What came from the donor

# COMMAND ----------

markers = ceara.diagnostic_markers(genotypes, folder / "markers.tsv")
display(ceara.donor_dosages(genotypes, markers).to_frame())
display(ceara.segments(genotypes, markers).to_frame())

# COMMAND ----------

# MAGIC %md
# MAGIC ## Clone values, and the loci behind them

# COMMAND ----------

values = ceara.clone_values(plots)
display(values["trait_summaries"])
display(ceara.scan(genotypes, values)["association_scans"])

# COMMAND ----------

# MAGIC %md
# MAGIC ## Predictions, and the crosses to make

# COMMAND ----------

predictions = ceara.predict(genotypes, values)
display(predictions.to_frame())
display(ceara.plan_crosses(genotypes, predictions, settings={"crosses": 5}).to_frame().query("chosen"))
