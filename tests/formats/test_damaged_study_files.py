import random

import pytest

from tests.fuzz.study_files import PARSERS, attempt


@pytest.mark.parametrize("parser", PARSERS)
def test_damaged_files_are_read_or_refused_without_a_traceback(parser, tmp_path):
    accepted = [attempt(parser, random.Random(f"{parser} {number}"), tmp_path) for number in range(120)]
    assert any(accepted) and not all(accepted)
