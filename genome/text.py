"""From bytes to text, for every file that Ceara reads."""

from __future__ import annotations

from contextlib import suppress

UTF_8, WINDOWS = "utf_8", "cp1252"
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def encoding_of(data: bytes | bytearray) -> str | None:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, by the name of its codec; None for anything else."""
    # The library weighs how much a reading looks like prose, which a name such as A×B does not. So it is not
    # asked about valid UTF-8, and is offered the wide encodings only for text that has their zero bytes.
    if 0 not in data:
        with suppress(UnicodeDecodeError):
            data.decode()
            return UTF_8
    from charset_normalizer import from_bytes

    offered = [UTF_8, *_WIDE] if 0 in data else [WINDOWS]
    best = from_bytes(data, cp_isolation=offered, threshold=10.0, preemptive_behaviour=False).best()
    return None if best is None else best.encoding


def decode(data: bytes | bytearray) -> str:
    """The text, with U+FFFD for a byte that means nothing. A file edited on two systems may mix encodings by line."""
    encoding = encoding_of(data) or WINDOWS
    if encoding == WINDOWS and len(lines := data.splitlines(keepends=True)) > 1:
        return "".join(
            line.decode(UTF_8 if encoding_of(line) == UTF_8 else WINDOWS, "replace") for line in lines
        )
    return data.decode(encoding, "replace")
