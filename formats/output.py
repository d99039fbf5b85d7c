"""Files that appear only when they are whole."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ceara.genome.errors import InputError


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write under another name, and rename at the end. A pipe or a device is written to as it is."""
    final = Path(path)
    if final.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    direct = final.exists() and not final.is_file()
    final = final if direct else final.resolve()
    partial = final if direct else final.with_name(f".{final.name[:100]}.{os.getpid()}.part")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        file = partial.open("wb")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None
    try:
        with file:
            yield file
        if not direct:
            partial.replace(final)
    finally:
        if not direct:
            partial.unlink(missing_ok=True)
