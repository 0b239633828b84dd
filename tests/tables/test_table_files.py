"""Reading tables as people save them, and writing them back."""

import csv
import datetime
import gzip
import io
import re
import zipfile

import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from dualsvm._tables.files.layout import Layout
from dualsvm._tables.files.read import read_table
from dualsvm._tables.files.write import Dialect, write_table

CLEAN = 'name,size,y\n"Åsa, Jr",1.5,y\nBo,2,n\n'
CELLS = [["Åsa, Jr", "1.5", "y"], ["Bo", "2", "n"]]


def read(tmp_path, content, name="t.csv", expected=("y",), **layout):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, Layout(**layout), expected).frame


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (CLEAN, [2, 3]),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), [2, 3]),
        (CLEAN.replace("\n", "\r").rstrip(), [2, 3]),
        ("name;size;y\nÅsa, Jr;1.5;y\nBo;2;n\n", [2, 3]),
        ("name\tsize\ty\nÅsa, Jr\t1.5\ty\nBo\t2\tn\n", [2, 3]),
        ("sep=|\nname|size|y\nÅsa, Jr|1.5|y\nBo|2|n\n", [3, 4]),
        ('name , size, y\n "Åsa, Jr", 1.5, y\nBo, 2, n\n', [2, 3]),
        ("Sizes; 2024,,\n,,\n" + CLEAN, [4, 5]),
        ("y\n# Exported today\n\n" + CLEAN, [5, 6]),
        (CLEAN.replace("Bo", "\n,,\n  \nBo") + ",,\n\n", [2, 6]),
        (CLEAN.replace("\n", ",\n"), [2, 3]),
        ('"name" ,"size" , "y" \r\n"Åsa, Jr"  ,1.5,"y" \r\n"Bo" ,2,"n" ', [2, 3]),
        ('name\tsize\ty\n"Åsa, Jr" \t1.5\ty\nBo\t2\tn\n', [2, 3]),
        (CLEAN.replace("Bo", "name,size,y\nBo"), [2, 4]),
        (CLEAN.replace("Bo", "Name ,SIZE, y\nBo"), [2, 4]),
        ("```csv\n" + CLEAN + "```\n", [3, 4]),
        ("Here it is:\n\n~~~\n" + CLEAN + "~~~", [5, 6]),
        ("|name|size|y|\n|---|---:|:---:|\n|Åsa, Jr|1.5|y|\n|Bo|2|n|\n", [3, 4]),
        ("\ufeff" + CLEAN.replace("Bo", '\ufeff"name",size,y\nBo'), [2, 4]),
    ],
)
@pytest.mark.parametrize("expected", [["Y"], []])
def test_delimited_files(tmp_path, content, rows, expected):
    frame = read(tmp_path, content, expected=expected)
    assert list(frame.columns) == ["name", "size", "y"]
    assert frame.to_numpy().tolist() == CELLS
    assert list(frame.index) == rows


def test_options_and_compression(tmp_path):
    for encoding in ("cp1252", "utf-16"):
        frame = read(tmp_path, CLEAN.encode(encoding), encoding=encoding)
        assert frame.to_numpy().tolist() == CELLS
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "t.CSV.gz").to_numpy().tolist() == CELLS
    assert read(tmp_path, "a,b,y\n" + CLEAN, header_row=2).to_numpy().tolist() == CELLS
    assert read(tmp_path, "a  y\n1  2\n", separator=" ").to_numpy().tolist() == [["1", "2"]]


def test_decimal_commas_do_not_pass_for_separators(tmp_path):
    frame = read(tmp_path, "mass, kg;height, m\n1,5;2,5\n3,5;4,5\n", expected=[])
    assert list(frame.columns) == ["mass, kg", "height, m"]


def test_a_cell_of_several_lines_is_one_row(tmp_path):
    frame = read(tmp_path, 'a,y\n"one\ntwo",1\nthree,2\n')
    assert frame["a"].to_dict() == {2: "one\ntwo", 3: "three"}


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "no rows of data"),
        ("a,y\n", "t.csv", "no rows of data"),
        ("a,a,y\n1,2,3\n", "t.csv", "several columns named 'a'"),
        ("a,y\n1,2\n1,5,2\n", "t.csv", "line 3: 3 cells under 2 column names"),
        ("a,y\n1,5,2\n1,7,2\n", "t.csv", "line 2: 3 cells under 2 column names"),
        ("a,b,y\n1,2,3\nb,a,y\n2,1,3\n", "t.csv", "row 3 repeats the header .* another order"),
        ('a,y\n1,2\n"open,2\n3,4\n', "t.csv", "line 3: .*quotation mark"),
        ('a,y\n1,2\n"open,2\n" 3",4\n', "t.csv", "line 3: .*quotation mark"),
        (CLEAN.encode("cp1252"), "t.csv", "--encoding cp1252"),
        (CLEAN, "t.csv.gz", "damaged"),
        (CLEAN, "t.xlsx", "not a spreadsheet"),
        (CLEAN, "t.parquet", "not a Parquet file"),
    ],
)
def test_faulty_files(tmp_path, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, name)


def zipped(content, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as file:
        file.writestr("t.csv", content)
    return stream.getvalue()


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet", "t"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(CLEAN), "ZIP archive"),
        (zipped(CLEAN, zipfile.ZIP_STORED), "ZIP archive"),
        (gzip.compress(CLEAN.encode()), "gzip"),
        ("% Iris\n\n@RELATION iris\n@attribute y {a,b}\n@data\na\nb\n", "ARFF.*--no-header"),
    ],
    ids=["deflated", "stored", "gzip", "arff"],
)
def test_another_format_is_named_whatever_the_file_is_called(tmp_path, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, name, encoding="latin-1")


def test_a_renamed_spreadsheet_or_parquet_file_is_read(tmp_path):
    path = workbook(tmp_path / "t.csv", data=[["y"], [1]])
    assert read_table(path, Layout()).frame["y"].tolist() == [1]
    pd.DataFrame({"y": [2]}).to_parquet(path)
    assert read_table(path, Layout()).frame["y"].tolist() == [2]


def test_a_folder_as_spark_writes_it(tmp_path):
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 2, 3, 4, 5, 6)]
    for year, day in zip(["2023", "__HIVE_DEFAULT_PARTITION__"], days, strict=True):
        (part := tmp_path / "t" / f"year={year}").mkdir(parents=True)
        settings = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        parquet.write_table(pyarrow.table({"until": [day]}), part / "part-0.parquet", **settings)
        (part / ".part-0.parquet.crc").write_text("x")
    (tmp_path / "t" / "_SUCCESS").touch()
    frame = read_table(tmp_path / "t", Layout()).frame
    assert frame["until"].tolist() == days
    assert frame["year"].tolist() == [2023, pd.NA]
    assert read_table(part / "part-0.parquet", Layout()).frame["until"].tolist() == days[1:]
    (tmp_path / "t" / "notes.txt").write_text("words")
    with pytest.raises(ValueError, match="not a folder of Parquet files"):
        read_table(tmp_path / "t", Layout())


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_when_named(tmp_path, state):
    path = workbook(tmp_path / "t.xlsx", old=[["y"], [1], [1], [1]], new=[["y"], [2]])
    book = openpyxl.load_workbook(path)
    book["old"].sheet_state = state
    book.save(path)
    for expected in ["y"], []:
        assert read_table(path, Layout(), expected).frame["y"].tolist() == [2]
    assert read_table(path, Layout(sheet="old")).frame["y"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("mark", [",", "\t", " "])
def test_row_names_as_r_writes_them(tmp_path, mark):
    content = '"x" "y"\n"Fiat" 1.5 "a"\n"Saab" 2 "b"\n"x" "y"\n"Audi" 3 NA\n'.replace(" ", mark)
    frame = read(tmp_path, content)
    assert list(frame.columns) == ["Unnamed: 0", "x", "y"]
    assert frame["x"].to_dict() == {2: "1.5", 3: "2", 5: "3"}


def test_tabs_among_spaces_part_cells_unless_quoted(tmp_path):
    frame = read(tmp_path, 'a \tb\ty\n\t1   2\t"x\ty z"\t\n', separator=" ")
    assert frame.to_dict("records") == [{"a": "1", "b": "2", "y": "x\ty z"}]


def test_a_fence_within_a_cell_stays_and_words_below_a_table_go_aloud(tmp_path):
    (tmp_path / "t.csv").write_bytes(b'```\na,y\n"x\n```\nz",1\n```\nGood luck, friend\n')
    table = read_table(tmp_path / "t.csv", Layout())
    assert table.frame["a"].tolist() == ["x\n```\nz"]
    assert table.notes == ["Left out 1 row below the closing fence, from row 5."]


def test_without_a_header_every_row_is_data(tmp_path):
    frame = read(tmp_path, "1,2,y\n\n1,2,y\n3,,\n", has_header=False)
    assert list(frame.columns) == ["1", "2", "3"]
    assert frame["3"].to_dict() == {1: "y", 3: "y", 4: ""}


def test_a_cell_may_be_long(tmp_path):
    assert read(tmp_path, f"a,y\n{'x' * 200_000},1\n")["a"].tolist() == ["x" * 200_000]


@pytest.mark.parametrize("content", ["y\nn\ny\n", "0,1\n1,1\n0,1\n", "x,y\nx,n\nn,y\n"])
def test_data_that_resemble_the_header_stay(tmp_path, content):
    assert list(read(tmp_path, content).index) == [2, 3]


def test_a_spreadsheets_repeated_header_is_left_out_aloud(tmp_path):
    path = workbook(tmp_path / "t.xlsx", data=[[2024, "y"], [1, "a"], [2024, "y"], [2024, "b"]])
    table = read_table(path, Layout())
    assert table.frame["y"].to_dict() == {2: "a", 4: "b"}
    assert table.notes == ["Left out 1 repeat of the header, from row 3."]


def test_the_sheet_and_header_are_found_by_the_expected_names(tmp_path):
    table = [["Title"], [], [None, "size", 2024, "y"], [None, 1.5, 3, "a"], [], [None, 2, 4, "b"]]
    path = workbook(tmp_path / "t.xlsx", notes=[["Read me"]] * 9, data=table)
    frame = read_table(path, Layout(), ["y"]).frame
    assert frame.to_dict("index") == {
        4: {"size": 1.5, "2024": 3, "y": "a"},
        6: {"size": 2, "2024": 4, "y": "b"},
    }


def test_two_sheets_that_both_fit_need_a_choice(tmp_path):
    path = workbook(tmp_path / "t.xlsx", old=[["y"], [1]], new=[["y"], [2]])
    with pytest.raises(ValueError, match=r"'old', 'new'.*--sheet"):
        read_table(path, Layout(), ["y"])
    assert read_table(path, Layout(sheet="NEW"), ["y"]).frame["y"].tolist() == [2]
    with pytest.raises(ValueError, match="no sheet 'other'"):
        read_table(path, Layout(sheet="other"), ["y"])


def test_parquet_keeps_its_types_and_a_named_index(tmp_path):
    source = pd.DataFrame({"id": [2**60 + 1, 7], "n": pd.array([1, None], dtype="Int64")})
    source["f"] = pd.array([0.1, None], dtype="Float32")
    source.set_index("id").to_parquet(tmp_path / "t.parquet")
    frame = read_table(tmp_path / "t.parquet", Layout()).frame
    write_table(frame, tmp_path / "out.csv", Dialect())
    assert (tmp_path / "out.csv").read_text() == f"id,n,f\n{2**60 + 1},1,0.1\n7,,\n"
    assert list(frame.index) == [1, 2]


FORMULAS = [
    "=1+1",
    "{=SUM(A1)}",
    "@cmd",
    "+A1",
    "-A1",
    "\t=A1",
    "https://example.org",
    "007",
    "<r><t>a</r>",
]


def test_text_stays_text_in_xlsx(tmp_path):
    day = datetime.datetime(2024, 1, 31)
    frame = pd.DataFrame({"=head": FORMULAS, "n": 1.5, "flag": True, "day": day, "id": 2**60})
    write_table(frame, tmp_path / "t.xlsx", Dialect())
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [cell.value for cell in sheet["A"]] == ["=head", *FORMULAS]
    assert {(cell.data_type, cell.hyperlink) for cell in sheet["A"]} == {("s", None)}
    assert [cell.value for cell in sheet[2]][1:] == [1.5, True, day, str(2**60)]


def test_text_stays_text_in_csv(tmp_path):
    harmless = ["-1.5", "+3", "-1e-5", "-1.234,5", "-5%", "-", "a=b"]
    frame = pd.DataFrame({"=head": [*FORMULAS[2:6], *harmless]})
    for escape, mark in [(True, "'"), (False, "")]:
        write_table(frame, tmp_path / "t.csv", Dialect(escape_formulas=escape))
        with (tmp_path / "t.csv").open(newline="") as stream:
            cells = [cell for (cell,) in csv.reader(stream)]
        assert cells == [mark + text for text in ["=head", *FORMULAS[2:6]]] + harmless


def test_a_spreadsheets_mixed_column_can_go_to_parquet(tmp_path):
    frame = pd.DataFrame({"mixed": ["A5", 12.0, ""], "numbers": [1.5, "", 2.0]}, dtype=object)
    write_table(frame, tmp_path / "t.parquet", Dialect())
    written = pd.read_parquet(tmp_path / "t.parquet")
    assert written["mixed"].dropna().tolist() == ["A5", "12"]
    assert written["numbers"].dropna().tolist() == [1.5, 2.0]


def test_dates_that_a_spreadsheet_lacks_are_written_as_text(tmp_path):
    days = [
        datetime.date(1815, 6, 18),
        datetime.datetime(1900, 1, 1, 9),
        datetime.datetime(1900, 3, 1),
    ]
    write_table(pd.DataFrame({"day": days}), tmp_path / "t.xlsx", Dialect())
    cells = [cell.value for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]]
    assert cells[1:] == ["1815-06-18", "1900-01-01 09:00:00", days[2]]


@pytest.mark.parametrize("cell", ["x" * 40_000, "😀" * 20_000], ids=["letters", "emoji"])
def test_a_failed_write_leaves_the_old_file(tmp_path, cell):
    path = tmp_path / "t.xlsx"
    path.write_text("old")
    with pytest.raises(ValueError, match="too long"):
        write_table(pd.DataFrame({"a": [cell]}), path, Dialect())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text('a1,;|\t"\r\n é', max_size=6), min_size=1), st.sampled_from(",;\t"))
def test_what_is_written_is_read_back(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / ("t.tsv" if separator == "\t" else "t.csv")
    texts = [text.lstrip(" ") for text in texts]
    # A tab before a line break, inside a cell, cannot be told from the end of an unquoted row.
    assume(separator != "\t" or not any(re.search("\t.*[\r\n]", text) for text in texts))
    write_table(pd.DataFrame({"text": texts, "y": "1"}), path, Dialect(separator))
    assert read_table(path, Layout(), ["text", "y"]).frame["text"].tolist() == texts


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text('a," \n', max_size=6), min_size=1))
def test_spaces_go_only_from_outside_quoted_cells(tmp_path_factory, texts):
    rows = ['"{}"  ,1" x\n'.format(text.replace('"', '""')) for text in texts]
    frame = read(tmp_path_factory.getbasetemp(), "text,y\n" + "".join(rows))
    assert frame.to_numpy().tolist() == [[text, '1" x'] for text in texts]


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.text('ay1,;\t"\r\n \0', max_size=30))
def test_any_text_is_a_table_or_a_message_that_names_the_file(tmp_path_factory, text):
    try:
        assert read(tmp_path_factory.getbasetemp(), text).columns.is_unique
    except ValueError as error:
        assert "t.csv" in str(error)


def test_a_table_is_not_written_over_a_model(tmp_path):
    (tmp_path / "other.dsvm").write_bytes(b"a model")
    with pytest.raises(ValueError, match=r"End its name in \.csv"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "other.dsvm", Dialect())
    assert (tmp_path / "other.dsvm").read_bytes() == b"a model"
