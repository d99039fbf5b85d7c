"""The report's sections on association scans and their loci."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from ceara.genome.errors import some_of
from ceara.report import association_figures as figures
from ceara.report.association_figures import KEY, label, rows_of
from ceara.report.page import Chart, Facts, Listing, Part, Results, Section, Text
from ceara.report.style import colours

_PANELS, _FIGURES, _LOCI_DRAWN, _TRAITS_DRAWN = 9, 12, 6, 4
_HEADINGS = {"minus_log10_p": "-log10 p", "r2": "R2", "adjusted_r2": "adjusted R2"}


def sections(results: Results) -> list[Section]:
    if not results.has("association_scans"):
        return []
    scans, loci = results.table("association_scans"), results.table("loci")
    points = results.table("association_points")
    found = [
        Section("Association scans", list(_scan_parts(results, scans, points, loci)), _findings(scans, loci))
    ]
    if len(loci):
        loci = loci.merge(scans[[*KEY, "threshold"]])
        found.append(Section("Loci", list(_locus_parts(results, scans, points, loci))))
    return found


def main_scan(scans: pd.DataFrame, loci: pd.DataFrame | None = None) -> str:
    """The scan to trust most: of all clones, with a kinship, on SNPs; and among those with ``loci``, if given."""
    scans = scans if loci is None else scans[scans["scan"].isin(loci["scan"])]
    doubts = 4 * scans["subgroup"] + 2 * ~scans["model"].str.endswith("mlm") + (scans["markers"] != "snps")
    return scans.loc[doubts.idxmin(), "scan"]


def _findings(scans: pd.DataFrame, loci: pd.DataFrame) -> list[str]:
    name = main_scan(scans)
    own = loci[loci["scan"] == name]
    if not len(own):
        count = scans.loc[scans["scan"] == name, "significant"].sum()
        return [
            f"{count:,} marker tests are significant in the scan {name}."
            if count
            else f"No marker is significantly associated with a trait in the scan {name}."
        ]
    top = own.loc[own["minus_log10_p"].idxmax()]
    origin = {True: ", the donor's", False: ", not the donor's"}.get(top["favourable_is_donor"], "")
    return [
        f"{len(own)} {'place in the genome is' if len(own) == 1 else 'places in the genome are'} associated "
        f"with {some_of(own['trait'].unique())}.",
        f"The strongest is for {label(top)}, on chromosome {top['chrom']} at {top['pos'] / 1e6:.1f} Mb; its favourable "
        f"allele is {top['favourable_allele']}{origin}.",
    ]


def _chunks(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """A figure's worth of rows at a time, with a suffix for the figure's name."""
    for start in range(0, len(rows), _PANELS):
        yield f"_{start // _PANELS + 1}" * (len(rows) > _PANELS), rows[start : start + _PANELS]


def _scan_parts(
    results: Results, scans: pd.DataFrame, points: pd.DataFrame, loci: pd.DataFrame
) -> Iterator[Part]:
    tested, main = scans[scans["tests"] > 0], main_scan(scans)
    own = scans[scans["scan"] == main]
    yield Facts(
        {
            "Scans": scans["scan"].nunique(),
            "Traits": scans["trait"].nunique(),
            "Clones, at most": int(scans["clones"].max()),
            "Markers, at most": int(scans["tests"].max()),
            f"Loci in {main}": int((loci["scan"] == main).sum()),
        }
    )
    if len(inflated := own[own["inflation"] > 1.25]):
        yield Text(
            f"The scan {main} is inflated for {some_of(map(label, inflated.itertuples()))}: its peaks may come from "
            "family structure. A kinship of all markers corrects that. One that leaves markers out also inflates where "
            "a true effect lies in a long block of LD.",
            warning=True,
        )
    overlays = tested[(tested["markers"] != "snps") & ~tested["subgroup"]]
    overlays = overlays[overlays["scan"].isin(overlays["scan"][:1])]
    drawn = []
    for name in sorted(tested["scan"].unique(), key=lambda name: name != main):
        rows = tested[tested["scan"] == name]
        over = overlays if name == main and (rows["markers"] == "snps").all() else overlays[:0]
        if len(over):
            tested = tested.drop(
                over.index[[len(rows_of(rows, row, KEY[1:])) > 0 for row in over.itertuples()]]
            )
        drawn += [(name, suffix, chunk, over) for suffix, chunk in _chunks(rows)]
    for name, suffix, chunk, over in drawn[:_FIGURES]:
        laid = f", with {over['scan'].iloc[0]} laid over it" if len(over) else ""
        yield Chart(
            f"manhattan_{name}{suffix}",
            figures.manhattan(chunk, over, points[points["scan"].isin([name, *over["scan"]])], loci),
            f"The scan {name}{laid}. Dashed lines are the thresholds. "
            "Where points overlap, only the strongest is drawn.",
        )
    if len(drawn) > _FIGURES:
        yield Text(
            f"{len(drawn) - _FIGURES} more Manhattan plots are left out. Their points are in association_points."
        )

    tested, quantiles = scans[scans["tests"] > 0], results.table("association_quantiles")
    for suffix, traits in list(_chunks(tested[KEY[1:]].drop_duplicates()))[:_FIGURES]:
        yield Chart(
            f"qq{suffix}",
            figures.quantile_plots(tested.merge(traits), quantiles, colours(tested["scan"])),
            "QQ plots, with each scan's inflation factor. A scan that accounts for relatedness follows the line until "
            "its true signals lift it.",
        )
    shown = [
        "model",
        "clones",
        "tests",
        "groups",
        "heritability",
        "inflation",
        "bonferroni",
        "reciprocal",
        "fdr",
        "significant",
    ]
    yield Listing(
        "association_scans",
        scans[[*KEY, *shown]].dropna(axis=1, how="all"),
        "Each scan, with its three p-value thresholds and the markers that pass the chosen one.",
        source="association_scans",
        headings={"reciprocal": "1/M", "fdr": "FDR"},
    )


def _locus_parts(
    results: Results, scans: pd.DataFrame, points: pd.DataFrame, loci: pd.DataFrame
) -> Iterator[Part]:
    main = main_scan(scans, loci)
    loci = loci.sort_values("minus_log10_p", ascending=False).sort_values(
        "scan", key=lambda name: name != main, kind="stable"
    )
    shown = ["locus", "marker", "chrom", "pos", "start", "end", "counted_allele", "frequency", "effect", "se"]
    shown += [
        "minus_log10_p",
        "conditional_p",
        "r2",
        "favourable_allele",
        "favourable_is_donor",
        "shared_with",
    ]
    yield Listing(
        "loci",
        loci[[*KEY, *shown]].dropna(axis=1, how="all"),
        "The loci, each at its lead marker. An effect is for one copy of the counted allele. The conditional "
        "p has the chromosome's other leads fitted, and may be the only significant one.",
        source="loci",
        headings=_HEADINGS,
    )
    own = loci[loci["scan"] == main]
    best = own[own["locus"] <= _LOCI_DRAWN].sort_values("locus", kind="stable")[:_LOCI_DRAWN]
    annotated = results.has("locus_genes")
    genes = results.table("locus_genes") if annotated else pd.DataFrame()
    named = (
        results.table("candidate_genes", where={"scan": main, "adjacent": True})
        if annotated
        else pd.DataFrame()
    )
    yield Chart(
        "regional_plots",
        figures.regional_plots(
            best, results.table("locus_markers", where={"scan": main}), points, genes, named
        ),
        f"The strongest loci of {main}, coloured by LD with the lead (diamond). Pale points, over a megabase away, are "
        "not in LD with it."
        + " Genes are below, by strand, with the adjacent ones named."
        * bool(len(genes)),
    )
    steps = results.table("conditional_points", where={"scan": main})
    if len(
        crowded := own[own.duplicated([*KEY, "chrom"])].drop_duplicates([*KEY, "chrom"])[:_TRAITS_DRAWN]
    ) and len(steps):
        yield Chart(
            "conditional_scans",
            figures.conditional_plots(crowded, points, steps, own),
            "Chromosomes with several loci (dotted lines). Each is scanned again with its leads so far fitted: a peak "
            "that remains is a separate signal.",
        )
    genotypes = results.table("locus_genotypes", where={"scan": main})
    yield Chart(
        "genotype_effects",
        figures.genotype_boxes(own.drop_duplicates(KEY)[:_TRAITS_DRAWN], own.sort_values("locus"), genotypes),
        "Clone values by genotype at the strongest leads, with the number of clones. The dashed line is their mean.",
    )
    yield Listing(
        "explained_variance",
        results.table("explained_variance"),
        "What each trait's leads explain together. They were chosen on the same clones, so expect less in new ones.",
        source="explained_variance",
        headings=_HEADINGS,
    )
    yield Listing(
        "genotype_means",
        results.table("genotype_means", where={"scan": main}),
        "Clone values by genotype, and by pair of genotypes.",
        source="genotype_means",
    )
    yield from _donor_effects(results, scans, points, main)
    yield from _shared_parts(results, genotypes, main)


def _donor_effects(results: Results, scans: pd.DataFrame, points: pd.DataFrame, main: str) -> Iterator[Part]:
    chosen = scans[(scans["scan"] == main) | ((scans["markers"] != "snps") & ~scans["subgroup"])]
    chosen = chosen[
        chosen["scan"].isin(chosen.drop_duplicates("markers")["scan"]) & (chosen["significant"] > 0)
    ]
    if not len(chosen) or not points["diagnostic"].any():
        return
    where = {"scan": list(chosen["scan"].unique()), "diagnostic": True}
    tests = results.table("associations", [*KEY, "chrom", "effect", "p"], where).merge(
        chosen[[*KEY, "markers", "threshold"]]
    )
    tests = tests[tests["p"] <= tests["threshold"]]
    if len(tests):
        yield Chart(
            "donor_effects",
            figures.donor_effect_boxes(tests.merge(tests[KEY[1:]].drop_duplicates()[:_PANELS])),
            "The effects of significant diagnostic markers and donor windows, by chromosome, with their number.",
        )


def _shared_parts(results: Results, genotypes: pd.DataFrame, main: str) -> Iterator[Part]:
    shared = results.table("shared_loci")
    if not len(shared):
        return
    shared, tests = shared[shared["trait"] < shared["other_trait"]], results.table("subgroup_tests")
    yield Listing(
        "shared_loci",
        shared,
        "Loci that two traits share. At an antagonistic one, selecting for one trait costs the other.",
        source="shared_loci",
    )
    pairs = []
    for pair in shared[shared["scan"] == main].itertuples():
        other = genotypes[(genotypes["program"] == pair.program) & (genotypes["trait"] == pair.other_trait)]
        values = other.drop_duplicates("clone")[["clone", "value"]].rename(columns={"value": "other_value"})
        if len(clones := rows_of(genotypes, pair, [*KEY, "locus"]).merge(values)):
            pairs.append((pair, clones))
    if pairs:
        yield Chart(
            "shared_locus_traits",
            figures.trait_scatters(pairs[:3]),
            "Two traits, by genotype at a locus that they share.",
        )
    yield Text(
        "One gene may affect both traits (pleiotropy), or two genes may lie close together (linkage). "
        "If a locus is still found among clones that do not differ in the other trait, "
        "linkage is the likelier, and recombination can part "
        "the two. A small subgroup may miss a locus in either case."
        + " To test it, add a scan with a subset chosen by the other trait."
        * tests.empty
    )
    if len(tests):
        yield Listing(
            "subgroup_tests", tests, "The shared loci in the scans of subgroups.", source="subgroup_tests"
        )
