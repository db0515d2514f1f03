import bz2
import gzip
import lzma
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from sknce._embedding import word2vec_parser
from sknce._embedding.word2vec import read_word2vec, write_word2vec

TOKENS = ["the", "caf\xe9", "no\xa0break\u2028\x85", "a\tb", "#", "42"]
VECTORS = (np.arange(18, dtype=np.float32).reshape(6, 3) - 5) / 8
HEADER = b"6 3\n"
ROWS = b"".join(
    b"%b %.5f %.5f %.5f\n" % (token.encode(), *vector)
    for token, vector in zip(TOKENS, VECTORS, strict=True)
)
TEXT = HEADER + ROWS
ENTRIES = [
    token.encode() + b" " + vector.astype("<f4").tobytes()
    for token, vector in zip(TOKENS, VECTORS, strict=True)
]
BINARY = HEADER + b"\n".join(ENTRIES) + b"\n"
PACKED = HEADER + b"".join(ENTRIES)
BOM = b"\xef\xbb\xbf"

DIALECTS = {
    "text": TEXT,
    "glove": ROWS,
    "fasttext": TEXT.replace(b"\n", b" \n"),
    "crlf": TEXT.replace(b"\n", b"\r\n"),
    "crlf and spaces": ROWS.replace(b"\n", b"  \r\n"),
    "cr": TEXT.replace(b"\n", b"\r"),
    "mark": BOM + TEXT,
    "mark, no header": BOM + ROWS,
    "utf-16": TEXT.decode().encode("utf-16"),
    "blank last lines": TEXT + b"\n \r\n\n",
    "no final newline": TEXT[:-1],
    "binary": BINARY,
    "binary, packed": PACKED,
    "binary, no final newline": BINARY[:-1],
    "binary, blank last lines": BINARY + b"\n" + b" " * 30 + b"\n",
    "binary, packed, blank last lines": PACKED + b"\n\n",
    "binary, mark": BOM + BINARY,
    "gzip": gzip.compress(TEXT),
    "gzip, binary": gzip.compress(BINARY),
    "bz2": bz2.compress(ROWS),
    "xz": lzma.compress(PACKED),
}


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (tmp_path / "vectors").write_bytes(data)
        return read_word2vec(tmp_path / "vectors", **options)

    return read


@pytest.mark.parametrize("block_size", [37, 2**20])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_vectors(read, monkeypatch, dialect, block_size):
    monkeypatch.setattr(word2vec_parser, "BLOCK_SIZE", block_size)
    tokens, vectors = read(DIALECTS[dialect])
    assert tokens.tolist() == TOKENS
    assert_array_equal(vectors, VECTORS, strict=True)
    assert vectors.flags.writeable


@pytest.mark.parametrize("limit", [1, 4, 6, 99])
@pytest.mark.parametrize("data", [TEXT, ROWS, BINARY, PACKED], ids=range(4))
def test_limit_reads_the_first_entries_only(read, monkeypatch, data, limit):
    monkeypatch.setattr(word2vec_parser, "BLOCK_SIZE", 37)
    tokens, vectors = read(data[:-7] if limit < 6 else data, limit=limit)
    assert tokens.tolist() == TOKENS[:limit]
    assert_array_equal(vectors, VECTORS[:limit])


def test_header_settles_a_first_line_of_two_integers(read):
    data = b"2 1\n7 3\n8 4\n"
    assert read(data)[0].tolist() == read(data, header=True)[0].tolist() == ["7", "8"]
    tokens, vectors = read(data, header=False)
    assert (tokens.tolist(), vectors.tolist()) == (["2", "7", "8"], [[1], [3], [4]])
    with pytest.raises(ValueError, match="does not start with a header"):
        read(ROWS, header=True)


@pytest.mark.parametrize("data", [TEXT, BINARY, PACKED], ids=range(3))
def test_token_cut_inside_a_character(read, data):
    data = data.replace(b"the", b"\xe4\xb8\xad\xe6")
    with pytest.raises(ValueError, match=r"entry 1 .*errors='replace'"):
        read(data)
    assert read(data, errors="replace")[0].tolist() == ["\u4e2d\ufffd", *TOKENS[1:]]
    assert read(data, errors="ignore")[0].tolist() == ["\u4e2d", *TOKENS[1:]]


@pytest.mark.parametrize("errors", ["strict", "replace"])
@pytest.mark.parametrize("gap", [b"", b"\n"])
@pytest.mark.parametrize("damaged", [0, 1, 3])
def test_bytes_cut_from_a_vector_are_called_damage(read, rng, gap, damaged, errors):
    entries = [
        b"w%d " % i + rng.normal(size=8).astype("<f4").tobytes() for i in range(5)
    ]
    entries[damaged] = entries[damaged][:-5]
    with pytest.raises(ValueError, match="file is damaged"):
        read(b"5 8\n" + gap.join(entries) + gap, errors=errors)


@pytest.mark.parametrize("option", [{"limit": 0}, {"header": "no"}, {"errors": "skip"}])
def test_wrong_option(read, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        read(TEXT, **option)


@given(
    tokens=st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters=" \n"), min_size=1),
        min_size=1,
        max_size=5,
        unique=True,
    ),
    n_dimensions=st.integers(1, 9),
    binary=st.booleans(),
    data=st.data(),
)
def test_round_trip_is_exact(tmp_path, tokens, n_dimensions, binary, data):
    finite = st.floats(width=32, allow_nan=False, allow_infinity=False)
    vectors = data.draw(arrays("f4", (len(tokens), n_dimensions), elements=finite))
    write_word2vec(tmp_path / "vectors", tokens, vectors, binary)
    read_tokens, read_vectors = read_word2vec(tmp_path / "vectors")
    assert read_tokens.tolist() == tokens
    assert read_vectors.tobytes() == vectors.tobytes()


@pytest.mark.parametrize("first", [b"1.5 2.5\n", b"\n\n\n?   ?", b"abcdefgh"])
def test_binary_that_starts_like_text(read, first):
    second = np.array([0.1, -0.3], "<f4").tobytes()
    _, vectors = read(b"2 2\na " + first + b"\nb " + second)
    assert vectors.astype("<f4").tobytes() == first + second


def test_binary_argument_settles_a_file_that_is_both(read):
    data = b"1 1\na 1.25\n"
    assert read(data)[1] == 1.25
    assert read(data, binary=True)[1] == np.frombuffer(b"1.25", "<f4")


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", ["vectors", "vectors.gz", "vectors.bz2", "vectors.xz"])
def test_gensim_reads_ours_and_we_read_its(tmp_path, name, binary):
    models = pytest.importorskip("gensim.models")
    path = str(tmp_path / name)
    write_word2vec(path, TOKENS, VECTORS / 3, binary)
    theirs = models.KeyedVectors.load_word2vec_format(path, binary=binary)
    assert theirs.index_to_key == TOKENS
    assert_array_equal(theirs.vectors, VECTORS / 3)
    theirs.save_word2vec_format(path, binary=binary)
    tokens, vectors = read_word2vec(path)
    assert tokens.tolist() == TOKENS
    assert_array_equal(vectors, VECTORS / 3)


def test_first_of_a_repeated_token_is_kept(read):
    with pytest.warns(UserWarning, match=r"repeats 1 of its tokens: \['b'\]"):
        tokens, vectors = read(b"4 1\nb 1\na 2\nb 3\nc 4\n")
    assert tokens.tolist() == ["b", "a", "c"]
    assert vectors.tolist() == [[1], [2], [4]]


@pytest.mark.parametrize("binary", [False, True])
def test_file_cut_at_any_byte_is_refused(tmp_path, read, binary):
    write_word2vec(tmp_path / "whole", ["a", "bb", "c"], VECTORS[:3] / 3, binary)
    whole = (tmp_path / "whole").read_bytes()
    for size in range(len(b"3 3"), len(whole) - 1):
        with pytest.raises(ValueError, match=r"entry \d.*cut short"):
            read(whole[:size])


@pytest.mark.parametrize("gap", [b"\n", b""])
def test_binary_vector_that_lost_bytes_is_refused(read, rng, gap):
    vectors = rng.normal(size=(4, 3)).astype("<f4")
    entries = [b"word " + vector.tobytes() + gap for vector in vectors]
    whole = b"4 3\n" + b"".join(entries)
    for entry in range(4):
        start = 4 + entry * len(entries[0])
        with pytest.raises(ValueError, match="damaged"):  # It lost its whole token.
            read(whole[:start] + whole[start + 4 :], binary=True)
        for at in range(start + 5, start + 17) if entry < 3 else ():
            for size in range(1, start + 18 - at):
                with pytest.raises(ValueError, match="damaged"):
                    read(whole[:at] + whole[at + size :], binary=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "holds no vectors"),
        (b"0 3\n", "holds no vectors"),
        (b"2 0\n", "header.*got 2 and 0"),
        (b"-2 3\n", "header.*got -2 and 3"),
        (
            b"2 2\na 1.0 2.0\nb 1 2 3 4\n",
            r"entry 2 \('b'\) has 4 values.*header says 2",
        ),
        (b"2 3\na 1 2\nb 1 2 3\n", r"entry 1 \('a'\) has 2 values"),
        (b"a 1 2\nb\nc 1 2\n", r"entry 2 \('b'\) has 0 values, but entry 1 has 2"),
        (b"1 2\na 1.0 abc\n", r"entry 1 \('a'\) has the value 'abc'"),
        (b"1 2\na 1,0 2,5\n", r"entry 1 \('a'\) has the value '1,0'"),
        (b"a 1 2\nb nan 2\n", r"entry 2 \('b'\) holds NaN"),
        (b"a 1 1e39\n", r"entry 1 \('a'\) holds NaN or infinity"),
        (b"1 1\na 1\nb 2\n", r"entry 2 \('b'\) is one more than the 1"),
        (BINARY.replace(b"6 3", b"5 3"), r"entry 6 \('42'\) is one more than the 5"),
        (BINARY.replace(ENTRIES[1], ENTRIES[1] + b"\0" * 4), "entry 2.*wrong length"),
        (BINARY.replace(ENTRIES[1], ENTRIES[1][:-4]), "entry 2.*wrong length"),
        (b"a\t1\t2\n", "not a vector file"),
        (b"a\t1 2 3\n", "not a vector file"),
        (gzip.compress(TEXT, mtime=0)[:-9], "gzip file.*cut short"),
        (TEXT.decode().encode("utf-16")[:-1], "entry 6.*encoding"),
    ],
)
def test_damaged_file_names_the_entry(read, data, message):
    with pytest.raises(ValueError, match=message):
        read(data)


@pytest.mark.parametrize("body", [ROWS, b"".join(ENTRIES)])
@pytest.mark.parametrize("promised", [7, 10**7, 10**20])
def test_header_is_not_trusted_for_allocation(read, body, promised):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"entry 7 is missing.*{promised}"):
            read(b"%d 3\n" % promised + body)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("data", [TEXT, BINARY])
def test_other_encoding(read, data):
    data = data.replace("caf\xe9".encode(), b"caf\xe9")
    with pytest.raises(ValueError, match=r"entry 2 \(b'caf\\xe9'\).*encoding="):
        read(data)
    assert read(data, encoding="latin-1")[0][1] == "caf\xe9"


@pytest.mark.parametrize("data", [TEXT, ROWS, BINARY])
@pytest.mark.parametrize(
    ("limit", "enough"),
    [("max_dimensions", 3), ("max_distinct_tokens", 6), ("max_token_length", 14)],
)
def test_limits(read, data, limit, enough):
    assert len(read(data, **{limit: enough})[0]) == 6
    with pytest.raises(ValueError, match=f"limit of {enough - 1} .*{limit}"):
        read(data, **{limit: enough - 1})


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("token", ["new york", "a\nb", "", "\ud800"])
def test_unwritable_token_is_named_and_the_old_file_stays(tmp_path, token, binary):
    path = tmp_path / "vectors"
    path.write_bytes(TEXT)
    with pytest.raises(ValueError, match="cannot go in a word2vec file") as error:
        write_word2vec(path, ["fine", token], VECTORS[:2], binary)
    assert repr(token) in str(error.value)
    with pytest.raises(ValueError, match="'b' holds NaN"):
        write_word2vec(path, ["a", "b"], np.array([[0], [np.nan]]), binary)
    assert path.read_bytes() == TEXT
    assert list(tmp_path.iterdir()) == [path]


def test_integer_tokens_are_written_as_digits(tmp_path):
    write_word2vec(tmp_path / "vectors", [-1, 2**70], VECTORS[:2])
    assert read_word2vec(tmp_path / "vectors")[0].tolist() == ["-1", str(2**70)]
