import pytest

from ceara.execution.java import java_problem


@pytest.mark.parametrize(
    ("version", "said"), [("1.8.0_392", "is Java 8"), ("11.0.2", "is Java 11"), (None, "has none")]
)
def test_a_wrong_or_missing_java_gets_one_sentence(tmp_path, monkeypatch, version, said):
    if version:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/java").write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
        (tmp_path / "bin/java").chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert said in java_problem()
    assert "install Java 17" in java_problem()
