"""From bytes to text, for every file that Ceara reads."""

from __future__ import annotations

UTF_8, WINDOWS = "utf_8", "cp1252"
_NARROW, _WIDE = [UTF_8, WINDOWS], [UTF_8, "utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def encoding_of(data: bytes | bytearray) -> str | None:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, by the name of its codec; None for anything else."""
    from charset_normalizer import from_bytes

    # The library ranks readings by how much they look like prose, which a name such as A×B does not.
    readings = from_bytes(
        data, cp_isolation=_WIDE if 0 in data else _NARROW, threshold=10.0, preemptive_behaviour=False
    )
    return min((one.encoding for one in readings), key=lambda name: name == WINDOWS, default=None)


def decode(data: bytes | bytearray) -> str:
    """The text, with U+FFFD for a byte that means nothing."""
    return data.decode(encoding_of(data) or WINDOWS, "replace")
