"""Ways to damage a file."""

import bz2
import gzip
import lzma
import re

from ceara.formats.bgzf import END_BLOCK, compress_blocks

WORDS = [
    *(bytes([byte]) for byte in b"\t\n\r ,;:/|.\"'#*=-+<>_0129ANe\x00\xff\x80\x7f\xf7\xf1\x11\x15"),
    *b"NA ./. .|1 0/1/1 1|2 255/0 GT DS DP GT:DS DS:GT DR2= AR2=1 <DEL> A,C,G,T 1e+05 1e999".split(),
    *b"AD GP nan inf Marker S1_5".split(),
    *b"-1 2147483648 1099511627776 99999999999999999999999 0.00000000000000000001 #CHROM ##".split(),
    *b"chrom pos ref alt Sample AlleleID 12:A>G -- +/- sep=; <Trait> <Phenotype> IDX=99999999".split(),
    *(b"\xef\xbb\xbf", b"\xff\xfe", "²٣İ\u2028\x85\xa0".encode(), b"\xff\xff\xff\x7f", b"\x01\x00\x80\x7f"),
]


def _edit(data, rng, others):
    at = rng.randrange(len(data) + 1)
    end = at + rng.choice((1, 1, 1, 2, 4, 9, 40))
    kind = rng.randrange(12)
    if kind == 0:
        return data[:at] + data[end:]
    if kind == 1:
        return data[:at] + rng.choice(WORDS) + data[at:]
    if kind in (2, 3):  # In place, so that a binary file's lengths still hold.
        word = rng.choice(WORDS) if kind == 2 else bytes([rng.randrange(256)])
        return data[:at] + word + data[at + len(word) :]
    if kind == 4 and at < len(data):
        return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
    if kind == 5:
        return data[:at] + data[at:end] * rng.choice((2, 3, 33, 300)) + data[end:]
    if kind == 6:
        return data[:at] + (rng.choice(others)[rng.randrange(400) :] if rng.random() < 0.5 else b"")
    pieces = data.splitlines(True) if kind == 7 else re.split(rb"([\t,;:\n ])", data)
    if pieces:
        index = rng.randrange(len(pieces)) & ~(kind != 7)
        pieces[index] = rng.choice((b"", rng.choice(pieces), rng.choice(pieces if kind == 7 else WORDS)))
    return b"".join(pieces)


def mutated(data, rng, others):
    """A few edits. Half of the time the first part is spared, so that they reach past the header."""
    spared = rng.randrange(len(data) + 1) if rng.random() < 0.5 else 0
    rest = data[spared:]
    for _ in range(rng.choice((1, 1, 1, 2, 2, 3, 8))):
        rest = _edit(rest, rng, others)[:200_000]
    return data[:spared] + rest


def _bgzf(data, rng):
    size = max(rng.choice((7, 100, 60_000)), len(data) // 200)
    return b"".join(compress_blocks(data[at : at + size]) for at in range(0, len(data), size)) + END_BLOCK


def stored(data, rng):
    """Mostly as it is; else compressed, and then sometimes damaged again."""
    if rng.random() < 0.85:
        return data
    others = (
        lambda: gzip.compress(data, 1, mtime=0),
        lambda: bz2.compress(data, 1),
        lambda: lzma.compress(data, preset=0),
    )
    packed = _bgzf(data, rng) if rng.random() < 0.6 else rng.choice(others)()
    return mutated(packed, rng, [packed]) if rng.random() < 0.4 else packed
