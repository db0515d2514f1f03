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
        CLEAN.replace("1234.25", '"1,234.25"'),
        CLEAN.replace("1.5", "\uff11\uff0e\uff15").replace("-2", "\u22122"),
        CLEAN.replace(",", "|"),
        CLEAN.replace("-2", "(2)"),
        CLEAN.replace("-2", "2-"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("1234", "1\xa0234").encode("cp1252"),
        CLEAN.encode("utf-16"),
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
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
        (CLEAN.replace("0.5", "a,b\n0.5"), "the header again: row 4"),
        (CLEAN + "\nSource: a survey\n", "remark with no numbers: row 7"),
        ("\n".join(f"{x},x; y{i}" for i, x in enumerate(LINES)), "hardly repeats"),
        ("\n".join(f"{i or ''},{x}" for i, x in enumerate(LINES)), "row numbers"),
        ("\n".join(f"{x},{i * i or 'userId'}" for i, x in enumerate(LINES)), "ids"),
        ("\n".join(f"{x},1/2/2024" for x in LINES), "dates or times"),
        (
            "\n".join(f"{x},{45292 + i if i else 'Date'}" for i, x in enumerate(LINES)),
            "dates or times",
        ),
        (
            "\n".join(f"z{i},{x}" for i, x in enumerate(LINES)) + "\nTotal,1,1",
            "totals: row 6",
        ),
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
        'kg,town,kg\n,,1\n2,Zürich,NA\n3,"Bern,\nold",4x\n4,Zürich,2\n'
        '5,ZÜRICH,3\n6,"Bern,\nold",4\n7,Zürich\n'
    )
    table, notes = read(tmp_path, content.encode(encoding))
    towns = [np.nan, "Zürich", "Bern,\nold", "Zürich", "Zürich", "Bern,\nold", "Zürich"]
    expected = {
        "kg": [np.nan, 2, 3, 4, 5, 6, 7],
        "town": towns,
        "kg (column 3)": [1, np.nan, np.nan, 2, 3, 4, np.nan],
    }
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected), check_dtype=False)
    assert list(table.select_dtypes("number")) == ["kg", "kg (column 3)"]
    assert "'ZÜRICH' to 'Zürich' in row 6" in notes[0]
    assert "such as '4x' in row 4" in notes[1]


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
        (CLEAN.replace(",", "~"), "commas, semicolons, tabs or bars"),
        (CLEAN + "1,2,3\n", "row 6 has more cells than the 2"),
        (CLEAN + '1,"2\n', "EOF inside string"),
        ("a;b\n1,234;5\n2,345;6\n", "'1,234' may mark decimals or thousands"),
        ("a\n1,5\n2,5\n", "row 1 names 1 of the 2 columns"),
    ],
)
def test_unreadable_tables(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"Cannot read .*table.csv.*{message}"):
        read(tmp_path, content)


def test_part_of_a_large_table_is_used_and_said(tmp_path):
    table, notes = read(tmp_path, CLEAN, max_rows=4, max_columns=1)
    assert_array_equal(table, np.array(VALUES)[:3, :1])
    assert notes == [
        "Only the first 4 rows were read.",
        "Only the first 1 usable columns were read.",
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
    table.to_csv(tmp_path / "table", sep=";", index=False)
    documents, _ = make_markov_text(20, n_words=5, random_state=0)
    (tmp_path / "text").write_text("\n".join(map(" ".join, documents)))
    with parallel_config(backend="sequential"):
        main(["--table", str(tmp_path / "table"), "--text", str(tmp_path / "text")])
    output = capsys.readouterr().out
    assert output.count("Best: k=") == 3
    assert output.count("log Z: learned") == 2
    assert "Columns: 1 continuous, 1 categorical" in output
    assert "filled in" in output
    assert "Generated sentences" in output
    assert "Nearest words" in output
    assert "nan" not in output
