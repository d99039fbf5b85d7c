import os
import shutil
from pathlib import Path

import pytest

from tests.support import InProcess


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and other programs' answers, which is not part of the repository."""
    folder = Path(os.environ.get("CEARA_TEST_DATA", Path(__file__).parents[2] / "shared")).absolute()
    if not (folder / "data").is_dir():
        pytest.skip(f"no real data in {folder}: set CEARA_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def program():
    """``program("plink1.9")`` is that program's path. CI installs them all, so there an absent one fails."""

    def find(name):
        if (path := shutil.which(name)) is None:
            (pytest.fail if os.environ.get("CEARA_REQUIRE_PROGRAMS") else pytest.skip)(
                f"{name} is not installed"
            )
        return path

    return find


@pytest.fixture(scope="session")
def spark():
    from ceara.execution.session import get_session

    return get_session(cores=2)


@pytest.fixture(scope="session")
def local():
    return InProcess()
