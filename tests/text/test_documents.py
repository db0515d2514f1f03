from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from sknce.datasets import load_python_reference
from sknce.text.encoding import encode
from tests.text.common import assert_encodes
from tests.text.forms import FORMS, TOKENS, make_corpus


@pytest.mark.parametrize("tokenizer", [None, str.split])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_ids(tmp_path, form, tokenizer):
    assert_encodes(encode(make_corpus(form, tmp_path), tokenizer=tokenizer), TOKENS)


def test_rows_of_an_integer_array_are_tokens():
    rows = [[5, -1, 5], [7, 5, 2**40]]
    assert_encodes(encode(np.array(rows)), rows)


def test_the_language_models_own_tokens_may_stand_among_integers():
    documents = [[1, "<unk>", 2, "</s>"]]
    assert_encodes(encode(documents), documents)


@pytest.mark.parametrize(
    "X",
    [
        ["a", "b", None],
        ["a", "b", np.nan],
        np.array(["a", "b", np.float32("nan")], dtype=object),
        pd.Series(["a", "b", None], index=[7, 8, 9], dtype="string"),
        pd.DataFrame({"text": ["a", "b", None]}),
        pl.Series(["a", "b", None]),
    ],
)
def test_missing_document_is_named_by_position(X):
    with pytest.raises(ValueError, match="position 2 is missing"):
        encode(X, tokenizer=str.split)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ("a b c", TypeError, r"single string 'a b c'.*\[text\].*LineCorpus"),
        (np.array("a b"), TypeError, "single string"),
        (Path("a.txt"), TypeError, r"path 'a\.txt'.*LineCorpus\(path\)"),
        ([Path("a.txt")], TypeError, "position 0.*LineCorpus"),
        (b"a b", TypeError, "got bytes. Decode"),
        (["a", b"b"], TypeError, "position 1.*Decode it to str"),
        ([["a", b"b"]], TypeError, "Document 0 holds b'b'.*Decode"),
        ([["a"], [1]], TypeError, "mixes str and int tokens, such as 'a' and 1"),
        (["1", [1]], TypeError, "mixes str and int"),
        ([1, 2, 3], TypeError, r"position 0 is 1.*\[tokens\]"),
        ([["a"], ["b", None]], ValueError, "Document 1 holds a missing token"),
        ([[1.0]], TypeError, "1.0, of type float"),
        ([[True]], TypeError, "True, of type bool"),
        ([[["a"]]], TypeError, "of type list"),
        ([{"a", "b"}], TypeError, r"sorted\(document\)"),
        ({"a": 2}, TypeError, "position 0 is 2"),
        (None, TypeError, "got NoneType"),
        (sparse.eye(2), TypeError, "list, array, Series"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), ValueError, r"one column.*\(1, 2\)"),
        (pl.DataFrame({"user": [1], "item": [2]}), ValueError, r"sequences\(X, by="),
        (np.zeros((3, 2)), ValueError, "one column"),
        ([], ValueError, "no documents"),
        (iter([]), ValueError, "generator"),
    ],
)
def test_wrong_input_says_what_to_pass(X, error, message):
    with pytest.raises(error, match=message):
        encode(X)


def test_wrong_tokenizer():
    with pytest.raises(TypeError, match="tokenizer must be a function"):
        encode(["a"], tokenizer="word")
    with pytest.raises(TypeError, match="for document 0 it returned 'a'"):
        encode(["A"], tokenizer=str.lower)


def test_python_reference_is_distinct_tokenized_sentences():
    sentences = load_python_reference()
    assert len(set(sentences)) == len(sentences) > 1000
    assert all(s == " ".join(s.lower().split()) for s in sentences)
    assert encode(sentences).tokens[0] == "the"
