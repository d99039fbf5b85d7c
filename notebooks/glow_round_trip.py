# Databricks notebook source
# MAGIC %md
# MAGIC # To Glow and back
# MAGIC
# MAGIC A panel leaves as a DataFrame in Glow's schema, and such a DataFrame comes in as a panel.
# MAGIC Neither needs Glow's jar.

# COMMAND ----------

import tempfile

import ceara
from ceara.demo import write_demo

# Name your own study file and lake here. Without them, the notebook simulates a small study.
STUDY, LAKE = None, None

path = STUDY or write_demo(tempfile.mkdtemp(), "tiny")
study = ceara.Study.open(path, lake=LAKE, spark=globals().get("spark"))
study.run("blups")

# COMMAND ----------

# MAGIC %md
# MAGIC ## Out

# COMMAND ----------

from ceara.glow import genotype_frame, phenotype_frame

phenotypes = phenotype_frame(study, [next(iter(study.settings.traits))], study.table("blups")["program"][0])
genotypes = genotype_frame(study, region="1", clones=phenotypes.index)
display(genotypes.drop("genotypes", "values").limit(5).toPandas())

# COMMAND ----------

# MAGIC %md
# MAGIC `genotypes.write.format("delta").save(...)` stores it. With `ceara[glow]` installed, Glow tests it as it is.

# COMMAND ----------

from importlib.util import find_spec

if find_spec("glow"):
    import glow

    scan = glow.gwas.linear_regression(genotypes.drop("genotypes"), phenotypes, values_column="values")
    display(scan.toPandas().nsmallest(5, "pvalue"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## In

# COMMAND ----------

from pathlib import Path

folder = Path(tempfile.mkdtemp())
(folder / "study.yaml").write_text("seed: 1\n")
returned = ceara.Study.open(folder / "study.yaml", spark=study.spark)
returned.add_genotypes("from_glow", genotypes)
returned.run("ingest")
display(returned.table("dosages").head())
