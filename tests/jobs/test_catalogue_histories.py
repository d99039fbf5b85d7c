"""Random histories of housekeeping, against a plain model of the catalogue's rules."""

import math
import shutil
from collections import defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest

from ceara import InputError
from tests.support import InProcess, open_study, write_vcf

SITES = range(100, 1700, 100)


@dataclass(eq=False)
class File:
    name: str
    samples: list
    sites: list
    calls: dict  # By sample and site; -1 is missing.
    arrived: int
    left: float = math.inf
    first_left: float = math.inf
    withdrawn: bool = False

    @property
    def batch(self):
        return frozenset(self.samples)

    @property
    def age(self):
        return self.arrived, self.first_left

    def replaces(self, old):
        shared = len(self.batch & old.batch)
        mostly_the_same = 2 * shared > min(len(self.samples), len(old.samples))
        is_later = old.left < math.inf and self.age > old.age and self.left >= old.first_left
        return is_later and shared and (self.arrived >= old.first_left or mostly_the_same)


def expected_columns(files, sample):
    """The model: each column that the sample should have, as its calls by site."""
    holders = [file for file in files if sample in file.samples]
    columns = [{batch} for batch in {file.batch for file in holders}]
    for batch in {file.batch for file in holders}:
        own = [file for file in holders if file.batch == batch]
        if newer := [new for new in holders if new.batch != batch and any(map(new.replaces, own))]:
            pair = {batch, max(newer, key=lambda file: file.age).batch}
            joined = set().union(*(column for column in columns if column & pair))
            columns = [column for column in columns if not column & pair] + [joined]
    for column in columns:
        calls = {}
        for site in SITES:
            here = [file for file in holders if file.batch in column and site in file.sites]
            if here:
                newest = max(here, key=lambda file: file.age)
                here = [file for file in here if file.batch == newest.batch]
                values = {old.calls[sample, site] for old in here if not any(f.replaces(old) for f in here)}
                if len(values := values - {-1}) == 1:
                    calls[site] = values.pop()
        yield calls


class History:
    def __init__(self, folder, seed):
        self.folder, self.random = folder, np.random.default_rng(seed)
        self.data, self.panel, self.step = "data", "p", 0
        self.files, self.withdrawn_samples, self.copies = [], [], []
        self.numbers, self.log = count(), []
        (folder / self.data).mkdir(parents=True)

    def pick(self, items):
        return items[self.random.integers(len(items))] if items else None

    def some(self, items, least):
        size = self.random.integers(min(least, len(items)), len(items) + 1)
        return [items[k] for k in self.random.permutation(len(items))[:size]]

    def new_name(self):
        return f"{self.pick('abcdefgh')}{next(self.numbers)}.vcf"

    def new_samples(self):
        return [f"C{next(self.numbers)}" for _ in range(self.random.integers(3, 6))]

    def path(self, file):
        return self.folder / self.data / file.name

    def write(self, file):
        matrix = [[file.calls[sample, site] for sample in file.samples] for site in file.sites]
        write_vcf(self.path(file), matrix, file.samples, pos=file.sites)

    def deliver(self, samples, sites=None, name=None):
        sites = sites or self.pick([list(SITES), sorted(self.some(list(SITES), 4))])
        calls = {(sample, site): int(self.random.integers(-1, 3)) for sample in samples for site in sites}
        self.files.append(File(name or self.new_name(), samples, sites, calls, self.step))
        self.write(self.files[-1])
        return self.files[-1]

    def on_disk(self):
        return self.pick([file for file in self.files if file.left == math.inf and not file.withdrawn])

    def remove(self, file):
        for path in [self.path(file), *(self.folder / self.data / n for f, n in self.copies if f is file)]:
            path.unlink(missing_ok=True)
        file.left, file.first_left = self.step, min(file.first_left, self.step)

    def add(self):
        checks = self.pick(self.files).samples[:1] if self.files and self.random.random() < 0.5 else []
        self.deliver(checks + self.new_samples())

    def add_markers(self):
        samples = self.pick(self.files).samples
        self.deliver(self.some(samples, len(samples)))

    def correct_under_a_new_name(self):
        old = self.pick(self.files)
        self.deliver(
            self.some(old.samples, 2) + self.pick([[], self.new_samples()]), self.pick([old.sites, None])
        )
        if old.left == math.inf and self.random.random() < 0.7:
            self.remove(old)

    def correct_in_place(self):
        if (old := self.on_disk()) and not any(file is old for file, _ in self.copies):
            dropped = [sample for sample in old.samples[:1] if sample not in self.withdrawn_samples]
            kept = [s for s in old.samples if s not in dropped or len(old.samples) < 3]
            self.files.remove(old)
            new = self.deliver(self.pick([old.samples, kept]), old.sites, old.name)
            new.arrived = old.arrived if new.batch == old.batch else self.step

    def archive(self):
        if file := self.on_disk():
            self.remove(file)

    def restore(self):
        if file := self.pick([file for file in self.files if file.left < math.inf]):
            file.left = math.inf
            self.write(file)

    def rename_file(self):
        if file := self.on_disk():
            file.name = self.path(file).rename(self.path(file).with_name(self.new_name())).name

    def rename_folder(self):
        self.data = (self.folder / self.data).rename(self.folder / f"data{self.step}").name

    def rename_panel(self):
        self.panel = f"p{self.step}"

    def copy_file(self):
        if file := self.on_disk():
            self.copies.append((file, f"z_copy{self.step}.vcf"))
            shutil.copy(self.path(file), self.folder / self.data / self.copies[-1][1])

    def copy_study(self):
        self.folder = shutil.copytree(self.folder, self.folder.with_name(f"copy{self.step}"))

    def withdraw_file(self):
        file = self.pick(self.files)
        if file.withdrawn or sum(not other.withdrawn for other in self.files) > 1:
            file.withdrawn = not file.withdrawn

    def withdraw_sample(self):
        self.withdrawn_samples = [] if self.withdrawn_samples else [self.pick(self.pick(self.files).samples)]

    def fail(self):
        file = self.deliver(self.some(self.pick(self.files).samples, 1) + self.new_samples())
        with pytest.raises(InputError, match="absent.csv"):
            self.study(samples="absent.csv").run("ingest")
        if self.random.random() < 0.6:
            self.remove(file)
            self.files.remove(file)

    def clean(self):
        self.study().clean(keep=1)

    def study(self, **settings):
        panel = {
            "files": f"{self.data}/*.vcf",
            "withdrawn_files": [file.name for file in self.files if file.withdrawn],
            "withdrawn_samples": self.withdrawn_samples,
        }
        return open_study(self.folder, InProcess(), genotypes={self.panel: panel}, **settings)

    def play(self, action):
        self.step += 1
        self.log.append(action)
        getattr(self, action)()
        study = self.study()
        study.run("ingest")
        table = study.table("dosages").set_index("pos").filter(regex="^C")
        found = defaultdict(list)
        for column in table:
            found[column.partition("#")[0]].append(table[column].dropna().astype(int).to_dict())
        files = [file for file in self.files if not file.withdrawn]
        samples = {sample for file in files for sample in file.samples} - {*self.withdrawn_samples}
        assert found.keys() == samples, self.log
        for sample in samples:
            expected = expected_columns(files, sample)
            assert sorted(map(str, found[sample])) == sorted(map(str, expected)), (sample, self.log)
        for file in files:
            for (sample, site), call in file.calls.items():
                is_alone = sum((sample, site) in other.calls for other in files) == 1
                if is_alone and call >= 0 and sample in samples:
                    assert call in [column.get(site) for column in found[sample]], self.log


ACTIONS = [
    *["correct_under_a_new_name", "archive"] * 2,
    *["add", "add_markers", "correct_in_place", "restore", "rename_file", "rename_folder", "rename_panel"],
    *["copy_file", "copy_study", "withdraw_file", "withdraw_sample", "fail", "clean"],
]


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 30))])
def test_the_lake_holds_what_the_model_holds(tmp_path, seed):
    history = History(tmp_path / "study", seed)
    for action in ["add", *history.random.permutation(ACTIONS)]:
        history.play(action)
