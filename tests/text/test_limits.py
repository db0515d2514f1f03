import gzip

import pytest

from sknce._embedding import word2vec_parser
from sknce._embedding.word2vec import read_word2vec
from sknce.text.encoding import encode
from tests.text.forms import write_corpus


def test_token_length(tmp_path, monkeypatch):
    longest = "x" * 2**20
    cases = {
        "document 1": lambda token: ["a", f"b {token} c"],
        "document 0": lambda token: [[token]],
        "line 3": lambda token: write_corpus(f"a\nb\n{token}".encode(), tmp_path)[1:],
    }
    for where, make in cases.items():
        assert longest in encode(make(longest)).tokens
        with pytest.raises(ValueError, match=f"{where} .*SKNCE_MAX_TOKEN_LENGTH"):
            encode(make(f"{longest}x"))
    monkeypatch.setenv("SKNCE_MAX_TOKEN_LENGTH", str(2**40))
    assert encode([longest * 2]).tokens[0] == longest * 2


@pytest.mark.parametrize("length", [10, 300_000])
@pytest.mark.parametrize("end", [b"", b"\r\nb"])
def test_line_length(tmp_path, monkeypatch, length, end):
    data = b"a\n" + b"x " * (length // 2) + end
    monkeypatch.setenv("SKNCE_MAX_LINE_LENGTH", str(length - 1))
    for use in (len, list, encode):
        use(write_corpus(data, tmp_path, max_line_length=length))
        with pytest.raises(ValueError, match=r"Line 2 .*larger max_line_length"):
            use(write_corpus(data, tmp_path))


def test_distinct_tokens(monkeypatch):
    monkeypatch.setenv("SKNCE_MAX_DISTINCT_TOKENS", "3")
    assert len(encode(["a b c a b c"]).tokens) == 3
    for X in (["a b c d"], [[1, 2, 3, 4]]):
        with pytest.raises(ValueError, match="limit of 3 distinct tokens"):
            encode(X)


@pytest.mark.parametrize("text", ["0", "-1", "1e6", "many"])
def test_wrong_variable(monkeypatch, text):
    monkeypatch.setenv("SKNCE_MAX_TOKEN_LENGTH", text)
    with pytest.raises(ValueError, match="SKNCE_MAX_TOKEN_LENGTH must be a positive"):
        encode(["a"])


@pytest.mark.parametrize(
    ("head", "filler", "message"),
    [
        (b"", b"x", "max_token_length"),
        (b"1 3\n", b"\x01", "max_token_length"),
        (b"a ", b"1 ", "max_dimensions"),
        (b"1 3\na ", b"1 ", "entry 1 .*too long"),
        (b"1 99999999999\na ", b"1 ", "max_dimensions"),
        (b"99999999999 1\n", b"a 1.%b\n" % (b"0" * 40), "max_distinct_tokens"),
    ],
)
def test_endless_vector_file_is_refused_before_its_end(
    tmp_path, monkeypatch, head, filler, message
):
    monkeypatch.setattr(word2vec_parser, "BLOCK_SIZE", 2**14)
    body = gzip.compress(filler * (2**20 // len(filler)), compresslevel=1)
    (tmp_path / "vectors").write_bytes(gzip.compress(head) + body * 9 + b"damage")
    with pytest.raises(ValueError, match=message):
        read_word2vec(tmp_path / "vectors", max_dimensions=1000)
