"""Seeds and checks for the study file, and for the tables that are read for their meaning."""

from ceara.conf.loading import load_settings
from ceara.formats.aliases import read_aliases, read_header_synonyms
from ceara.formats.clone_values import read_clone_values
from ceara.formats.pedigree import read_pedigree
from ceara.formats.plots import read_plots
from ceara.formats.samples import read_samples
from ceara.genome.errors import InputError
from tests.fuzz.mutations import mutated

STUDY = """\
preset: wolfe2019
genotypes:
  gbs: {files: [a.vcf, "b*.vcf"], min_depth: 2}
markers: {file: m.tsv, tag_threshold: 5e2}
regions:
  chr1: “1:25000000-”
plots:
  files:
    - p.csv  # all
  columns: {clone: name, trial: [site, year]}
traits:
  DM: &score {range: [1, 5]}
  HI: {<<: *score, formula: "DM / (DM + 1)"}
names: {sample_patterns: ['(.+)_r']}
prediction:
  folds: 5
""".encode()
PLOTS = b"""Date,2021

programName,studyName,germplasmName,germplasmSynonyms,observationLevel,observationUnitDbId,rep,dm|CO_334:0000092
P,T,A,"a,b",plot,1,1.0,30|32
P,T,A,,plot,1,1,
P,U,B,,plant,2,2,"2.5,2019-07-18 10:00"
"""


def _plots(path):
    plots = read_plots([path])
    assert plots.frame(["dm"])[["program", "trial", "clone"]].notna().all(axis=None)
    assert set(plots.synonyms()) <= set(plots.clones())


def _unique(frame, column):
    names = frame.reset_index()[column]
    assert names.is_unique and names.notna().all()


TABLES = (
    (PLOTS, _plots),
    (b"clone;site;year;dm\nA;N;2020;1,5\nB;S;2021;NA\n", _plots),
    (
        b"sample,clone,pop,role,origin\ns1,A,p,donor,x\ns2,,p,,\n",
        lambda path: _unique(read_samples(path), "sample"),
    ),
    (
        b"Accession\tFemale\tMale\tCross_Type\nA\t\t\t\nB\tA\t\tself\n",
        lambda path: _unique(read_pedigree(path), "clone"),
    ),
    (b'accession,synonyms\nA,"a, b"\nB,\n', read_aliases),
    (b'##\n##SynonymsOfAccessions=" A=(a, b) B=(c)"\n', read_header_synonyms),
    (b'"","a","b"\n"K",1,NA\n"T",2,3\n', read_clone_values),
    (b"<Covariate>\n<Trait>\tQ1\tQ2\nK\t0.5\t-999\nT\t1\t0\n", read_clone_values),
    (b"<Phenotype>\ntaxa\tfactor\tdata\nTaxa\tsite\ty\nK\ta\t3\nK\tb\t4\n", read_clone_values),
)
PARSERS = {"study": ((STUDY, load_settings),), "breeding_tables": TABLES}


def attempt(parser, rng, folder):
    """Write one damaged input into the folder and read it. Returns whether it was accepted."""
    seed, read = rng.choice(PARSERS[parser])
    (folder / "input").write_bytes(mutated(seed, rng, [seed]))
    try:
        read(str(folder / "input"))
    except InputError:
        return False
    return True
