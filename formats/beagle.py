"""Run Beagle 5 on one chromosome, through files in a scratch folder.

Beagle sees no user's name or allele, and its positions are renumbered where it would refuse them: it takes
neither two variants at one position with the same letters, nor a position past 2^31.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from ceara.formats.genotypes.source import ReadOptions, Tally
from ceara.formats.genotypes.vcf import VcfSource
from ceara.formats.genotypes.writers import block_alleles
from ceara.formats.output import write_bgzf
from ceara.formats.streams import Split
from ceara.formats.vcf_writer import vcf_header, vcf_records
from ceara.genome.block import Block
from ceara.genome.errors import InputError

DEBIAN_JAR = "/usr/share/beagle/beagle.jar"
_LARGEST_POSITION = 2_000_000_000
_OVERLAP_CM = 2.0
Numbered = tuple[np.ndarray, Block]  # A block, and the number of each of its variants in the chromosome.


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    if java := (home and shutil.which("java", path=os.path.join(home, "bin"))) or shutil.which("java"):
        return java
    raise InputError("Beagle needs Java, which was not found. Install it, or set JAVA_HOME.")


@dataclass(frozen=True)
class Beagle:
    """How to run Beagle. The jar must be at the same path on every worker."""

    jar: str = DEBIAN_JAR
    seed: int = 1
    threads: int = 1
    iterations: int = 12
    effective_size: int = 1000
    window_cm: float = 40.0
    memory_gb: float | None = None

    def require_jar(self) -> None:
        if not os.path.isfile(self.jar):
            raise InputError(
                f"Beagle's jar is not at {self.jar}. Install Debian's beagle package, "
                "or give the path of the jar as imputation.beagle.jar."
            )

    def run(
        self, pos: np.ndarray, cm: np.ndarray, target: list[Numbered], reference: list[Numbered]
    ) -> Iterator[Numbered]:
        """The target's samples, complete and phased, at the reference's variants or else at their own.

        ``pos`` and ``cm`` place the numbered variants. A reference with gaps or unphased calls is phased
        first. The blocks that return have stand-ins for positions and alleles.
        """
        self.require_jar()
        steps = np.arange(len(pos))
        shrunk = pos // (1 + int(pos[-1]) // (_LARGEST_POSITION - len(pos)))
        places = np.maximum.accumulate(np.maximum(shrunk, 1) - steps) + steps
        with tempfile.TemporaryDirectory(prefix="ceara-beagle-") as name:
            folder = Path(name)
            with (folder / "map").open("w") as file:
                rising = cm - cm[0] + steps * 1e-8
                file.writelines(f"1 . {at:.8f} {place}\n" for at, place in zip(rising, places, strict=True))
            arguments = []
            if reference:
                _write_vcf(folder / "reference.vcf.gz", "r", places, reference)
                if any((block.phase() < 0).any() for _, block in reference):
                    self._start(folder, ["gt=reference.vcf.gz", *self._windows(cm, reference)])
                    (folder / "out.vcf.gz").replace(folder / "reference.vcf.gz")
                arguments.append("ref=reference.vcf.gz")
            _write_vcf(folder / "target.vcf.gz", "t", places, target)
            self._start(folder, ["gt=target.vcf.gz", *arguments, *self._windows(cm, target)])
            result = str(folder / "out.vcf.gz")
            for records in VcfSource(result).read(Split(result), ReadOptions(), Tally()):
                block = Block.of_records("1", records, target[0][1].sample_count)
                yield np.searchsorted(places, block.pos), block

    def _windows(self, cm: np.ndarray, blocks: list[Numbered]) -> list[str]:
        """Beagle stops at a window with one genotyped marker, so the overlap must span the widest gap."""
        genotyped = cm[np.concatenate([[0], *(numbers for numbers, _ in blocks), [len(cm) - 1]])]
        overlap = max(_OVERLAP_CM, 2.1 * float(np.diff(genotyped).max()))
        return [f"overlap={overlap:.3f}", f"window={max(self.window_cm, 2.5 * overlap):.3f}"]

    def _start(self, folder: Path, arguments: list[str]) -> None:
        heap = [f"-Xmx{max(round(1024 * self.memory_gb), 16)}m"] if self.memory_gb else []
        command = [find_java(), *heap, "-XX:+UseSerialGC", "-jar", os.path.abspath(self.jar), *arguments]
        command += ["map=map", "out=out", f"seed={self.seed % 2**63}", f"nthreads={self.threads}"]
        command += [f"iterations={self.iterations}", f"ne={self.effective_size}"]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode == 0 and (folder / "out.vcf.gz").exists():
            return
        said = (done.stderr.strip() or done.stdout).decode(errors="replace")
        lines = [line for line in said.splitlines() if line.strip() and not line.startswith("\tat ")]
        if "OutOfMemoryError" in said or done.returncode < 0:
            mend = "Give it more memory with imputation.beagle.memory_gb, or a shorter window_cm."
        else:
            mend = f"Check that {self.jar} is Beagle 5."
        raise InputError(f"Beagle stopped with status {done.returncode}: {' '.join(lines[:4])[:500]} {mend}")


def _write_vcf(path: Path, prefix: str, places: np.ndarray, blocks: list[Numbered]) -> None:
    def lines(numbers: np.ndarray, block: Block) -> np.ndarray:
        alleles, phased = block_alleles(block)
        return vcf_records(
            "1", places[numbers], ["A"] * len(block), ["C"] * len(block), alleles, phased=phased
        )

    header = vcf_header([f"{prefix}{at}" for at in range(blocks[0][1].sample_count)], {"1": None})
    write_bgzf(path, chain([header], (lines(*numbered) for numbered in blocks)))
