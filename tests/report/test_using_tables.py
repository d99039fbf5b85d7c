"""A small report as a breeder uses it in Chromium: filtered, downloaded, printed, and on a phone."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest

from ceara.conf.settings import Settings
from ceara.report import build
from ceara.report.document import render_html
from ceara.report.page import Listing, Section, Verdict
from tests.support import report_results

ROWS, MOST_ROWS, PHONE = 70, 60, 360
WARNING = "DM: its reliabilities are too high. Check the trials."
# Half of West's clones have EAST in their names, and every chromosome has a 4.
ADVANCE = pd.DataFrame(
    {
        "program": np.resize(["East", "West"], ROWS),
        "clone": [f"{'EAST' if row % 4 < 2 else 'TMS'}-{row}" for row in range(ROWS)],
        "chrom": np.resize(["4", "14", "40"], ROWS),
        "index": np.arange(ROWS) - 20,
        **{f"trait{trait}": [f"t{trait}r{row}x" for row in range(ROWS)] for trait in range(16)},
    }
)
VARIANCES = ["-12 (3)", "-0.5 (0.1)", "2e-05", "0.05 (0.01)", "0.4 (0.2)", "9.5 (1.2)", "1,200 (30)"]
LISTINGS = [
    Listing("advance", ADVANCE, "The clones to advance.", decision=True, warnings=[WARNING]),
    Listing(
        "crosses",
        ADVANCE[["clone"]].set_axis(["female"], axis=1).assign(male="EAST-0"),
        "Crosses.",
        "crosses",
    ),
    Listing("variances", pd.DataFrame({"variance": np.roll(VARIANCES, 3)}), "Variances."),
    Listing(
        "order", pd.DataFrame({"MarkerName": ["S1_5"], "Sequence": ["ACGT" * 50]}), "Order.", decision=True
    ),
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    results = report_results({}, Settings(report={"table_rows": MOST_ROWS, "title": "Title" * 20}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "summary", lambda *_: Section("Summary", [Verdict(["Advance 70."], [WARNING])]))
        patch.setattr(
            build, "area_sections", lambda area, _: [Section(f"List {area}", [LISTINGS[int(area)]])]
        )
        sections = build.build_sections(results, print, list("0123"))
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_bytes(render_html(sections, results.settings.report))
    return path


@pytest.fixture
def page(browser, report):
    browser.open(report)
    yield browser
    assert browser.problems() == []


@pytest.fixture
def phone(browser, report):
    browser.open(report, PHONE, mobile=True)
    yield browser
    assert browser.problems() == []


@pytest.fixture
def printed(page, program, tmp_path):
    """Prints the page, and returns what pdftotext reads on each sheet."""

    def sheets(option="-layout"):
        command = [program("pdftotext"), option, page.print(tmp_path / "page.pdf"), "-"]
        return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout.split("\f")

    return sheets


def add_filter(page, column, choice=None, **typed):
    page.choose("#table-advance .tools select", column)
    if choice:
        page.choose("#table-advance .filters span:last-child select", choice)
    for placeholder, text in typed.items():
        page.type(f"#table-advance .filters span:last-child [placeholder={placeholder}]", text)


def clones_in_view(page):
    return page.texts("#table-advance tbody .name")


def as_rows(frame):
    return [list(frame), *frame.astype(str).to_numpy().tolist()]


def test_categories_match_exactly_and_the_download_has_those_rows(page, tmp_path):
    add_filter(page, "program", "East")
    add_filter(page, "chrom", "4")
    add_filter(page, "index", **{"from": "-8", "to": "40"})
    expected = ADVANCE.query("program == 'East' and chrom == '4' and -8 <= `index` <= 40")
    assert clones_in_view(page) == list(expected.clone) and len(expected) == 9
    name, rows = page.download_table("#table-advance", tmp_path)
    assert name == "advance_program_is_East_chrom_is_4_index_from_-8_to_40.csv" and rows == as_rows(expected)


def test_filters_on_one_column_are_alternatives_and_can_be_removed(page):
    add_filter(page, "clone", Text="east-1")
    add_filter(page, "clone", Text="S-6")
    assert clones_in_view(page) == ["EAST-1", "TMS-6", "TMS-62", "TMS-63", "TMS-66", "TMS-67"]
    for _ in range(2):
        page.click("#table-advance .filters button")
    assert clones_in_view(page) == list(ADVANCE.clone)


def test_each_download_has_its_rows_and_only_a_decision_list_is_never_cut(page, tmp_path):
    names = []
    for listing in LISTINGS:
        name, rows = page.download_table(f"#table-{listing.name}", tmp_path)
        unguarded = [[cell.removeprefix("'") for cell in row] for row in rows]
        assert unguarded == as_rows(listing.frame.head(ROWS if listing.decision else MOST_ROWS))
        names.append(name)
    assert names == ["advance.csv", "crosses_first_60_of_70.csv", "variances.csv", "order.csv"]
    assert (tmp_path / "order.csv").read_bytes().startswith(b"MarkerName,")

    page.click("#table-advance td button")
    name, rows = page.download_table("#clone .listing", tmp_path)
    assert name == "advance_EAST-0.csv" and rows == as_rows(ADVANCE.head(1))


def test_values_with_errors_sort_as_numbers(page):
    page.click("#table-variances th button")
    assert page.texts("#table-variances td") == VARIANCES


def test_print_has_every_cell_of_a_decision_list_under_headings_at_full_size(printed):
    sheets = printed()
    assert sorted(re.findall(r"t\d+r\d+x", "".join(sheets))) == sorted(ADVANCE.filter(like="trait").stack())
    for sheet in sheets:
        for line in sheet.splitlines():
            for trait, row in re.findall(r"t(\d+)r(\d+)x", line):
                assert f"trait{trait}" in sheet and ADVANCE.clone[int(row)] in line.split()
    assert (
        "".join(re.findall("[ACGT]{4,}|(?<= )[ACGT]+$", "".join(sheets).split("Sequence")[1], re.M))
        == "ACGT" * 50
    )
    assert WARNING in sheets[1]
    # A page that is too wide would be shrunk. A line is at least as high as its font's size.
    boxes = re.findall(r'yMin="(\S+)" xMax="\S+" yMax="(\S+)">t\d+r', "".join(printed("-bbox")))
    assert min(float(bottom) - float(top) for top, bottom in boxes) >= 9


def test_a_filtered_or_cut_table_says_so_on_paper(page, printed):
    add_filter(page, "program", "West")
    page.type("#table-advance input", "east")
    text = " ".join("".join(printed()).split())
    assert "advance. 18 rows, filtered from 70: program is West; search east." in text
    assert "crosses. Rows 1 to 10 of 60. Cut from 70 rows." in text
    assert len(re.findall(r"t0r\d+x", text)) == 18


def test_a_scrolled_card_prints_whole(page, printed):
    page.click("#table-advance td button")
    assert page.evaluate("dialog.scrollTop = 9999, dialog.scrollTop") > 0
    text = "".join(printed())
    assert text.split()[0] == "EAST-0" and WARNING in text and "Variances" not in text
    assert len(re.findall(r"t\d+r0x", text)) == 16
    assert set(ADVANCE.clone[:MOST_ROWS]) <= set(text.split())


def test_a_phone_opens_on_the_verdict_with_the_contents_one_tap_away(phone):
    assert phone.box(".verdict")["bottom"] < 640 and phone.box("nav")["height"] == 0
    add_filter(phone, "index")
    assert phone.evaluate("document.documentElement.scrollWidth") == PHONE
    phone.evaluate("scrollTo(0, 900)")
    tap = phone.box(".open-contents")
    phone.evaluate(f"document.elementFromPoint({tap['left'] + 20}, {tap['top'] + 20}).click()")
    assert phone.box("nav")["width"] == PHONE and phone.evaluate("scrollY") == 900
    phone.click("nav li:nth-child(2) a")
    assert phone.box("nav")["height"] == 0 and abs(phone.box("#section-list_0")["top"]) < 1


def test_names_and_headings_stay_in_view(phone):
    assert (
        min(
            phone.evaluate(
                "(s => (s.scrollTo(600, 600), [s.scrollLeft, s.scrollTop]))(document.querySelector('.scroll'))"
            )
        )
        == 600
    )
    frame = phone.box(".scroll")
    assert phone.box("thead")["top"] == pytest.approx(frame["top"], abs=1)
    assert phone.box("tbody .name")["left"] == pytest.approx(frame["left"], abs=1)


def test_two_close_events_take_one_step_back(phone):
    phone.click("#table-advance td button")
    count = "let steps = 0; history.back = () => steps++; dialog.close(); dialog.onclose(); dialog.onclose(); steps"
    assert phone.evaluate(count) == 1


def test_back_closes_a_card_and_closing_leaves_no_step_behind(phone):
    address = phone.evaluate("location.href")
    phone.click("#table-advance td button")
    assert phone.evaluate("dialog.scrollWidth") <= PHONE
    phone.click("#clone .listing:last-of-type tr:nth-child(2) td button")
    assert phone.texts("dialog[open] h2") == ["EAST-1"]
    phone.evaluate("history.back()")
    phone.wait_until("!dialog.open")
    assert phone.evaluate("location.href") == address

    phone.click("#table-advance td button")
    phone.click("dialog form button")
    phone.wait_until("history.state === null")
    assert phone.evaluate("[dialog.open, location.href]") == [False, address]
