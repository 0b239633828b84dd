from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from libsvm_helpers import make_data, needs_programs, ours, succeed, theirs, write_data

from dualsvm._runtime import chunks


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("small").write_text("1 1:2 2:5 4:1\n3 1:4 2:5\n5 1:6 2:5 4:4\n")


def test_ends_zeros_and_constant_features():
    assert succeed(ours("scale", "-y 0 1 -s ranges small")) == (
        "0 1:-1 4:-0.5 \n0.5 4:-1 \n1 1:1 4:1 \n"
    )
    assert Path("ranges").read_text() == "y\n0 1\n1 5\nx\n-1 1\n1 2 6\n4 0 4\n"


# These limits are exact in float32, to which svm-scale 3.24 rounds -l and -u.
@needs_programs
@pytest.mark.parametrize("flags", ["", "-l 0", "-l -3.25 -u 0", "-l 0.125 -u 0.75 -y -1 1"])
def test_every_byte_is_as_svm_scale_writes_it(flags, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ENTRIES", 100)
    X, y = make_data(None)
    X[:, 1], X[:, 2], X[:, 3] = abs(X[:, 1]), 7, X[:, 3] * 1e9
    write_data("train", X, y)
    X, y = make_data(None, seed=1)
    write_data("test", 2 * X[:, :4], y)
    saved = ours("scale", f"{flags} -s ours train")
    expected = theirs("scale", f"{flags} -s theirs train")
    assert succeed(saved) == succeed(expected)
    assert saved.stderr.splitlines()[:2] == expected.stderr.splitlines()[:2]
    assert Path("ours").read_text() == Path("theirs").read_text()
    for line in "-r theirs test", "-l 5 -u 6 -y 2 3 -r theirs test":
        restored, expected = ours("scale", line), theirs("scale", line)
        assert succeed(restored) == succeed(expected)
        assert restored.stderr.splitlines()[0] == expected.stderr.splitlines()[0]


def test_index_zero_is_scaled_and_saved_like_any_other():
    Path("train").write_text("1 0:4\n2\n")
    Path("test").write_text("1 0:1\n")
    assert succeed(ours("scale", "-s ranges train")) == "1 0:1 \n2 0:-1 \n"
    assert succeed(ours("scale", "-r ranges test")) == "1 0:-0.5 \n"


def test_the_largest_index_and_rows_without_features():
    Path("wide").write_text("1 268435456:3\n2\n")
    Path("bare").write_text("1\n2\n")
    assert succeed(ours("scale", "-l 0 wide")) == "1 268435456:1 \n2 \n"
    assert succeed(ours("scale", "-s ranges bare")) == "1 \n2 \n"
    assert succeed(ours("scale", "-r ranges wide")) == "1 \n2 \n"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("-l 1 -u 1 small", 1, "inconsistent lower/upper specification\n"),
        ("-y 1 0 small", 1, "inconsistent lower/upper specification\n"),
        ("-r a -s b small", 1, "cannot use -r and -s simultaneously\n"),
        ("-z 1 small", 1, "unknown option\n"),
        ("-l low small", 1, "ERROR: the value of -l is 'low'"),
        ("absent", 1, "can't open file absent\n"),
        ("-r absent small", 1, "can't open file absent\n"),
        ("-s no/ranges small", 1, "can't open file no/ranges\n"),
        ("-s small small", 1, "can't open file small\nIt is also an input"),
        ("-r small small", 255, "ERROR: failed to read scaling parameters\n"),
        ("-s ranges bad_label", 255, "ERROR: failed to read labels\nWrong input format at line 2"),
        ("-s ranges bad_value", 1, "Wrong input format at line 1\n"),
        ("huge", 1, "ERROR: a scaled value is not finite"),
    ],
)
def test_failures(line, status, message):
    Path("bad_label").write_text("1 1:1\nyes 1:2\n")
    Path("bad_value").write_text("1 1:one\n")
    Path("huge").write_text("1 1:1.7e308\n1 1:-1.7e308\n1 1:1e308\n")
    result = ours("scale", line)
    assert result.returncode == status
    assert result.stderr.startswith(message)
    assert not Path("ranges").exists()


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.sampled_from(["", "x\n0 1\n", "y\n0 1\n1 5\nx\n0 1\n", "y\n0 1\n"]),
    st.lists(st.sampled_from(["x", "y", "0", "1", "4", "-2.5", "1e308", "nan", "\n", "\n"])),
)
def test_any_range_file_gives_finite_rows_or_an_error(start, words):
    Path("ranges").write_text(start + " ".join(words))
    result = ours("scale", "-r ranges small")
    if result.returncode:
        assert "ERROR: " in result.stderr
    else:
        assert result.stdout.count("\n") == 3
        assert "n" not in result.stdout
