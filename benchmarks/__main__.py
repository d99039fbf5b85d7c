"""Run the benchmarks, and write their table into docs/performance.md."""

from __future__ import annotations

import argparse
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Bench, Result

AREAS = (
    "ingest", "markers", "kinship", "whole_study", "scaling", "incremental",
    "trials", "population", "association", "ancestry", "selection",
)  # fmt: skip
_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_HEADER = "| Work | Ceara | Peer | Result | Target | Met | Answers |\n|---|---|---|---|---|---|---|\n"


def _row(result: Result) -> str:
    cells = (result.work, result.ceara, result.peer, result.figure, result.target)
    return "| " + " | ".join(map(str, (*cells, "yes" if result.met else "**no**", result.check))) + " |\n"


def _run_area(area: str, bench: Bench) -> None:
    rows = []
    for result in importlib.import_module(f"benchmarks.{area}").run(bench):
        rows.append(_row(result))
        print(rows[-1], end="", flush=True)
    (bench.folder / f"{area}.json").write_text(json.dumps(rows))


def _write_section(area: str, rows: list[str]) -> None:
    """Replace the table between the area's two marks, and leave the others as they are."""
    marks = re.compile(rf"(<!-- {area} -->\n).*?(<!-- end -->)", re.DOTALL)
    _PAGE.write_text(
        marks.sub(lambda found: found[1] + _HEADER + "".join(rows) + found[2], _PAGE.read_text())
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"Default: all of {', '.join(AREAS)}.")
    parser.add_argument(
        "--size", choices=("quick", "full"), default="quick", help="Only full is written to the docs."
    )
    parser.add_argument(
        "--folder", type=Path, default=Path(__file__).parent / "work", help="Where the data is kept."
    )
    parser.add_argument("--in-this-process", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.areas) - set(AREAS):
        parser.error(f"no such area: {', '.join(unknown)}")
    bench = Bench(options.size, options.folder.absolute() / options.size)
    bench.folder.mkdir(parents=True, exist_ok=True)
    failed = []
    for area in options.areas or AREAS:
        if options.in_this_process:
            _run_area(area, bench)
            continue
        # A process each, so that one area's session and memory do not weigh on the next.
        own = [area, "--size", options.size, "--folder", str(options.folder), "--in-this-process"]
        if subprocess.run([sys.executable, "-m", "benchmarks", *own]).returncode:
            failed.append(area)
        elif options.size == "full":
            _write_section(area, json.loads((bench.folder / f"{area}.json").read_text()))
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
