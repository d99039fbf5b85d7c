"""Run the benchmarks, and write their tables into docs/performance.md and docs/accuracy.md."""

from __future__ import annotations

import argparse
import importlib
import json
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import Bench, Breakdown, Result

AREAS = (
    "ingest", "markers", "kinship", "whole_study", "engines", "catalog", "scaling", "incremental",
    "trials", "programme", "later_trials", "mixed_models", "population", "association", "ancestry", "selection",
    "cycles", "large", "one_trait", "scaffolds",
)  # fmt: skip
_PAGES = [Path(__file__).parents[1] / "docs" / name for name in ("performance.md", "accuracy.md")]
_HEADER = ("Work", "Ceara", "Peer", "Result", "Target", "Met", "Answers")


def _line(cells: Sequence[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |\n"


def _heading(header: Sequence[str]) -> str:
    return _line(header) + "|---" * len(header) + "|\n"


def _row(result: Result, size: str) -> str:
    met = "set for the full size" if size == "quick" else "yes" if result.met else "**no**"
    return _line((result.work, result.ceara, result.peer, result.figure, result.target, met, result.check))


def _run_area(area: str, bench: Bench) -> None:
    tables = {area: _heading(_HEADER)}
    for found in importlib.import_module(f"benchmarks.{area}").run(bench):
        if isinstance(found, Breakdown):
            text = tables[found.section] = _heading(found.header) + "".join(map(_line, found.rows))
        else:
            tables[area] += (text := _row(found, bench.size))
        print(text, end="", flush=True)
    (bench.folder / f"{area}.json").write_text(json.dumps(tables))


def _write_section(section: str, table: str) -> None:
    """Replace the table between the section's two marks, and leave the others as they are."""
    marks = re.compile(rf"(<!-- {section} -->\n).*?(<!-- end -->)", re.DOTALL)
    pages = [page for page in _PAGES for _ in marks.finditer(page.read_text())]
    if len(pages) != 1:
        raise SystemExit(f"The docs need one <!-- {section} --> mark, with <!-- end --> after it.")
    pages[0].write_text(marks.sub(lambda found: found[1] + table + found[2], pages[0].read_text()))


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
            for section, table in json.loads((bench.folder / f"{area}.json").read_text()).items():
                _write_section(section, table)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
