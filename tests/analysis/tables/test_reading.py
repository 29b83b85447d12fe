import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import os
import sys

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from onlinesvc.analysis.tables import read_pieces, read_table, reading
from onlinesvc.errors import InvalidInput

CLEAN = "shop,café,y\n007,1234.5,2\nB,,-0.25\nC,3,4.75\n"
SEMICOLONS = "shop;café;y\n007;1234,5;2\nB;;-0,25\nC;3;4,75\n"
SAVED = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "cp1252": CLEAN.encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", ").replace("B", '"B"'),
    "no last line end": CLEAN.strip(),
    "decimal commas": SEMICOLONS,
    "decimal commas and tabs": SEMICOLONS.replace(";", "\t"),
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
    "percent": CLEAN.replace("-0.25", "-25%"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "#N/A": CLEAN.replace(",,", ",#N/A,"),
    "title": "Sales, by shop\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nBy,Accounts\n\n" + CLEAN,
    "comments": "# made by a script, daily, at noon\n" + CLEAN,
    "group names": ",Forecast,Actual\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\nB", "\n\n  \n,,\nB") + ",,\n\n",
    "ragged": CLEAN.replace(",2\n", ",2,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,1237.5,6.5\n",
    "totals and notes": CLEAN + "Total,1237.5,6.5\nAverage,618.75,2.2\n\nSource: our tills\n",
    "notes": CLEAN + "\nSource: our tills\n",
    "copied from Markdown": f"```csv\n{CLEAN}```\n",
    "units": CLEAN.replace("y\n", "y\n,EUR,kg\n"),
    "titles with commas": "Sales, by shop\nLeeds, 2024\nDraft, again\n" + SEMICOLONS,
    "write.csv": '"","shop","café","y"\n"1","007",1234.5,2\n"2","B",NA,-0.25\n"3","C",3,4.75\n',
    "write.table": '"shop" "café" "y"\n"1" "007" 1234.5 2\n"2" "B" NA -0.25\n"3" "C" 3 4.75\n',
    "json lines": '{"shop":"007","café":1234.5,"y":2}\n\n{"y":-0.25,"shop":"B"}\n'
    '{"shop":"C","café":3,"y":4.75}',
}
SAVED["json lines with comments"] = f"// by hand, daily\n```\n{SAVED['json lines']}\n```\n"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def assert_is_the_clean_table(table):
    assert [name for name in table.names if name != "(row names)"] == ["shop", "café", "y"]
    assert table.texts("shop") == ["007", "B", "C"]
    assert_array_equal(table.numbers("café"), [1234.5, np.nan, 3])
    assert_array_equal(table.numbers("y"), [2, -0.25, 4.75])


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_table(saved, way):
    assert_is_the_clean_table(read_table(saved(SAVED[way])))
    pieces = read_pieces(saved(SAVED[way]))
    assert [text for piece in pieces for text in piece.texts("shop")] == ["007", "B", "C"]


@pytest.mark.parametrize("way", ["clean", "gzip", "unicode text"])
def test_standard_input_is_read_like_a_file(saved, monkeypatch, way):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved(SAVED[way]).read_bytes())))
    assert_is_the_clean_table(read_table("-"))


def test_parquet_keeps_its_types(tmp_path):
    columns = {"shop": ["007", "B", "C"], "café": [1234.5, None, 3.0], "y": [2.0, -0.25, 4.75]}
    pl.DataFrame(columns).write_parquet(tmp_path / "t")
    assert_is_the_clean_table(read_table(tmp_path / "t"))


def test_a_workbook_is_read_past_its_cover_sheet_and_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Cover").write("A1", "Sales")
        sheet = book.add_worksheet("Data")
        sheet.write("B2", "Sales by shop")
        rows = [["shop", "café", "y"], ["007", 1234.5, 2], ["B", None, -0.25], ["C", 3, 4.75]]
        for i, row in enumerate(rows):
            sheet.write_row(3 + i, 1, row)
    table = read_table(tmp_path / "t.xlsx")
    assert_is_the_clean_table(table)
    assert table.line(0) == 5
    assert table.notes == ['Of 2 sheets, "Data" was read.', "The header is on line 4."]


def test_a_formulas_error_in_a_workbook_is_refused_by_its_place(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([["gbm", "y"], [1.5, 2.5], [2.5, 3.5]]):
            sheet.write_row(i, 0, row)
        sheet.write_formula("A4", "=1/0", None, "#DIV/0!")
        sheet.write_formula("B4", "=NA()", None, "#N/A")
    table = read_table(tmp_path / "t.xlsx")
    assert_array_equal(table.numbers("y"), [2.5, 3.5, np.nan])
    with pytest.raises(InvalidInput, match='line 4, column "gbm": "#DIV/0!"'):
        table.numbers("gbm")


def test_dates_in_a_workbook_are_dates(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["when", "y"])
        sheet.write_row(1, 0, [datetime.date(2024, 1, 31), 1.5])
    table = read_table(tmp_path / "t.xlsx")
    assert (table.kind("when"), table.texts("when")) == ("date", ["2024-01-31"])


@pytest.mark.parametrize(
    "text", ["Zoë Müller-Façade", "Прогноз продаж", "売上予測の表", "São João"]
)
def test_windows_encodings_keep_their_letters(saved, text):
    encoding = {"П": "cp1251", "売": "cp932"}.get(text[0], "cp1252")
    assert read_table(saved(f"{text},y\n1.5,2\n".encode(encoding))).names == [text, "y"]


def test_a_lone_column_may_have_decimal_commas(saved):
    assert_array_equal(read_table(saved("x\n1,5\n2,25\n")).numbers("x"), [1.5, 2.25])


@pytest.mark.parametrize("separator", [" ", ","])
def test_numpy_s_header_names_the_columns(tmp_path, separator):
    np.savetxt(tmp_path / "t", [[1.5, 2], [3, 4]], delimiter=separator, header=f"a{separator}b")
    table = read_table(tmp_path / "t")
    assert (table.numbers("a").tolist(), table.numbers("b").tolist()) == ([1.5, 3], [2, 4])


@pytest.mark.parametrize("tags", ["x;y", "1;2;3;4"])
def test_semicolons_inside_cells_separate_nothing(saved, tags):
    assert read_table(saved("n,tags\n" + f"1.5,{tags}\n" * 3)).texts("tags") == [tags] * 3


@pytest.mark.parametrize("cell", ["63 982,5", "63.982,50 €", "\u221263\xa0982,5"])
def test_decorated_numbers_do_not_make_the_comma_a_separator(saved, cell):
    table = read_table(saved("Load, by day\na;b;c\n" + f"{cell};{cell};{cell}\n" * 3))
    assert abs(table.numbers("b")).tolist() == [63982.5] * 3


def test_lines_are_counted_past_titles_blanks_and_line_ends_in_cells(saved):
    table = read_table(saved('Title\n\nnote,a,b\n"two\nlines",1,2\n\n5" disk,oops,3\nx,4,5\n'))
    assert table.texts("note") == ["two\nlines", '5" disk', "x"]
    with pytest.raises(InvalidInput, match='line 7, column "a": "oops"'):
        table.numbers("a")


def test_a_table_of_text_keeps_its_first_row_as_header(saved):
    table = read_table(saved("text,label\nhello,ham\n\nwin now,spam\n645,ham\n"))
    assert (table.names, len(table)) == (["text", "label"], 3)


def test_a_total_without_a_label_is_left_out_and_noted(saved):
    table = read_table(saved("a,b\n1,2\n2,2\n3,2\n5,2\n11,8\n"))
    assert (len(table), table.notes) == (4, ["The totals or notes from line 6 on were left out."])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("1.5,2.5\n3.5,4\n", "add a row that names the columns"),
        ("a,b,a\n1,2,3\n", '2 columns named "a"'),
        ("a,b\n1,2\n3,4,5\n", "line 3: 3 cells under 2 column names"),
        ("a,b\n1,2\n3,4,,,5\n", "line 3: 5 cells under 2 column names"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3: a quote opens and never closes"),
        ('a,b\n1,2\n"3"x,4\n', "line 3: a quote is out of place"),
        ('{"a":1}\n[2]\n', "line 2: not one whole JSON object"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged or cut short"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        (bytes(range(256)) * 9, "is not text"),
    ],
    ids=lambda value: value if " " in str(value) and isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_table(saved(content))


@given(st.text(alphabet='ab1.,;\t"\n\r {}é#', max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any"
    path.write_bytes(text.encode())
    try:
        table = read_table(path)
    except InvalidInput:
        return
    for name in table.names:
        assert table.kind(name) in ("number", "text", "date", "id", "empty")
        assert len(table.readable_numbers(name)) == len(table.texts(name)) == len(table)


@pytest.mark.parametrize(
    ("first", "second"),
    [(b"id,y\na,1\nb,", b"2\n"), (b'{"id":"a","y":1}\n{"id":', b'"b","y":2}\n')],
)
def test_a_pipe_gives_its_rows_before_it_ends(monkeypatch, first, second):
    out, into = os.pipe()
    with os.fdopen(out) as stdin, os.fdopen(into, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        pieces = read_pieces("-")
        pipe.write(first)
        assert next(pieces).texts("id") == ["a"]
        pipe.write(second)
        assert next(pieces).numbers("y").tolist() == [2]
        pipe.close()
        assert list(pieces) == []


@given(
    st.lists(st.text(alphabet='xé,"\n', max_size=6).map("<{}>".format), min_size=1, max_size=8),
    st.integers(24, 60),
    st.booleans(),
)
def test_pieces_add_up_to_the_whole_wherever_they_are_cut(tmp_path_factory, texts, block, as_json):
    path = tmp_path_factory.getbasetemp() / "pieces"
    with path.open("w", newline="", encoding="utf-8") as file:
        if as_json:
            file.writelines(json.dumps({"text": text, "y": 1.5}) + "\n" for text in texts)
        else:
            csv.writer(file).writerows([["text", "y"], *([text, 1.5] for text in texts)])
    whole = read_table(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "_BLOCK", block)
        pieces = list(read_pieces(path))
    assert [text for piece in pieces for text in piece.texts("text")] == texts
    lines = [piece.line(row) for piece in pieces for row in range(len(piece))]
    assert lines == [whole.line(row) for row in range(len(whole))]


def test_a_caller_may_go_on_past_a_broken_line(saved):
    faults = []
    (piece,) = read_pieces(saved("id,y\na,1\nb,2,3\nc,4\n"), faults.append)
    assert piece.texts("id") == ["a", "c"]
    assert ["line 3" in str(fault) for fault in faults] == [True]


def test_a_line_without_end_is_refused(saved, monkeypatch):
    monkeypatch.setattr(reading, "LONGEST_ROW", 1000)
    with pytest.raises(InvalidInput, match="line 3: longer than"):
        list(read_pieces(saved("id,y\na,1\n" + "b" * 5000)))


def test_inner_json_objects_become_columns_and_long_ids_keep_their_digits(saved):
    table = read_table(saved('{"id": 12345678901234567891, "advice": {"a": 1.5}}\n'))
    assert table.texts("id") == ["12345678901234567891"]
    assert table.numbers("advice.a").tolist() == [1.5]


@pytest.mark.parametrize(
    ("content", "numbers", "note"),
    [
        ("a;b;y\n1.234;2.345;1.500\n3.125;2.750;3.000\n", [1.234, 3.125], "no cell shows"),
        ("a;b\n1,234;2,345\n3,125;2\n", [1.234, 3.125], "no cell shows"),
        ("a;b\n1.234;2,5\n987;2\n", [1234, 987], "1.234 was read as 1234, since other cells"),
        ('a,b\n"1,234",2.5\n987,2\n', [1234, 987], "1,234 was read as 1234, since other cells"),
        ("a,b\n1.234,2.345\n987,2\n", [1.234, 987], None),
        ("a;b\n1.234;2\n0.5;2\n", [1.234, 0.5], None),
    ],
)
def test_a_guess_at_the_decimal_mark_is_reported(saved, content, numbers, note):
    for table in (read_table(saved(content)), *read_pieces(saved(content))):
        assert table.numbers("a").tolist() == numbers
        assert [note in told for told in table.notes] == ([True] if note else [])


@pytest.mark.parametrize("content", ["a;b\n1.234;5\n987;6\n", "a;b\n1.234;2,345\n"])
def test_a_point_that_may_well_mark_thousands_is_refused(saved, content):
    with pytest.raises(InvalidInput, match=r'line 2.*"1.234" may have a decimal point or a thou'):
        read_table(saved(content)).numbers("a")


@pytest.mark.parametrize(
    "rows",
    [
        "1,2,-1\n-1,-2,1\n2,1,3\n-2,-1,-3\n0,0,0\n",
        "1,1,1\n-1,1,-1\n1,-1,1\n-1,-1,1\n1,1,-1\n1,1,1\n",
    ],
)
def test_a_last_row_that_is_a_sum_by_chance_is_kept(saved, rows):
    table = read_table(saved("a,b,y\n" + rows))
    assert (len(table), table.notes) == (rows.count("\n"), [])


def test_a_total_without_a_label_is_found_among_decimal_commas(saved):
    assert len(read_table(saved("a;b\n1,5;2,5\n2,5;2\n3;2\n5,5;2\n12,5;8,5\n"))) == 4


@pytest.mark.parametrize("units", [",,,-,-", ",,,,EUR", ",,,%,-"])
def test_a_row_of_units_may_have_dashes_or_one_word(saved, units):
    table = read_table(saved(f"id,key,arm,p,reward\n{units}\ne,k,x,0.5,1\nf,k,z,0.5,0\n"))
    assert table.texts("arm") == ["x", "z"]
    assert table.notes == ["Line 2 was taken for units and left out."]


@pytest.mark.parametrize("cell", ["x^2", "x\x01", "x\u0680"])
def test_a_first_cell_that_starts_like_zlib_is_text(saved, cell):
    assert read_table(saved(f"arm,y\n{cell},1\nb,2\n")).texts("arm") == [cell, "b"]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("% Irises\n%\n\n@RELATION iris\n@attribute a {'x',z}\n@data\n1,'x'\n", "an ARFF file"),
        (gzip.compress(b"@relation r\n@attribute a real\n@data\n1\n"), "an ARFF file"),
        ('[\n{"a": 1},\n{"a": 2}\n]', "a JSON array"),
        ("1 1:0.5 3:2\n-1 2:1\n", "a LIBSVM file"),
        (bz2.compress(CLEAN.encode()), "compressed with bzip2"),
        (lzma.compress(CLEAN.encode()), "compressed with xz"),
        (pl.DataFrame({"a": [1]}).write_ipc(None).getvalue(), "a Feather"),
    ],
    ids=range(7),
)
def test_a_format_that_is_not_read_is_refused_by_its_name(saved, content, name):
    for read in (read_table, lambda path: list(read_pieces(path))):
        with pytest.raises(InvalidInput, match=f"is {name}"):
            read(saved(content))


@given(
    st.lists(st.sampled_from(["e,1", "7,2.5", "Total,6", "Mean,2", "Source: us", "", "a b,"])),
    st.integers(24, 40),
)
def test_pieces_and_the_whole_leave_out_the_same_footer(tmp_path_factory, rows, block):
    path = tmp_path_factory.getbasetemp() / "footer"
    path.write_text("\n".join(["id,outcome", "d,1", "c,2", *rows[:9], ""]))
    whole = read_table(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "_BLOCK", block)
        pieces = list(read_pieces(path))
    assert [text for piece in pieces for text in piece.texts("id")] == whole.texts("id")
    assert [note for piece in pieces for note in piece.notes] == whole.notes
