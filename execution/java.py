"""Finding a Java that Spark runs on. Standard library only: `make` runs this file before it installs anything."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

SUPPORTED = (17, 21)
_MEND = "install Java 17 (Debian and Ubuntu: apt install openjdk-17-jre-headless), or set JAVA_HOME to it."


def java_problem() -> str | None:
    """One sentence on what is wrong with this machine's Java, or None."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(os.path.join(home, "bin", "java") if home else "java")
    if java is None:
        where = f"JAVA_HOME names {home}, which has none" if home else "there is none on the PATH"
        return f"Spark needs Java, and {where}: {_MEND}"
    found = _major_version(java)
    if found not in SUPPORTED:
        return f"Spark needs Java 17 or 21, and {java} {f'is Java {found}' if found else 'does not run'}: {_MEND}"
    return None


def _major_version(java: str) -> int | None:
    try:
        release = Path(java).resolve().parent.parent / "release"  # Reading it is quicker than starting Java.
        if release.is_file():
            text = release.read_text(errors="replace")
        else:
            text = subprocess.run([java, "-version"], capture_output=True, text=True, timeout=60).stderr
    except (OSError, subprocess.SubprocessError):
        return None
    stated = re.search(r'(?:JAVA_VERSION=|version )"(?:1\.)?(\d+)', text)
    return int(stated.group(1)) if stated else None


if __name__ == "__main__":
    sys.exit(java_problem())
