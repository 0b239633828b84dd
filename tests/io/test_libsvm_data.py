import bz2
import gzip
import lzma
import os
import pickle
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from dualsvm._io import limits
from dualsvm._libsvm import text
from dualsvm._libsvm.data_file import (
    format_rows,
    parse_clean_lines,
    parse_each_line,
    parse_rows,
    read_libsvm_data,
)
from dualsvm._libsvm.text import LineError

quick = settings(derandomize=True, deadline=None, database=None, max_examples=200)

CLEAN = "1 1:0.5 3:-2\n-1 2:1e3\n2\n"
LABELS = [1, -1, 2]
FEATURES = [[0, 0.5, 0, -2], [0, 0, 1000, 0], [0, 0, 0, 0]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="data"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_libsvm_data(path)

    return read


def assert_is_clean(data):
    assert data.labels.tolist() == LABELS
    assert data.features.toarray().tolist() == FEATURES


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace(" ", "\t "),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.replace(":", ": "),
        "\ufeff" + CLEAN,
        "# a:b\n" + CLEAN.replace("\n", " #docid = 1:2\n"),
        ("# caf\xe9\n" + CLEAN).encode("latin-1"),
        "+1 qid:7 1:.5 3:-2.\n  -1.0 qid:8 2:0x3e8\n2e0 qid:8\n",
    ],
)
def test_a_file_as_people_have_it_reads_like_a_clean_one(read, content):
    assert_is_clean(read(content))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_files(read, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert_is_clean(read(packed, f"data.{suffix}"))
    for damaged in packed[:-6], CLEAN:
        with pytest.raises(ValueError, match="is damaged"):
            read(damaged, f"data.{suffix}")
    with pytest.raises(ValueError, match="if it is compressed"):
        read(packed)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    assert_is_clean(read_libsvm_data(pipe))


def test_index_zero_shifts_nothing_and_explicit_zeros_count(read):
    features = read("1 0:7 2:1 5:0\n").features
    assert features.toarray().tolist() == [[7, 0, 1, 0, 0, 0]]
    assert features.nnz == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cat 1:1", "the label is 'cat'"),
        ("1,2 1:1", "several labels"),
        ("1:1 2:1", "where its label belongs"),
        ("nan 1:1", "finite"),
        ("1 1:nan", "feature 1 is nan"),
        ("1 1:-inf", "finite"),
        ("1 1:1e999", "too large"),
        ("1 1:0x1p9999", "too large"),
        ("1 1:0,5", "'0,5'"),
        ("1 1:1_0", "'1_0'"),
        ("1 1:1.2.3", "'1.2.3'"),
        ("1 1:", "feature 1"),
        ("1 1:1:1", "feature 1"),
        ("1 3 :0.5", "not index:value"),
        ("1 1:1 7", "not index:value"),
        ("1 2:1 2:1", "must ascend"),
        ("1 2:1 1:1", "must ascend"),
        ("1 -1:1", "whole number"),
        ("1 1.5:1", "whole number"),
        ("1 268435457:1", "above the limit"),
        (f"1 {'9' * 5000}:1", "above the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_with_its_line(read, line, cause):
    with pytest.raises(LineError, match=r"^Wrong input format at line 4\n") as caught:
        read(f"# title\n\n1 1:1\n{line}\n1 1:1\n")
    assert cause in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_largest_index_is_read(read):
    assert read("1 268435456:1\n").features.shape == (1, limits.MAX_FEATURE_INDEX + 1)


@pytest.mark.parametrize("content", ["", "\n\n", "# only a comment\n"])
def test_a_file_without_rows(read, content):
    with pytest.raises(ValueError, match="no rows"):
        read(content)


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_LENGTH", 10)
    monkeypatch.setattr(limits, "MAX_LINE_LENGTH", 100)
    with pytest.raises(ValueError, match="line above the limit"):
        read("1 " * 100)


@pytest.mark.parametrize("block_length", [1, 100, 10**6])
def test_blocks_agree_with_scikit_learn(tmp_path, monkeypatch, block_length):
    monkeypatch.setattr(text, "_BLOCK_LENGTH", block_length)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 9)) * 10.0 ** rng.integers(-20, 20, 9) * (rng.random((50, 9)) < 0.4)
    X[:20] = np.sign(X[:20])
    path = str(tmp_path / "data")
    dump_svmlight_file(X, rng.integers(3, size=50), path, comment="two\nlines")
    data, (expected, labels) = read_libsvm_data(path), load_svmlight_file(path, zero_based=True)
    assert (data.features != expected).nnz == 0
    assert data.labels.tolist() == labels.tolist()
    assert data.line_numbers.tolist() == list(range(6, 56))


numbers = st.one_of(
    st.integers(-(10**20), 10**20).map(str),
    st.integers(-9, 9).map(str),
    st.floats().map(repr),
    st.text("0123456789.eE+-", min_size=1, max_size=5),
)
pairs = st.builds("{}:{}".format, st.integers(0, 30) | numbers, numbers)
near_lines = st.builds(
    lambda head, tail: " ".join(head + sorted(tail, key=lambda pair: pair.index(":"))),
    st.lists(numbers, min_size=1, max_size=2),
    st.lists(pairs, max_size=3),
)


@quick
@given(st.lists(near_lines, min_size=1, max_size=2), st.integers(1, 2))
def test_the_fast_parser_agrees_with_the_plain_one(lines, n_leading):
    places = list(range(len(lines)))
    fast = parse_clean_lines(lines, places, n_leading)
    try:
        plain = parse_each_line(lines, places, "data", n_leading)
    except LineError:
        assert fast is None
    else:
        for ours, theirs in zip(fast or plain, plain, strict=True):
            assert np.array_equal(ours, theirs)


@quick
@given(st.lists(st.text("0123456789 \t:.e+-#qid,nx\x0c\u0663", max_size=14), max_size=3))
def test_any_text_gives_sound_rows_or_a_line_error(lines):
    try:
        rows = parse_rows([lines], "data")
    except LineError as error:
        assert 1 <= error.args[1] <= len(lines)
    else:
        matrix = rows.matrix()
        matrix.check_format()
        assert matrix.has_canonical_format
        assert np.isfinite(matrix.data).all()


@quick
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=6))
def test_written_rows_read_back_exactly(values):
    lines = format_rows(np.array([values[:1]]), sparse.csr_matrix([values[1:]]), "%r")
    rows = parse_rows([list(lines)], "data")
    assert rows.leading.tolist() == [values[:1]]
    assert rows.values.tolist() == [value for value in values[1:] if value]
