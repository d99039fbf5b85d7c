"""A stand-in for a SparkSession that runs each task in this process, so that most tests need no JVM.

It has only what a scan needs. Tasks are pickled on the way, as Spark would, and their rows are checked
against the declared schema. The end-to-end tests run the same code on real Spark.
"""

import pickle

import numpy as np
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql.pandas.types import to_arrow_schema


class InlineFrame:
    def __init__(self, partitions, schema):
        self._partitions = partitions
        self.schema = schema
        self.columns = schema.names

    def mapInArrow(self, function, schema):
        declared, sent = to_arrow_schema(schema), cloudpickle.dumps(function)

        def run(partition):
            for batch in pickle.loads(sent)(partition()):
                assert batch.schema.types == declared.types, (batch.schema, declared)
                yield batch

        return InlineFrame([lambda p=p: run(p) for p in self._partitions], declared)

    def toArrow(self):
        parts = [pa.Table.from_batches([b]).cast(self.schema) for p in self._partitions for b in p()]
        return pa.concat_tables([self.schema.empty_table(), *parts])

    def toPandas(self):
        return self.toArrow().to_pandas()


class InlineSpark:
    def __init__(self, cores=2):
        self.conf = {"spark.master": f"local[{cores}]"}
        self.jobs = 0

    def range(self, start, end, step, partitions):
        self.jobs += 1
        batches = [
            pa.RecordBatch.from_pydict({"id": ids})
            for ids in np.array_split(np.arange(start, end, step), partitions)
        ]
        return InlineFrame([lambda b=b: iter([b]) for b in batches], batches[0].schema)
