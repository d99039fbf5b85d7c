import pytest

from ceara.conf.loading import load_settings
from ceara.genome.errors import InputError

CLEAN = 'plots:\n  files: "Nyélé.csv"\n  pool_programs: true\nregions:\n  chr1: "1:25000000-"\ntraits: [DM]\n'
SAVED_AS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf16 without a mark": CLEAN.encode("utf-16-le"),
    "windows": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "tabs": CLEAN.replace("  ", "\t").replace(": ", ":\t").encode(),
    "no-break spaces": CLEAN.replace(" ", "\xa0").encode(),
    "curly quotes": CLEAN.replace(' "', " “").replace('"', "”").replace("[DM]", "[‘DM’]").encode(),
    "code fence": f"```yaml\n{CLEAN}```\n".encode(),
    "document marks": f"---\n{CLEAN}---\n".encode(),
    "windows comment": b"# ann\xe9e\n" + CLEAN.encode(),
    "yes": CLEAN.replace("true", "Yes").encode(),
    "empty section": (CLEAN + "markers:\n#  file: later.tsv\n").encode(),
}


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "study.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(tmp_path / "study.yaml")

    return load


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_study(load, way):
    assert load(SAVED_AS[way]) == load(CLEAN)


def test_names_keep_their_spelling(load):
    settings = load(
        "plots: {files: p.csv, trials: [007, 1E5, 2019.10, NO, 2019-07-18, 1:30, 4_62]}\ntraits: {ON: {}}"
    )
    assert settings.plots.trials == ["007", "1E5", "2019.10", "NO", "2019-07-18", "1:30", "4_62"]
    assert list(settings.traits) == ["ON"]


def test_numbers_and_anchors(load):
    settings = load(
        "seed: 010\nnames: {markers: 1e3}\ntraits:\n  a: &log {transform: log}\n  b: {<<: *log}\n"
    )
    assert (settings.seed, settings.names.markers, settings.traits["b"].transform) == (10, 1000, "log")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "plots:\n  files: b.csv\n", "line 7: 'plots' is already on line 1"),
        (CLEAN.replace("  pool", "\tpool"), "line 3 .* spaces, not tabs"),
        (
            CLEAN.replace("pool_programs", "pool_program"),
            "line 3: plots.pool_program: .* Did you mean pool_programs",
        ),
        (CLEAN.replace("  pool", "pool"), "Is it plots.pool_programs, with other indentation"),
        (CLEAN.replace("true", "maybe"), "line 3: plots.pool_programs: .* but it is 'maybe'"),
        (CLEAN.encode().replace("é".encode(), b"\x81"), "line 2: the text is not UTF-8"),
        ("genotypes:\n  gbs: *.vcf.gz\n", "line 2 .* quotes around a pattern"),
        ('samples: "C:\\data\\samples.csv"\n', "Write paths with /"),
        ("traits:\n  DM\n  RTWT\n", "line 2: the value runs on"),
        ("seed: 1\n---\nseed: 2\n", "splits it"),
        ("traits: &a {x: *a}\n", "refer to itself"),
        ("# nothing\n", "holds no settings"),
    ],
)
def test_mistakes_are_refused_with_their_line(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)
