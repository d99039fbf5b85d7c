"""The whole study under spark-submit, and the entry point of each stage's file.

    spark-submit jobs/study.py study.yaml [STAGE ...] [--lake LAKE] [--force]
    spark-submit jobs/markers.py study.yaml [--lake LAKE] [--force]

It prints the JSON of ``ceara run --json``, and exits as that does.
"""

from __future__ import annotations

import argparse
import json
import logging
import os
import sys
from pathlib import Path

from ceara.conf.loading import load_settings
from ceara.execution.session import get_session
from ceara.genome.errors import CearaError
from ceara.jobs.runtime.ownership import default_lake
from ceara.jobs.runtime.runner import run_study
from ceara.store.opening import open_lake


def submit(stage: str | None = None) -> None:
    """Run a stage and what it needs; or the stages on the command line; or the whole study."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", type=Path)
    if stage is None:
        parser.add_argument("stages", nargs="*")
    parser.add_argument(
        "--lake", help="A path, a URI or catalog.schema. Default: lake/ beside the study file."
    )
    parser.add_argument("--force", action="store_true", help="Run the stages even if they are up to date.")
    options = parser.parse_args()
    logging.basicConfig(format="ceara: %(message)s")
    logging.getLogger("ceara").setLevel(logging.INFO)
    try:
        path = Path(os.path.abspath(options.study))
        settings, stages = load_settings(options.study), [stage] if stage else options.stages
        # Under spark-submit the session is there already, and may hold the credentials of object storage.
        spark = get_session() if "PYSPARK_GATEWAY_PORT" in os.environ else None
        lake = open_lake(options.lake or default_lake(path), path.parent, settings.spark, spark)
        result = run_study(settings, path.parent, lake, stages, options.force, study_file=path)
        print(json.dumps(result.as_json()))
    except CearaError as error:
        print(json.dumps(error.as_json()))
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    submit()
