import numpy as np
import pytest

from ceara.formats.genetic_map import read_genetic_map
from ceara.genome.errors import InputError

LAYOUTS = [
    ("chrom,pos,cm", "{chrom},{mb},{cm}"),
    ("chrom,pos,cm", "{chrom},{kb},{cm}"),
    ("chrom,pos,cm", "{chrom},{bp},{morgans}"),
    ("Chr;Position (Mb);Position (cM)", "{chrom};{mb};{cm}"),
    ("CHR\tposKb\tgenetic distance (M)", "{chrom}\t{kb}\t{morgans}"),
    ("Marker,LG,Chromosome,Mbp,bp,cM/Mb,cM", "m{bp},{group},{chrom},{mb},{bp},{rate},{cm}"),
    ("chr,v6 position,female cM,male cM,sex-averaged cM", "{chrom},{bp},{rate},{rate},{cm}"),
    ("Cromossomo,Posição física (pb),Distância (cM)", "{chrom},{bp},{cm}"),
    ("chr position COMBINED_rate(cM/Mb) Genetic_Map(cM)", "{chrom} {bp} {rate} {cm}"),
    ("chr,pos_m_b,position_c_m", "{chrom},{mb},{cm}"),
    ("pos chr cM", "{bp} {chrom} {cm}"),
    ("Scaffold ID,scaffold position,LG,genetic position", "{chrom},{bp},{group},{cm}"),
    ("chr,position,genetic position", "{chrom},{mb},{morgans}"),
    ("", "{chrom} . {cm} {bp}"),
    ("", "{chrom} m{bp} {morgans} {bp}"),
    ("", "{chrom} 10{bp} {cm} {bp}"),
    ("", "{chrom} m{bp} {cm} {bp} A G"),
    ("", "{chrom} m{bp} {bp} {cm}"),
    ("", "m{bp} {chrom} {bp} {cm}"),
    ("", "m{bp} {chrom} {cm} {bp}"),
    ("", "{chrom},{bp},{group},{cm}"),
    ("", "{chrom},{bp},LG{group},{cm}"),
    ("", "{chrom} {bp} {rate} {cm}"),
    ("", "{chrom} {bp} {cm} {rate}"),
    ("", "{chrom} {cm} {bp}"),
    ("", "{chrom} {mb} {cm}"),
]


def read(tmp_path, text, name="map.txt", reach=0):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_genetic_map(str(tmp_path / name), reach)[0].to_numpy().tolist()


@pytest.mark.parametrize(("seed", "layout"), list(enumerate(LAYOUTS)))
def test_layouts_and_units_give_one_map(tmp_path, seed, layout):
    rng = np.random.default_rng(seed)
    header, row = layout
    lines, expected = [header], []
    for chrom, group in (("1", 7), ("2", 3)):
        steps, rates = rng.integers(10**5, 2 * 10**6, 25), rng.uniform(0, 6, 25).round(2)
        for bp, cm, rate in zip(steps.cumsum(), (steps * rates / 1e6).cumsum().round(2), rates, strict=True):
            units = {"bp": bp, "kb": bp / 1e3, "mb": bp / 1e6, "cm": cm, "morgans": round(cm / 100, 4)}
            lines.append(row.format(chrom=chrom, group=group, rate=rate, **units))
            expected.append([chrom, bp, pytest.approx(cm)])
    assert read(tmp_path, "\n".join(lines) + "\n") == expected


@pytest.mark.parametrize(
    ("positions", "reach", "bases"),
    [((2, 30), 33e6, 1e6), ((2000, 30_000), 33e6, 1e3), ((2000, 30_000), 40_000, 1), ((2000, 30_000), 0, 1)],
)
def test_the_genotypes_show_the_unit_of_whole_numbers(tmp_path, positions, reach, bases):
    text = "chrom,pos,cm\n1,{},5\n1,{},90\n".format(*positions)
    assert [row[1] for row in read(tmp_path, text, reach=reach)] == [bases * pos for pos in positions]


def test_a_short_map_of_one_region_keeps_its_units(tmp_path):
    rows = [["4", 5_000_000, 40.0], ["4", 25_000_000, 41.0]]
    assert read(tmp_path, "chrom,pos,cm\n4,5000000,40\n4,25000000,41\n") == rows
    rows = [["4", 5000, 0.0], ["4", 25_000, 0.1]]
    assert read(tmp_path, "chrom,pos,cm\n4,5000,0\n4,25000,0.1\n", reach=33e6) == rows


@pytest.mark.parametrize(
    "header", ["position COMBINED_rate(cM/Mb) Genetic_Map(cM)", "pposition rrate gposition"]
)
def test_a_map_of_one_chromosome_is_named_for_it(tmp_path, header):
    text = f"{header}\n1000000 3 0\n2000000 1 3\n"
    assert read(tmp_path, text, "genetic_map_chr12_b37.txt") == [["12", 10**6, 0], ["12", 2 * 10**6, 3]]
    with pytest.raises(InputError, match="no column 'chrom'"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 500000 1 2\n1 1500000 4 5\n1 2500000 6 9\n", "not those of a PLINK .map"),
        ("1 0.5 7 0\n1 1.5 7 4\n", "not those of a PLINK .map"),
        ("chr,pos,female cM,male cM\n1,5000,1,2\n", "could each be 'cm'"),
        ("chr,pos (Mb),cM\n1,500000,1\n1,2500000,7\n", "line 3.*says Mb"),
        ("chr,pos,M\n1,500000,1\n1,9500000,70\n", "line 3.*says Morgans"),
        ("chr,bp,cM\n1,0.5,1\n1,2.5,7\n", "line 3.*says bp"),
        ("chr,pos,rate (cM/Mb)\n1,5000,1\n1,9000,7\n", "no column 'cm'"),
    ],
)
def test_a_map_with_two_readings_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
