import itertools
import re
import signal
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sknce.text import LineCorpus
from sknce.text import decoding as _decoding
from sknce.text.encoding import encode
from tests.text.common import assert_encodes

SPACES = [chr(code) for code in range(0x3100) if chr(code).isspace()]
NEAR_SPACES = "\x00\x08\x0e\x1b!\x7f\x84\xa1\u180e\u200b\u2060\u3001"


def texts(**options):
    letters = st.sampled_from([*SPACES, *NEAR_SPACES, *"aab" * 10])
    return st.text(letters | st.characters(**options), max_size=60)


def test_every_character_splits_as_in_python():
    codes = [*range(0x10400), *range(0x10400, sys.maxunicode + 1, 61)]
    text = "a".join(f"b {chr(code)}" for code in codes)
    assert_encodes(encode([text]), [text.split()])


@given(st.lists(texts(exclude_categories=()), min_size=1))
def test_strings_and_token_lists_equal_str_split(documents):
    tokens = [document.split() for document in documents]
    assert_encodes(encode(documents), tokens)
    assert_encodes(encode(tokens), tokens)
    assert_encodes(encode(documents, tokenizer=str.split), tokens)


@given(
    text=texts(codec="utf-8"),
    block_size=st.integers(1, 20),
    encoding=st.sampled_from(["utf-8-sig", "utf-16", "utf-32"]),
)
def test_files_equal_str_split_wherever_blocks_end(
    tmp_path, monkeypatch, text, block_size, encoding
):
    monkeypatch.setattr(_decoding, "BLOCK_SIZE", block_size)
    text = f"a{text}b"
    path = tmp_path / "corpus.txt"
    path.write_bytes(text.encode(encoding))
    lines = re.split("\r\n|\r|\n", text)
    corpus = LineCorpus(path)
    assert list(corpus) == lines
    assert_encodes(encode(corpus), [line.split() for line in lines])
    assert_encodes(encode(corpus[::-2]), [line.split() for line in lines[::-2]])
    filled = [line.split() for line in lines if line.strip()]
    assert_encodes(encode(LineCorpus(path, skip_blank=True)), filled)


def test_tokens_that_differ_in_one_byte_or_in_length_stay_apart():
    tokens = ["", *("\x00" * n for n in range(1, 20))]
    tokens += ["a" * i + "b" + "a" * j for i in range(20) for j in range(20)]
    assert_encodes(encode([tokens, tokens[::-1]]), [tokens, tokens[::-1]])


@pytest.mark.parametrize("length", [65535, 65536, 65537, 140_000])
def test_long_documents_keep_every_token(rng, length):
    tokens = [f"w{i}" for i in rng.zipf(1.3, length)]
    documents = [tokens, ["next"], ["last"]]
    assert_encodes(encode([tokens, "next", ["last"]]), documents)
    assert_encodes(encode([" ".join(tokens), ["next"], "last"]), documents)


@given(st.lists(st.lists(st.integers() | st.integers(-3, 3)), min_size=1))
def test_integers_are_ordinary_tokens(documents):
    assert_encodes(encode(documents), documents)


def test_integer_tokens_at_the_edges_of_64_bits():
    edges = [s * 2**b + d for s in (1, -1) for b in (31, 63, 64, 200) for d in (-1, 0)]
    corpus = encode([edges, np.array([2**64 - 1], np.uint64), [np.int8(-1), -1]])
    assert_encodes(corpus, [edges, [2**64 - 1], [-1, -1]])


def test_a_list_of_lists_is_always_tokens():
    documents = [["new york"], ["a b", "c"]]
    assert_encodes(encode(documents, tokenizer=str.split), documents)


@pytest.mark.parametrize(
    ("name", "text", "tokens"),
    [
        ("words", "It's STRA\xdfE_42, ok?", ["it", "s", "strasse", "42", "ok"]),
        ("words", "Cafe\u0301 caf\xe9 \u2764\ufe0f", ["caf\xe9", "caf\xe9"]),
        (
            "words",
            "\u0939\u093f\u0902\u0926\u0940.",
            ["\u0939\u093f\u0902\u0926\u0940"],
        ),
        ("characters", "A \u044f\U0001f600", ["A", " ", "\u044f", "\U0001f600"]),
    ],
)
def test_named_tokenizers(name, text, tokens):
    assert_encodes(encode([text, ["As Is"]], tokenizer=name), [tokens, ["As Is"]])


def test_lookup_maps_ids_to_a_models_indices():
    corpus = encode(["b a b c"])
    assert corpus.lookup({"a": 0, "b": 1}).tolist() == [1, 0, -1]
    assert corpus.lookup({"c": 7}, unknown=2).tolist() == [2, 2, 7]
    with pytest.raises(TypeError, match=r"int tokens, such as 3.*str tokens"):
        corpus.lookup({"</s>": 0, 3: 1})


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_a_signal_stops_an_endless_document():
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        tokens = itertools.repeat("word", 10**8)
        with pytest.raises(KeyboardInterrupt):
            encode([tokens])
        assert next(tokens) == "word"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
