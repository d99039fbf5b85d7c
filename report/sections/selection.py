"""The three lists that end a season, then the recombinants and the pedigree check behind them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from ceara.report import selection_figures as figures
from ceara.report.page import Chart, Facts, Listing, Part, Section, StudyResults, Text

Content = tuple[list[Part], list[str]]  # A section's parts and findings.
_CROSS = ["program", "female", "male"]
_RUNNERS_UP = 200
_IN_VIEW = 100  # Rows of each of the three lists, so that they print whole.
_BASES = {
    "breeding": "genomic breeding values",
    "total": "total genetic values, which include dominance",
    "phenotype": "the clones' own values, without genomic prediction",
}


def sections(results: StudyResults) -> list[Section]:
    if not results.has("selection_parts"):
        return []
    state = results.table("selection_parts").set_index("part")
    builders: dict[str, tuple[str, Callable[[StudyResults], Content]]] = {
        "advancement": ("Clones to advance", _advancement),
        "crossing": ("Crosses to make", _crossing),
        "assays": ("Markers to assay", _assays),
        "recombinants": ("Recombinant clones", _recombinants),
        "pedigree": ("Pedigree check", _pedigree),
    }
    built = []
    for part, (title, build) in builders.items():
        done, lacked = state.loc[part, ["done", "lacked"]]
        parts, findings = build(results) if done else ([], [])
        if pd.notna(lacked):
            parts.insert(min(1, len(parts)), Text(lacked, warning=True))
        built.append(Section(title, parts, findings))
    return built


def _beside(
    frame: pd.DataFrame, long: pd.DataFrame, on: list[str], by: str, value: str, label: str
) -> pd.DataFrame:
    """Add a column for each value of ``long[by]``. The label keeps users' names apart from ours."""
    if long.empty:
        return frame
    wide = long.pivot(index=on, columns=by, values=value)[list(long[by].unique())]
    return frame.merge(wide.add_suffix(f" ({label})").reset_index(), on=on, how="left")


def _listing(
    name: str, frame: pd.DataFrame, caption: str, source: str | None = None, **options: Any
) -> Listing:
    """A table without its empty columns, or a programme column that says nothing."""
    if "program" in frame and frame["program"].nunique() < 2:
        frame = frame.drop(columns="program")
    if len(frame):
        frame = frame.dropna(axis=1, how="all")
    headings = {column: column for column in frame if column.endswith(")")}
    return Listing(name, frame, caption, source or name, headings, **options)


def _some(names: Iterable[str]) -> str:
    first = list(dict.fromkeys(names))[:3]
    return " and ".join(filter(None, [", ".join(first[:-1]), first[-1]]))


def _count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def _by_program(frame: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each programme's rows, after the words that name it in a sentence if there are several."""
    groups = frame.groupby("program", sort=False)
    return [(f" in {program}" if len(groups) > 1 else "", rows) for program, rows in groups]


def _advancement(results: StudyResults) -> Content:
    rankings, traits = results.table("rankings"), results.table("ranking_traits")
    status = results.optional("clone_status")
    chosen = rankings[rankings["advance"]]
    shown = pd.concat([chosen, rankings[~rankings["advance"]].sort_values("rank", kind="stable")])
    columns = ["program", "rank", "clone", "advance", "index", "reliability", "above_checks", "culled_by"]
    shown = _beside(
        shown[[*columns, "phenotyped", "is_check"]], traits, ["program", "clone"], "trait", "value", "value"
    )
    shown = _beside(shown, status, ["clone"], "target", "dosage", "copies")
    facts = {
        "Clones ranked": rankings["clone"].nunique(),
        "To advance": chosen["clone"].nunique(),
        "Of those, not phenotyped": int((~chosen.groupby("clone")["phenotyped"].any()).sum()),
        "Culled": rankings.loc[rankings["culled_by"].notna(), "clone"].nunique(),
    }
    settings = results.settings.selection
    weights = ", ".join(
        f"{trait} {weight:g}" for trait, weight in (settings.weights if settings else {}).items()
    )
    unit = "standard deviation" if settings and settings.standardize else "unit"
    parts: list[Part] = [
        Facts(facts),
        Text(
            f"The index adds up {' or '.join(_BASES[basis] for basis in rankings['basis'].unique())}, with "
            f"these weights for one {unit}: {weights}. Every value is a difference from the population's mean."
        ),
        _listing(
            "advancement_list",
            shown,
            "The clones to advance, then the rest. Copies are those of a locus's favourable allele, or of "
            "the donor's haplotype averaged along a region: a fraction marks a partial carrier.",
            "rankings",
            shown=max(min(len(chosen), _IN_VIEW), 10),
        ),
        Chart("advancement", figures.advancement(rankings), "Every clone's index, by its rank."),
    ]
    if chosen.empty:
        return parts, ["No clone passes the culling limits."]
    lists = [
        f"{_count(len(rows), 'clone')}{where}, led by {_some(rows['clone'])}"
        for where, rows in _by_program(chosen)
    ]
    findings = [f"Advance {'; '.join(lists)}."]
    if chosen["above_best_check"].notna().any():
        findings.append(f"The best check is beaten by {(chosen['above_best_check'] > 0).mean():.0%} of them.")
    return parts, findings


def _crossing(results: StudyResults) -> Content:
    crosses = results.table("crosses")
    plan = crosses[crosses["chosen"]]
    parents = pd.concat([plan["female"], plan["male"]]).nunique()

    def detailed(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.assign(sd=frame["variance"] ** 0.5)
        frame = frame[[*_CROSS, "usefulness", "mean", "sd", "inbreeding", "phased_share"]]
        for table, by, value in (
            ("cross_traits", "trait", "mean"),
            ("cross_regions", "region", "homozygous"),
        ):
            if len(frame) and results.has(table):
                long = results.table(table, where={"female": list(frame["female"].unique())})
                frame = _beside(frame, long, _CROSS, by, value, value)
        return frame

    reserves = crosses[crosses["allowed"] & ~crosses["chosen"]].groupby("program").head(_RUNNERS_UP)
    parts: list[Part] = [
        Facts({"Crosses compared": len(crosses), "Chosen": len(plan), "Parents used": parents}),
        _listing(
            "crossing_plan",
            detailed(plan),
            "The set with the highest total usefulness within the caps. Usefulness is the expected index of "
            "a family's best progeny; homozygous is the share of progeny with two copies of a donor region.",
            "crosses",
            shown=_IN_VIEW,
        ),
        Chart(
            "crosses",
            figures.crosses(crosses),
            "Each cross's usefulness, against its mean and its inbreeding.",
        ),
    ]
    if len(reserves):
        caption = "The best of the other crosses within the caps on inbreeding, should a parent not flower."
        parts.append(_listing("reserve_crosses", detailed(reserves), caption, "crosses"))
    if plan.empty:
        return parts, ["No cross is within the caps."]
    plans = [
        f"{_count(len(rows), 'cross', 'crosses')}{where}, led by {rows['female'].iloc[0]} × {rows['male'].iloc[0]}"
        for where, rows in _by_program(plan)
    ]
    return parts, [f"Make {'; '.join(plans)}."]


def _assays(results: StudyResults) -> Content:
    assays = results.table("assays")
    best = assays[assays["rank"] == 1]
    columns = ["target", "rank", "marker", "chrom", "pos"]
    columns += ["favourable_allele", "tracking_allele", "is_lead", "r2"]
    rates = [column for column in assays if column.endswith("_rate")]
    parts: list[Part] = [
        Facts({"Loci and regions": len(best), "SNPs listed": len(assays)}),
        _listing(
            "assay_shortlist",
            assays[[*columns, *rates, "worst_family", "neighbours", "sequence_problem"]],
            "Errors are counted in this population, against a region's called segments or a locus's lead "
            "marker. Neither is the causal variant, so try each assay on the parents first.",
            "assays",
            shown=_IN_VIEW,
        ),
    ]
    orderable = assays[assays["sequence"].notna()].drop_duplicates(["chrom", "pos", "ref", "alt"])
    if len(orderable):
        sheet = {"marker": "MarkerName", "ref": "Xallele", "alt": "Yallele", "chrom": "Chromosome"}
        sheet |= {"pos": "Position", "sequence": "Sequence"}
        caption = "The order sheet. Neighbouring SNPs are written as IUPAC codes, and other variants as N."
        parts.append(Listing("kasp_order", orderable[list(sheet)].rename(columns=sheet), caption, "assays"))
    targets = _count(len(best), "locus or donor region", "loci and donor regions")
    return parts, [
        f"Assay {_count(best['marker'].nunique(), 'SNP')} to follow {targets}: {_some(best['marker'])} first."
    ]


def _recombinants(results: StudyResults) -> Content:
    broken, wanted = results.optional("recombinants"), results.optional("wanted_crossovers")
    parts: list[Part] = [Facts({"Recombinant clones": broken["clone"].nunique() if len(broken) else 0})]
    findings = ["No clone has a donor segment that is broken inside a region."]
    if len(broken):
        breaks = results.table("recombinant_breakpoints")
        breaks["breakpoints (Mb)"] = [
            f"{a / 1e6:.2f}-{b / 1e6:.2f}" for a, b in breaks[["start", "end"]].to_numpy()
        ]
        intervals = breaks.groupby(["region", "clone"], as_index=False)["breakpoints (Mb)"].agg("; ".join)
        shown = broken.merge(intervals, on=["region", "clone"]).sort_values("rank", kind="stable")
        first = ["region", "rank", "clone", "breakpoints (Mb)"]
        parts += [
            Chart(
                "recombinants",
                figures.recombinants(broken, breaks, results.table("selection_targets")),
                "Donor copies along each region in its best recombinants. Black bars hold the crossovers.",
            ),
            _listing(
                "recombinants",
                shown[first + [column for column in shown if column not in first]],
                "Ranked in each region by the favourable donor loci kept, then by the least donor length, "
                "unfavourable loci and load. The progeny to screen are for a further crossover in "
                "the next interval.",
            ),
        ]
        findings = [
            f"A donor segment is broken inside a region in {_count(broken['clone'].nunique(), 'clone')}."
        ]
        keepers = shown[
            (shown["favourable_loci"] > 0) & (shown["favourable_kept"] == shown["favourable_loci"])
        ]
        if len(keepers):
            findings.append(
                f"The good donor loci are kept with the least burden by {_some(keepers['clone'])}."
            )
    if len(wanted):
        caption = "Progeny of a heterozygous carrier to screen for one crossover that keeps the wanted side."
        parts.append(_listing("wanted_crossovers", wanted, caption))
    return parts, findings


def _pedigree(results: StudyResults) -> Content:
    checks = results.table("pedigree_checks")
    counts = checks.loc[checks["parent"].notna(), "verdict"].value_counts()
    verdicts = ["rejected", "uncertain", "untested", "confirmed"]
    shown = checks.sort_values("verdict", key=lambda column: column.map(verdicts.index), kind="stable")
    first = ["clone", "role", "parent", "verdict", "proposed", "proposed_by"]
    parts: list[Part] = [
        Facts({f"Parents {verdict}": int(counts.get(verdict, 0)) for verdict in reversed(verdicts)}),
        _listing(
            "pedigree_check",
            shown[[*first, "conflict_ratio", "trio_ratio", "proposed_ratio", "markers", "reason"]],
            "A parent proposed by a trio fits together with the other parent. One proposed by a duo could as "
            "well be the clone's offspring.",
            "pedigree_checks",
            clone_columns=("clone", "parent", "proposed"),
        ),
    ]
    tested = checks[checks["verdict"] != "untested"]
    if tested.empty:
        return parts, []
    caption = (
        "Opposing homozygotes between each clone and its recorded parent. An unrelated clone gives about 1."
    )
    parts.insert(1, Chart("pedigree_check", figures.conflicts(tested), caption))
    rejected = tested[tested["verdict"] == "rejected"]
    finding = f"The genotypes reject {len(rejected):,} of {_count(len(tested), 'recorded parent')} tested"
    mended = f", and propose another for {rejected['proposed'].notna().sum():,}" if len(rejected) else ""
    return parts, [f"{finding}{mended}."]
