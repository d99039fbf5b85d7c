import numpy as np
import pytest

from ceara.formats.aliases import read_aliases, read_header_synonyms
from ceara.formats.clone_values import read_clone_values
from ceara.formats.pedigree import read_pedigree
from ceara.formats.plots import read_plots
from ceara.formats.samples import read_samples
from ceara.genome.errors import InputError

DM = "dry matter content percentage|CO_334:0000092"
BREEDBASE = f"""\
"Date of Download: 2021-12-05"
"Search Parameters: Data Level:all"

programName,studyName,germplasmName,germplasmSynonyms,observationLevel,observationUnitDbId,replicate,blockNumber,{DM}
IITA,T1,A,"a1,a2",plot,1,1.0,1,30|32
IITA,T1,A,"a1,a2",plant,2,1,1,99
IITA,T1,B,,plot,3,2,1,"28.5,2019-07-18 10:00:00"
IITA,T2,,,plot,4,1,1,20
NRCRI,T2,007,,plot,5,1,1,.
"""


@pytest.fixture
def file(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize(
    "trait", [DM, "Dry matter content percentage", "CO_334:0000092", "old name|CO_334:0000092"]
)
def test_a_breedbase_download_needs_no_map(file, trait):
    plots = read_plots([file(BREEDBASE)])
    frame = plots.frame([trait])
    assert frame[["program", "trial", "clone", "replicate", "block", "line"]].values.tolist() == [
        ["IITA", "T1", "A", "1", "1", 5],
        ["IITA", "T1", "B", "2", "1", 7],
        ["NRCRI", "T2", "007", "1", "1", 9],
    ]
    np.testing.assert_array_equal(frame[trait], [31, 28.5, np.nan])
    assert plots.synonyms()["A"] == ("a1", "a2")
    notes = " ".join(plots.notes)
    assert "1 row(s) that are not plots" in notes and "1 row(s) without a clone (line 8)" in notes


def test_a_column_map_is_complete(file):
    columns = {"clone": "germplasmName", "trial": ["programName", "studyName"]}
    frame = read_plots([file(BREEDBASE)], columns=columns, trials=["IITA_T1"]).frame()
    assert (
        frame[["program", "trial", "replicate", "block"]].values.tolist()
        == [["all", "IITA_T1", None, None]] * 2
    )


def test_overlapping_downloads_count_each_plot_once(file):
    first = file(BREEDBASE, "first.csv")
    later = file(BREEDBASE.replace("1,1,.", "1,1,25"), "later.csv")
    assert list(read_plots([first, later]).frame([DM])[DM]) == [31, 28.5, 25]
    with pytest.raises(
        InputError, match="first.csv, line 5 and .*other.csv, line 5 give one plot two values"
    ):
        read_plots([first, file(BREEDBASE.replace("30|32", "40"), "other.csv")]).frame([DM])


def test_plots_without_a_trial_column(file):
    path = file("Accession,Site,Year,Rep,y\nA,North,2020,1,dead\nA,South,2020,1,2\n")
    frame = read_plots([path], missing=["Dead"]).frame(["y"])
    assert list(frame["trial"]) == ["North_2020", "South_2020"]
    np.testing.assert_array_equal(frame["y"], [np.nan, 2])


def test_mistakes_about_plots_name_the_nearest(file):
    with pytest.raises(InputError, match="no column is named 'dry mater content'.*CO_334:0000092"):
        read_plots([file(BREEDBASE)]).frame(["dry mater content"])
    with pytest.raises(InputError, match="plots.trials names 'T3'"):
        read_plots([file(BREEDBASE)], trials=["T3"])
    with pytest.raises(InputError, match="line 3, column 'trial': the plot has no trial"):
        read_plots([file("clone,trial\nA,T\nB,\n")])


@pytest.mark.parametrize(
    "text",
    [
        "<Trait>\tA\tB\t\n811\t1\t-999\n33-16\t2\t3\n",
        "<Covariate>\n<Trait> A B\n811 1 NaN\n33-16 2 3\n",
        "<Phenotype>\ntaxa\tfactor\tdata\tcovariate\nLine\tsite\tA\tB\n811\t1\t0\tNaN\n811\t2\t2\tNaN\n33-16\t1\t2\t3\n",
        '"","A","B"\n"811",1,NA\n"33-16",2,3\n',
        "B,Accession,family,A\n,811,x,1\n3,33-16,y,2\n",
    ],
)
def test_clone_values(file, text):
    values = read_clone_values(file(text))
    assert list(values.index) == ["811", "33-16"] and sorted(values.columns) == ["A", "B"]
    np.testing.assert_array_equal(values[["A", "B"]], [[1, np.nan], [2, 3]])


def test_the_sample_sheet(file):
    sheet = read_samples(
        file("Sample ID;Accession;Role;origin\n007;NA;Donor;Brazil\nNA;B;;\n007;;donor;Brazil\n")
    )
    assert list(sheet.columns) == ["sample", "clone", "population", "role", "origin"]
    assert sheet.values.tolist() == [["007", None, None, "donor", "Brazil"], ["NA", "B", None, None, None]]


def test_pedigrees(file):
    text = "Accession\tFemale_Parent\tMale_Parent\tCross_Type\nA\t\t\t\nB\tA\tUnknown\topen\nC\tB\t\tself\n"
    assert read_pedigree(file(text)).values.tolist() == [
        ["A", None, None, None],
        ["B", "A", None, "open"],
        ["C", "B", "B", "self"],
    ]


def test_aliases_and_synonyms(file):
    assert read_aliases(file('accession,synonyms\nA,"a 1, a2"\nB,\n')).values.tolist() == [
        ["a 1", "A"],
        ["a2", "A"],
    ]
    header = '##fileformat=VCFv4.0\n##SynonymsOfAccessions=" A=(a 1, a(2)) B 7=(b)"\n#CHROM\n'
    assert read_header_synonyms(file(header)) == {"A": ("a 1", "a(2)"), "B 7": ("b",)}


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_samples, "sample,role\nA,doner\n", "line 2, column 'role': 'doner' is no role"),
        (read_samples, "sample,clone\nA,X\nB,Y\nA,Z\n", "line 4.*also on line 2"),
        (read_pedigree, "clone,female,male\nA,B,\nB,A,\n", "its own ancestor"),
        (read_pedigree, "clone,female,male\nA,B,\nA,C,\n", "line 3.*other parents"),
        (read_clone_values, "clone,y\nA,1\nA,2\n", "line 3.*also on line 2"),
        (read_clone_values, "clone,y\nA,1\nB,2\nC,dead\n", "line 4.*not a number"),
        (read_clone_values, "A,1.5\nB,2.5\n", "no header"),
    ],
)
def test_contradictions_are_refused(file, read, text, message):
    with pytest.raises(InputError, match=message):
        read(file(text))


def test_real_files_read_unedited(shared):
    data = shared / "data"
    plots = read_plots([str(data / "breedbase/iita_phenotype.csv")]).frame(["CO_334:0000092"])
    assert (len(plots), plots["trial"].nunique()) == (2533, 9)
    assert len(read_pedigree(str(data / "breedbase/iita_pedigree.txt"))) == 963
    assert read_clone_values(str(data / "maize/mdp_traits.txt")).shape == (301, 3)
    assert read_clone_values(str(data / "maize/mdp_population_structure.txt")).shape == (286, 3)
    workbook = read_plots([str(data / "embrapa/Phenotyping2.xlsx")]).frame(["DMC"])
    assert len(workbook) == 2336 and workbook["DMC"][0] == 34.17
