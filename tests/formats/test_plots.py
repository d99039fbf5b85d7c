"""Plot files as breeding software and people write them."""

import numpy as np
import pandas as pd
import pytest

from ceara.formats.clone_values import read_clone_values
from ceara.formats.plots import read_plots
from ceara.genome.errors import InputError


@pytest.fixture
def file(tmp_path):
    def write(content, name="plots.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return str(tmp_path / name)

    return write


def trial(seed=0, **columns):
    """Six clones in two replicates."""
    values = np.random.default_rng(seed).normal(30, 3, 12).round(1)
    return pd.DataFrame({"clone": list("ABCDEF") * 2, "rep": np.repeat([1, 2], 6), **columns, "DM": values})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("TRIAL_INSTANCE,ENTRY_TYPE,DESIGNATION,REP_NO,PLOT_NO,BLOCK_NO\n1,Check entry,A,2,7,3", "plots A 2 3 check"),
        ("ID,LOCATION,PLOT,REP,IBLOCK,UNIT,ENTRY,TREATMENT\n1,FARGO,101,2,3,1,5,A", "FARGO A 2 3 -"),
        ("EXPT,PLOT,CHECKS,BLOCK,ENTRY,TREATMENT\nE1,101,2,3,2,A", "E1 A - 3 check"),
        ("plots,r,block,trt\n101,2,3,A", "plots A 2 3 -"),
        ("trial_name,accession_name,block_number,is_a_control,rep_number\nT,A,3,1,2", "T A 2 3 check"),
        ("Experiment Name,Occurrence Name,Designation,Entry Type,Replicate,Blk\nX,O1,A,Test,2,3", "O1 A 2 3 test"),
        ("Ensaio;Genotipo;Repeticao;Bloco\nT;A;2;3", "T A 2 3 -"),
        ("Essai;Variété;Bloc;Sous-bloc\nT;A;2;3", "T A 2 3 -"),
        ("trial,clone,Rep #,block,inc.block,control\nT,A,2,1,3,drought", "T A 2 1_3 -"),
        ("studyName,germplasmName,replicate,rep_number\nT,A,,2", "T A 2 - -"),
    ],
)  # fmt: skip
def test_headers_of_breeding_software(file, text, expected):
    row = read_plots([file(text + "\n")]).frame().iloc[0]
    assert [
        row[label] or "-" for label in ("trial", "clone", "replicate", "block", "entry_type")
    ] == expected.split()


@pytest.mark.parametrize(
    ("header", "first", "second", "names"),
    [
        ("Exp Title,Env", "X,North", "Y,North", ["North X", "North Y"]),
        ("trial,year,season", "T,2024,wet", "T,2024,dry", ["T wet", "T dry"]),
        ("trial,site,env", "T,North,wet", "T,North,dry", ["T wet", "T dry"]),
        ("trial,site,env", "T,North,E1", "T,South,E2", ["T North", "T South"]),
        ("TRIAL_INSTANCE", "1", "2", ["plots 1", "plots 2"]),
        ("program,trial", "P,T", "Q,T", ["T P", "T Q"]),
    ],
)
def test_one_name_in_two_environments_is_two_trials(file, header, first, second, names):
    path = file(f"clone,{header}\nA,{first}\nA,{second}\n")
    assert list(read_plots([path], pool_programs=True).frame()["trial"]) == names
    assert len(read_plots([path], pool_programs=True, trials=names[:1]).frame()) == 1
    assert len(read_plots([path], pool_programs=True, trials=names[0].split()[:1]).frame()) == 2


@pytest.mark.parametrize(
    ("paths", "columns", "names"),
    [
        (["2024/plots.csv", "2025/plots.csv"], {}, ["2024/plots", "2025/plots"]),
        (["plots.csv", "late/plots.csv"], {}, ["plots", "late/plots"]),
        (["a/raw/plots.csv", "b/raw/plots.csv"], {}, ["a/raw/plots", "b/raw/plots"]),
        (["plots.csv", "plots.txt"], {}, ["plots.csv", "plots.txt"]),
        (["2024/plots.csv", "2025/plots.csv"], {"trial": "AYT"}, ["AYT 2024", "AYT 2025"]),
        (["y2024.csv", "y2025.csv"], {"site": "North"}, ["North 2024", "North 2025"]),
        (["north.csv", "south.csv"], {"trial": "AYT", "plot": range(12)}, ["AYT north", "AYT south"]),
    ],
)
def test_namesakes_in_two_files_are_two_trials(file, paths, columns, names):
    for folder, step in (("here", 1), ("moved/there", -1)):
        written = [file(trial(seed, **columns), f"{folder}/{path}") for seed, path in enumerate(paths)]
        frame = read_plots(written[::step]).frame(["DM"])
        assert frame.groupby("trial")["DM"].agg(list).to_dict() == {
            name: list(trial(seed)["DM"]) for seed, name in enumerate(names)
        }


def test_one_trial_may_come_in_several_files(file):
    whole = trial(trial="T", height=range(100, 112))
    by_replicate = [file(whole[:6], "first.csv"), file(whole[6:], "second.csv")]
    by_trait = [file(whole.drop(columns=trait), f"no_{trait}.csv") for trait in ("DM", "height")]
    for paths in (by_replicate, by_trait):
        frame = read_plots(paths).frame(["DM", "height"])
        assert (
            frame[["trial", "DM", "height"]].values.tolist()
            == whole[["trial", "DM", "height"]].values.tolist()
        )


@pytest.mark.parametrize("labels", [["clone"], ["clone", "rep"], ["clone", "rep", "trial"]])
def test_a_copy_counts_once_however_it_was_saved(file, labels):
    plots = trial(trial="T")[[*labels, "DM"]]
    resaved = plots.sample(frac=1, random_state=1).iloc[:, ::-1].to_csv(sep=";", decimal=",", index=False)
    paths = [file(resaved, "plots - Copy.csv"), file(plots)]
    frame = read_plots(paths).frame(["DM"])
    assert list(frame["DM"]) == list(plots["DM"]) and set(frame["trial"]) <= {"T", "plots"}
    assert list(read_plots([file(pd.concat([plots, plots]))]).frame(["DM"])["DM"]) == list(plots["DM"])


def test_a_cumulative_file_adds_only_its_new_plots_and_a_correction_is_refused(file):
    first, both = trial(trial="T1"), pd.concat([trial(trial="T1"), trial(1, trial="T2")])
    assert list(read_plots([file(first), file(both, "all.csv")]).frame(["DM"])["DM"].sort_values()) == sorted(
        both["DM"]
    )
    corrected = first.assign(DM=first["DM"].mask(first.index == 3, 20))
    with pytest.raises(InputError, match="plots.csv, line 5 and .*new.csv, line 5 give one plot two values"):
        read_plots([file(first), file(corrected, "new.csv")]).frame(["DM"])


@pytest.mark.parametrize(
    "rows",
    [
        "Média,,T,30\nDesvio padrão,,T,2\nFonte: caderno de campo",
        "Moyenne,1,T,31\nMin,1,T,28\nMax,1,T,32",
        "Summe,2,T,180",
        "A Total,,T,61\nMean of 6 clones,,T,30\nTotal rep 1,1,T,180",
        "A,Mean,T,30\nB,Mean,T,31",
        "A,,Overall,30",
        "LSD (5%),,,n.s.\n* lodged in May,,,\nrecorded by Ada,,,",
        "Filler,1,T,30\nBORDER_2,2,T,31\nbordadura,2,T,",
    ],
)
def test_rows_that_are_no_plots_are_left_out_and_counted(file, rows):
    plots = read_plots([file(trial(trial="T").to_csv(index=False) + rows + "\n")])
    assert list(plots.frame(["DM"])["DM"]) == list(trial()["DM"])
    counts = [int(note.split("left out ")[1].split()[0]) for note in plots.notes if "left out" in note]
    assert sum(counts) == len(rows.splitlines())


@pytest.mark.parametrize(
    "name", ["Max", "SD", "Media", "Total", "SD 12", "Borderline", "Total Red", "Olho de Boi Roxo"]
)
@pytest.mark.parametrize("columns", [{}, {"plot": range(12)}])
def test_a_clone_with_such_a_name_stays(file, name, columns):
    plots = trial(trial="T", location="SE", **columns).replace("F", name)
    assert list(read_plots([file(plots)]).frame()["clone"]) == list(plots["clone"])


def test_a_footer_is_skipped_in_other_tables_too(file):
    values = read_clone_values(file("clone,y\nA,1\nB,3\nMoyenne,2\nCV %,70\nSource: trial book\n"))
    assert list(values.index) == ["A", "B"] and "line 4, 5, 6" in values.attrs["notes"][0]
    assert list(read_clone_values(file("clone,y\nA,1\nMax,3\n")).index) == ["A", "Max"]


@pytest.mark.parametrize(
    "form", ["plants", "levels", "dates", "repeats", "long", "long without plots", "two files"]
)
def test_rows_within_plots_give_their_plots_means(file, form):
    random = np.random.default_rng(len(form))
    plots = trial(trial="T", plot=range(101, 113))
    rows = pd.concat([plots.assign(DM=plots["DM"] + step, turn=step + 2) for step in (-1, 1)])
    rows = rows.iloc[random.permutation(24)]
    turn = rows.pop("turn")
    of_plants = rows.assign(observationLevel="plant", observationUnitDbId=range(24), plantNumber=turn)
    of_plots = plots.assign(observationLevel="plot", observationUnitDbId=range(50, 62), DM=np.nan)
    long = pd.concat([rows.assign(trait="DM"), plots.assign(trait="notes", DM="fine")]).rename(
        columns={"DM": "value"}
    )
    tables = {
        "plants": [rows.drop(columns="plot").assign(PLANT_NO=turn)],
        "levels": [pd.concat([of_plants, of_plots])],
        "dates": [rows.drop(columns="plot").assign(date=turn.map("2024-0{}-01".format))],
        "repeats": [rows],
        "long": [long],
        "long without plots": [plots.drop(columns="plot").melt(["clone", "rep", "trial"])],
        "two files": [of_plants, of_plots],
    }[form]
    frame = read_plots([file(table, f"{index}.csv") for index, table in enumerate(tables)]).frame(["DM"])
    assert list(frame.sort_values(["replicate", "clone"])["DM"]) == pytest.approx(list(plots["DM"]))


def test_rows_with_one_plot_number_on_two_farms_stay_apart(file):
    both = pd.concat([trial(seed, plot=range(12), grower=name) for seed, name in enumerate(["Ada", "Obi"])])
    plots = read_plots([file(both)])
    assert len(plots.frame()) == 24 and "differ in 'grower'" in " ".join(plots.notes)


def test_long_form_names_the_line_of_a_faulty_value(file):
    plots = read_plots([file("clone,trait,value\nA,DM,30\nA,height,tall\nB,dm,31\nB,note,fine\n")])
    assert plots.traits_in("value") == ["DM"] and list(plots.frame(["DM"])["DM"]) == [30, 31]
    with pytest.raises(InputError, match="line 3, column 'height': 'tall' is not a number"):
        plots.frame(["height"])
    with pytest.raises(InputError, match="long form"):
        plots.frame(["value"])


@pytest.mark.parametrize(
    "name", ["DM", "dry matter", "CO_334:0000092", "dry matter|CO_334:0000092", "DM = dry matter"]
)
def test_a_trait_header_with_a_synonym(file, name):
    path = file("germplasmName,DM = dry matter|CO_334:0000092,DY = dry yield|CO_334:0000014\nA,30,7\n")
    assert read_plots([path]).frame([name])[name][0] == 30


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("VRAI faux NA", [1, 0, np.nan]),
        ("Yes no 1", [1, 0, 1]),
        ("-999|-9999 4|-9.0|6 -999.0|3", [np.nan, 5, 3]),
        ("1.250 2 0.980", [1.25, 2, 0.98]),
        ("1.085 1.102 1", [1.085, 1.102, 1]),
    ],
)
def test_codes(file, cells, values):
    path = file(pd.DataFrame({"clone": list("ABC"), "score": cells.split()}))
    np.testing.assert_array_equal(read_plots([path], missing=["-9"]).frame(["score"])["score"], values)


def test_a_treatment_is_no_clone_beside_more_entries(file):
    with pytest.raises(InputError, match="'Treatment' or 'Entry' could be the clone"):
        read_plots([file("Entry,Treatment\nA,dry\nB,dry\nC,wet\n")])


def test_a_download_with_a_corrected_location_repeats_its_plots(file):
    first, later = (trial(trial="T", observationUnitDbId=range(12), site=name) for name in ("Nort", "North"))
    assert len(read_plots([file(first), file(later, "later.csv")]).frame(["DM"])) == 12


@pytest.mark.parametrize("cells", ["yes no", "1 0", "C T", "T F", "Check new"])
def test_only_checks_are_checks(file, cells):
    path = file(pd.DataFrame({"clone": ["A", "B"], "Check": cells.split()}))
    frame = read_plots([path], columns={"clone": "clone", "entry_type": "Check"}).frame()
    assert list(frame["entry_type"] == "check") == [True, False]


@pytest.mark.parametrize("seed", range(8))
def test_files_give_the_same_plots_in_any_order_and_with_any_copies(file, seed):
    random = np.random.default_rng(seed)
    columns = [{}, {"trial": "AYT"}, {"site": "North", "plot": range(12)}][seed % 3]
    seasons = {year: trial(year + seed, **columns) for year in (2023, 2024, 2025)}
    paths = [file(plots, f"{year}/plots.csv") for year, plots in seasons.items()]
    for year in random.choice(list(seasons), 2, replace=False):
        copy = seasons[year].iloc[random.permutation(12)].to_csv(index=False) + "Mean,,\n" * (not columns)
        paths.append(file(copy, f"{year}/plots (1).csv"))
    frame = read_plots(list(random.permutation(paths))).frame(["DM"])
    assert frame.groupby("trial")["DM"].agg(list).tolist() == [
        list(plots["DM"]) for plots in seasons.values()
    ]
