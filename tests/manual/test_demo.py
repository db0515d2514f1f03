import numpy as np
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


def read(tmp_path, content, max_lines=100, max_columns=10):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, max_lines, max_columns)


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
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    ],
)
def test_forms_of_one_table(tmp_path, content):
    values, names, notes = read(tmp_path, content)
    assert_array_equal(values, VALUES)
    assert (names, notes) == (["a", "b"], [])


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Größen\n".encode("cp1252") + CLEAN.encode(), "above the numbers: line 1"),
        (CLEAN + "3,\n4,NA\n", "missing ('' under 'b'): lines 6, 7"),
        (CLEAN + "3,4kg\n", "missing ('4kg' under 'b'): line 6"),
        ("\n".join(f"{x},some; text" for x in LINES), "mostly not numbers"),
        ("\n".join(f"{i or ''},{x}" for i, x in enumerate(LINES)), "numbers the rows"),
        ("\n".join(f"z,{x}" for x in LINES) + "\nTotal,1,1", "totals: line 6"),
    ],
)
def test_what_is_left_out_is_named(tmp_path, content, note):
    values, names, notes = read(tmp_path, content)
    assert_array_equal(values, VALUES)
    assert names == ["a", "b"]
    assert note in " ".join(notes)


def test_no_header_loses_no_row(tmp_path):
    values, names, _ = read(tmp_path, "\n".join(LINES[1:]))
    assert_array_equal(values, VALUES)
    assert names == ["column 1", "column 2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (",,\n,,\n", "it is empty"),
        (b"PK\3\4\0\0\xff", "is a zip file"),
        (b"PAR1\0\0\xff", "not a text file"),
        (CLEAN.replace(",", "|"), "commas, semicolons or tabs"),
        (CLEAN + "1,2,3\n", "line 6 has 3 cells"),
        ("a;b\n1,234;5\n2,345;6\n", "'1,234' may mark decimals or thousands"),
        ("a\n1,5\n2,5\n", "line 1 names 1 of the 2 columns"),
    ],
)
def test_unreadable_tables(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"Cannot read .*table.csv.*{message}"):
        read(tmp_path, content)


def test_part_of_a_large_table_is_used_and_said(tmp_path):
    values, _, notes = read(tmp_path, CLEAN, max_lines=4, max_columns=1)
    assert_array_equal(values, np.array(VALUES)[:3, :1])
    assert notes == [
        "Only the first 4 lines were read.",
        "Only the first 1 of 2 columns were read.",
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
    np.savetxt(tmp_path / "table", rng.normal(size=(40, 2)), delimiter=";")
    documents, _ = make_markov_text(20, n_words=5, random_state=0)
    (tmp_path / "text").write_text("\n".join(map(" ".join, documents)))
    with parallel_config(backend="sequential"):
        main(["--table", str(tmp_path / "table"), "--text", str(tmp_path / "text")])
    output = capsys.readouterr().out
    assert output.count("Best: k=") == 3
    assert output.count("log Z: learned") == 2
    assert "Generated sentences" in output
    assert "Nearest words" in output
    assert "nan" not in output
