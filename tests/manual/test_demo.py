import re

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal

from demo import inputs
from demo.__main__ import main
from demo.table import read_table
from sknce.datasets import make_markov_text

LINES = ["a,b", "1.5,-2", "1234.25,4e-3", "0.5,7", "8,9"]
VALUES = [[1.5, -2], [1234.25, 4e-3], [0.5, 7], [8, 9]]
CLEAN = "\n".join(LINES) + "\n"
SEMICOLONS = CLEAN.replace(",", ";")


def read(tmp_path, content, max_rows=100, max_columns=10):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, max_rows, max_columns)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("1.5", "\uff11\uff0e\uff15").replace("-2", "\u22122"),
        CLEAN.replace(",", "|"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace(".", ",").replace(";", "\t"),
    ],
)
def test_forms_of_one_table(tmp_path, content):
    table, notes = read(tmp_path, content)
    assert_array_equal(table, VALUES)
    assert (list(table), notes) == (["a", "b"], [])


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Größen\n".encode("cp1252") + CLEAN.encode(), "above the table: row 1"),
        (CLEAN.replace("0.5", "a,b\n0.5"), "a remark or totals: row 4"),
        (CLEAN + "\nSource: a survey\n", "a remark or totals: row 7"),
        ("Prices\n\n" + SEMICOLONS.replace(".", ","), "above the table: row 1"),
        (CLEAN + "Total,9\n", "a remark or totals: row 6"),
    ],
)
def test_what_is_left_out_is_named(tmp_path, content, note):
    table, notes = read(tmp_path, content)
    assert list(table) == ["a", "b"]
    assert_array_equal(table, VALUES)
    assert note in " ".join(notes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_text_and_gaps_are_kept(tmp_path, encoding):
    content = (
        'kg,town,kg\n,,1\n2,Zürich,NA\n3,"Bern,\nold",None\n4,Zürich,2\n'
        '5,Zürich,3\n6,"Bern,\nold",4\n7,Zürich\n'
    )
    table, notes = read(tmp_path, content.encode(encoding))
    towns = [np.nan, "Zürich", "Bern,\nold", "Zürich", "Zürich", "Bern,\nold", "Zürich"]
    expected = {
        "kg": [np.nan, 2, 3, 4, 5, 6, 7],
        "town": towns,
        "kg (3)": [1, np.nan, np.nan, 2, 3, 4, np.nan],
    }
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected), check_dtype=False)
    assert list(table.select_dtypes("number")) == ["kg", "kg (3)"]
    assert not notes


def test_dates_and_identifiers_are_left_to_the_estimator(tmp_path):
    table, _ = read(
        tmp_path, f",day,id\n0,2024-01-31,{2**60}\n1,2024-02-01,{2**60 + 1}"
    )
    assert table.to_dict("list") == {
        "Unnamed: 0": [0, 1],
        "day": ["2024-01-31", "2024-02-01"],
        "id": [2**60, 2**60 + 1],
    }


@pytest.mark.parametrize(
    "day", ["31/01/2024", "1/31/2024", "31.01.2024", "31 Jan 2024"]
)
def test_a_spreadsheets_dates_become_iso_dates(tmp_path, day):
    table, _ = read(tmp_path, f"a;day\n1;{day}\n2;\n3;{day}\n")
    assert table["day"].fillna("").tolist() == ["2024-01-31", "", "2024-01-31"]


def test_an_accent_is_the_same_however_it_is_stored(tmp_path):
    table, _ = read(tmp_path, "a,town\n1,Z\u00fcrich\n2,Zu\u0308rich\n")
    assert table["town"].tolist() == ["Z\u00fcrich"] * 2


def test_one_column(tmp_path):
    assert read(tmp_path, "a\n1.5\n2\n")[0].to_dict("list") == {"a": [1.5, 2]}


def test_a_table_of_text_alone(tmp_path):
    table, _ = read(tmp_path, "Survey\npet;size\n" + "cat;small\ndog;None\n" * 2)
    assert table.to_dict("list") == {
        "pet": ["cat", "dog"] * 2,
        "size": ["small", "None"] * 2,
    }


def test_no_header_loses_no_row(tmp_path):
    table, _ = read(tmp_path, "\n".join(LINES[1:]))
    assert_array_equal(table, VALUES)
    assert list(table) == ["column 1", "column 2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (",,\n,,\n", "it is empty"),
        ("a,b\n", "no rows below its header"),
        (b"PK\3\4\0\0\xff", "is a zip file"),
        (b"PAR1\0\0\xff", "not a text file"),
        ("a\n" + "1\n" * 20 + "4x\n", "'4x' in row 22 under 'a' is not a plain number"),
        ("a;b\n1.234;0,5\n12;1,5\n", "in '0,5' and '1.234', it is unclear"),
        (CLEAN + "1,2,3\n", "row 6 has more cells than the 2"),
        (CLEAN + '1,"2\n', "unexpected end of data"),
        ("a;b\n1,234;5\n2,345;6\n", "in '1,234', it is unclear what marks decimals"),
        ("a,b\n1,01/02/2024\n2,03/02/2024\n", "whether days or months come first"),
        ("a\n1,5\n2,5\n", "row 2 has more cells than the 1"),
    ],
)
def test_unreadable_tables(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"Cannot read .*table.csv.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "cells",
    [
        ("1,175.5", "-2,000,000", "3.25"),
        ("1.175,5", "-2.000.000,0", "3,25"),
        ("1 175,5", "-2\N{NO-BREAK SPACE}000 000", "3,25"),
        ("1'175.5", "-2'000'000", "3.25"),
    ],
)
def test_thousands_separators(tmp_path, cells):
    table, _ = read(tmp_path, "a;b\n" + "".join(f"{cell};1\n" for cell in cells))
    assert table.a.tolist() == [1175.5, -2_000_000, 3.25]


def test_part_of_a_large_table_is_used_and_said(tmp_path):
    table, notes = read(tmp_path, CLEAN, max_rows=4, max_columns=1)
    assert_array_equal(table, np.array(VALUES)[:3, :1])
    assert notes == [
        "Only the first 4 rows were read.",
        "Only the first 1 columns were read.",
    ]


def test_part_of_a_large_text_is_used_and_said(tmp_path, capsys):
    words = [str(i) for i in range(inputs.MAX_WORDS + 1)]
    (tmp_path / "text").write_text(" ".join(words))
    documents = inputs.load_text(tmp_path / "text")
    assert [word for document in documents for word in document] == words[:-1]
    assert "only the first 50,000 words" in capsys.readouterr().out


def test_missing_file(tmp_path):
    with pytest.raises(SystemExit, match=r"The demo stopped.*absent\.csv"):
        main(["--table", str(tmp_path / "absent.csv")])


def test_whole_demo_on_small_files(tmp_path, rng, capsys):
    table = pd.DataFrame({"x": rng.normal(size=40), "kind": rng.choice(["a", "b"], 40)})
    table.loc[3, "kind"] = None
    days = np.datetime64("2024-01-01") + rng.integers(90, size=40)
    table = table.assign(twice=2 * table["x"], order_id=range(40), day=days)
    table.to_csv(tmp_path / "table", sep=";", index=False)
    documents, _ = make_markov_text(20, n_words=5, random_state=0)
    (tmp_path / "text").write_text("\n".join(map(" ".join, documents)))
    with parallel_config(backend="sequential"):
        main(["--table", str(tmp_path / "table"), "--text", str(tmp_path / "text")])
    output = capsys.readouterr().out
    assert output.count("Best: k=") == 3
    assert output.count("log Z: learned") == 2
    assert "continuous: 'x', 'twice'\n  categorical: 'kind'" in output
    assert "identifier: 'order_id'\n  datetime: 'day'" in output
    assert re.search("Rules that the rows keep:\n  (twice = 2 |x = 0.5 )", output)
    assert output.count("stats.cauchy()  ") == 1
    assert "filled in" in output
    assert "Generated sentences" in output
    assert "Nearest words" in output
    assert "nan" not in output
