"""Fuzz parsers with bounds checks on. An input may be refused, but only with an InputError.

Each input is made from its number alone: ``--first N --runs 1`` repeats it. After a hang or a crash of the
process, the input is still in the folder that the run names.
"""

import argparse
import faulthandler
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from itertools import count
from pathlib import Path

PARSERS = (
    "vcf",
    "bcf",
    "plink",
    "hapmap",
    "dosage_table",
    "call_table",
    "marker_map",
    "dart",
    "tables",
    "breeding_tables",
    "study",
)
HANG_SECONDS = 600  # Room for a first compilation on a busy machine.
SLOW_CPU_SECONDS = 5


def fuzz(parser, seconds, first, runs, folder):
    """Returns the number of distinct faults."""
    from tests.fuzz.targets import attempt, use_small_buffers

    def try_number(number):
        if (number - first) % 100 == 0:
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        started = time.process_time()
        return attempt(parser, random.Random(f"{parser} {number}"), scratch), time.process_time() - started

    use_small_buffers()
    scratch = folder / parser
    scratch.mkdir(parents=True, exist_ok=True)
    faults, accepted, done = set(), 0, 0
    deadline, started = time.monotonic() + seconds, time.process_time()
    for number in count(first):
        if done == runs or time.monotonic() > deadline:
            break
        done += 1
        try:
            read, spent = try_number(number)
            # The first time round may have compiled a kernel.
            assert spent < SLOW_CPU_SECONDS or try_number(number)[1] < SLOW_CPU_SECONDS, "too slow"
            accepted += read
        except Exception as error:
            place = (
                type(error),
                *((at.filename, at.lineno) for at in traceback.extract_tb(error.__traceback__)[-2:]),
            )
            if place not in faults:
                faults.add(place)
                kept = shutil.copytree(scratch, folder / f"{parser}-{number}", dirs_exist_ok=True)
                print(f"Input {number}, kept in {kept}:\n{traceback.format_exc(-4)}", flush=True)
    spent = time.process_time() - started
    print(
        f"{parser}: {done:,} inputs, {accepted:,} accepted, {len(faults)} faults, {spent:.0f} s of CPU",
        flush=True,
    )
    return len(faults)


def main():
    arguments = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    arguments.add_argument("parser", choices=(*PARSERS, "all"))
    arguments.add_argument("seconds", type=float, help="for each parser")
    arguments.add_argument("--first", type=int, default=0, help="the first input's number")
    arguments.add_argument("--runs", type=int, help="stop after this many inputs")
    arguments.add_argument("--folder", type=Path, help="where inputs are written, and faulty ones kept")
    options = arguments.parse_args()
    # Numba's cache does not tell checked kernels from unchecked ones, so these get their own.
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent / "__pycache__" / "bounds_checked")
    faulthandler.enable()
    folder = options.folder or Path(tempfile.mkdtemp(prefix="ceara-fuzz-"))
    print(f"Inputs are in {folder}", flush=True)
    chosen = PARSERS if options.parser == "all" else [options.parser]
    faults = sum(fuzz(parser, options.seconds, options.first, options.runs, folder) for parser in chosen)
    if not faults and not options.folder:
        shutil.rmtree(folder)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
