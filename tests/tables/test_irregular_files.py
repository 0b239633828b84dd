"""Every line of a file becomes a row, or is named."""

import json

import pandas as pd
import pytest

from dualsvm._tables.files.layout import Layout
from dualsvm._tables.files.read import read_table
from dualsvm._tables.files.write import Dialect, write_table


@pytest.fixture
def read(tmp_path):
    def read_content(content, name="t.csv", **layout):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, Layout(**layout))

    return read_content


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize(
    "odd_texts",
    [
        {3: '"Warm" is what I call it'},
        {3: '"never closed'},
        {3: '"opened here', 4: 'a screen of 15"'},
        {3: '"opened here', 15: 'a screen of 15"'},
        {3: '"opened here', 9: 'he said "no", twice', 19: 'the end"'},
    ],
)
def test_quotation_marks_in_a_tsv_are_text(read, odd_texts, has_header):
    texts = [odd_texts.get(row, f"well, message {row}") for row in range(20)]
    lines = ["kind\ttext"] if has_header else []
    lines += [f"ham\t{text}" for text in texts]
    table = read("\n".join(lines), "t.tsv", has_header=has_header)
    assert table.frame.iloc[:, 1].tolist() == texts


def test_a_tsv_that_is_quoted_by_the_rules_keeps_its_long_cells(read):
    table = read('y\ttext\n1\t"one\ntwo"\n2\t"say ""no"""\n', "t.tsv")
    assert table.frame["text"].tolist() == ["one\ntwo", 'say "no"']


def test_marks_that_r_escaped_with_a_backslash(read):
    table = read('"text"\t"y"\n"1"\t"say \\"no\\" now"\t1\n"2"\t"plain"\t0\n', "t.tsv")
    assert table.frame["text"].tolist() == ['say "no" now', "plain"]


def test_stray_marks_in_a_csv_swallow_no_rows_in_silence(read):
    lines = ["y,text", '1,"opened', *["0,plain"] * 5, '1,15"']
    assert len(read("\n".join(lines)).frame) == 7
    table = read("\n".join([*lines, '0,"quoted, for its comma"']))
    assert table.notes[0].startswith("Lines 2 to 8 are one row")


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("a,b,y\n1,2,3\n4,6\n7,8,9\n", 3),
        ("a,b,y\n1,2,3\n4,5,6\n7", 4),
        ("a,b,y\n1,3\n4,6\n", 2),
        ("a,b,y,\n1,2,3,\n4,6,\n7,8,9,\n", 3),
        ("a,b,y\n1,2,3,\n4,6,\n7,8,9,\n", 3),
        ('a,b,y\n"one\ntwo",2,3\n4,6\n7,8,9\n', 4),
        ("a,b,y\n1,2,3\nsome words\n7,8,9\n", 3),
        ("a,y\n" + "".join(f"r{row},1,2\n" for row in range(20)) + "r20,2\n", 22),
    ],
)
def test_a_short_row_is_named_by_its_line(read, content, line):
    with pytest.raises(ValueError, match=f"line {line}: .* wrong columns"):
        read(content)


def test_the_user_may_skip_or_fill_rows_of_the_wrong_length(read):
    short = "a,b,y\n1,2,3\n4,6\n7,8,9\n"
    filled = read(short, unreadable="empty")
    assert filled.frame.loc[3].tolist() == ["4", "6", ""]
    assert "line 3" in filled.notes[0]
    skipped = read(short + "1,2,3,4\n", unreadable="skip-row")
    assert list(skipped.frame.index) == [2, 4]
    assert "lines 3, 5" in skipped.notes[0]
    with pytest.raises(ValueError, match="line 5: 4 cells"):
        read(short + "1,2,3,4\n", unreadable="empty")


@pytest.mark.parametrize("closing", ["(2 rows)", "Source: the station,2020", "Total,9", "# end"])
def test_titles_and_remarks_are_named(read, closing):
    table = read(f"Rainfall\na,b,y\n1,2,3\n# checked\n4,5,6\n{closing}\n")
    assert list(table.frame.index) == [3, 5]
    assert table.notes == [
        "Left out row 1, above the header in row 2.",
        "Left out 2 rows of remarks (lines 4, 6).",
    ]


def test_a_header_that_may_be_shifted_stops_the_reading(read):
    content = "a,y,\nFiat,1,2\nSaab,3,4\n"
    with pytest.raises(ValueError, match=r"row 1: the header .* shifted"):
        read(content)
    assert list(read(content, header_row=1).frame) == ["a", "y", "Unnamed: 2"]


def test_a_few_cells_beyond_the_last_name_are_no_shift(read):
    table = read("y,text,,\nham,hello,,\nspam,win, now,\nham,bye,,\n")
    assert table.frame["y"].tolist() == ["ham", "spam", "ham"]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_the_line_of_a_byte_that_cannot_be_decoded(read, ending):
    lines = [b"shop,y", "café,1".encode(), b"", b"caf\xe9,1"]
    with pytest.raises(ValueError, match="line 4: the byte 0xe9"):
        read(ending.join(lines))


RECORDS = [
    {"id": 2**60 + 1, "text": "a\u2028b", "user": {"age": 31.5}, "tags": ["x"], "ok": True},
    {"text": "007", "id": None, "user": {"age": 4}, "tags": [], "ok": False},
]


@pytest.mark.parametrize("name", ["t.jsonl", "t.ndjson", "t.json", "t.txt"])
@pytest.mark.parametrize("as_array", [False, True])
def test_json(read, name, as_array):
    lines = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
    content = json.dumps(RECORDS, indent=1) if as_array else "\r\n".join(lines)
    assert read("\ufeff" + content, name).frame.to_dict("list") == {
        "id": [2**60 + 1, None],
        "text": ["a\u2028b", "007"],
        "user.age": [31.5, 4],
        "tags": ['["x"]', "[]"],
        "ok": [True, False],
    }


@pytest.mark.parametrize("fault", ['{"a": 2', "[1, 2]", "null"])
def test_a_line_that_is_no_json_object_is_named(read, fault):
    content = f'{{"a": 1}}\n\n{fault}\n{{"a": 3}}\n'
    with pytest.raises(ValueError, match="line 3 is not a whole JSON object"):
        read(content, "t.jsonl")
    table = read(content, "t.jsonl", unreadable="skip-row")
    assert table.frame["a"].to_dict() == {1: 1, 4: 3}
    assert "line 3" in table.notes[0]


def test_json_lines_are_written_exactly(tmp_path):
    frame = pd.DataFrame({"text": ["=é\n", None], "x": [0.1 + 0.2, float("nan")], "n": [1, 2]})
    write_table(frame, tmp_path / "t.jsonl", Dialect())
    lines = (tmp_path / "t.jsonl").read_text(encoding="utf-8").splitlines()
    assert [json.loads(line) for line in lines] == [
        {"text": "=é\n", "x": 0.1 + 0.2, "n": 1},
        {"text": None, "x": None, "n": 2},
    ]
