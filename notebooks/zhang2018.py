# Databricks notebook source
# MAGIC %md
# MAGIC # Zhang et al. 2018: structure, diversity and a scan of many traits
# MAGIC
# MAGIC Admixture groups, their diversity, a compressed mixed model, and the genes at its peaks. The study file needs
# MAGIC `preset: zhang2018`.

# COMMAND ----------

import tempfile

import ceara
from ceara.demo import write_demo

# Name your own study file and lake here. Without them, the notebook simulates a small study.
STUDY, LAKE = None, None

path = STUDY or write_demo(tempfile.mkdtemp(), "tiny", preset="zhang2018")
study = ceara.Study.open(path, lake=LAKE, spark=globals().get("spark"))

# COMMAND ----------

study.run("population", "association", "annotation")

# COMMAND ----------

# MAGIC %md
# MAGIC ## Groups, and the Fst between them

# COMMAND ----------

display(study.table("admixture_fits"))
display(study.table("fst"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## What the variants do: Table 1

# COMMAND ----------

display(study.table("effect_counts"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Loci, candidate genes and their expression

# COMMAND ----------

display(study.table("loci"))
display(study.table("candidate_genes"))
for picture in study.figures("annotation").values():
    display(picture)
