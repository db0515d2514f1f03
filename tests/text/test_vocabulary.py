import numpy as np
import pytest

from sknce.text.encoding import encode
from sknce.text.vocabulary import extend_vocabulary, select_vocabulary

DEFAULTS = {"min_count": 1, "max_vocab_size": None, "vocabulary": None}


def select(text, old=None, **rules):
    corpus = encode([text])
    arguments = corpus.tokens, corpus.counts
    if old is None:
        tokens, counts = select_vocabulary(*arguments, **DEFAULTS | rules)
    else:
        old = np.array(list(old), dtype=object), np.array(list(old.values()))
        old[1].flags.writeable = False
        tokens, counts = extend_vocabulary(*old, *arguments, **DEFAULTS | rules)
    assert (tokens.dtype, counts.dtype) == (object, np.int64)
    return list(zip(tokens, counts, strict=True))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, {"c": 3, "b": 2, "a": 2, "d": 1}),
        ({"min_count": 2}, {"c": 3, "b": 2, "a": 2}),
        ({"max_vocab_size": 2}, {"c": 3, "b": 2}),
        (
            {"vocabulary": ["z", "d", "a", "d"], "min_count": 5},
            {"a": 2, "d": 1, "z": 0},
        ),
        ({"vocabulary": {"z", "y", "a"}}, {"a": 2, "y": 0, "z": 0}),
        ({"vocabulary": {"z": 0, "c": 1}}, {"c": 3, "z": 0}),
        ({"vocabulary": np.array(["z", "c"])}, {"c": 3, "z": 0}),
    ],
)
def test_select(rules, expected):
    assert select("b a c a b c c d", **rules) == list(expected.items())


@pytest.mark.parametrize(
    ("rules", "added"),
    [
        ({}, {"n": 3, "m": 1}),
        ({"min_count": 2}, {"n": 3}),
        ({"min_count": 9}, {}),
        ({"max_vocab_size": 3}, {"n": 3}),
        ({"max_vocab_size": 1}, {}),
        ({"vocabulary": ["a", "m", "z"]}, {"m": 1, "z": 0}),
    ],
)
def test_extend_keeps_old_places_and_appends(rules, added):
    result = select("m n b n n", old={"a": 5, "b": 2}, **rules)
    assert result == [("a", 5), ("b", 3), *added.items()]


@pytest.mark.parametrize(
    ("text", "rules", "message"),
    [
        (" ", {}, "vocabulary is empty.*no tokens"),
        ("a a", {"min_count": 3}, "min_count=3.*occurs 2 times"),
        ("a", {"min_count": -1}, "min_count must be"),
        ("a", {"max_vocab_size": 0}, "max_vocab_size must be"),
        ("a", {"vocabulary": []}, "vocabulary is empty"),
        ("a", {"vocabulary": ["z"]}, "No token of vocabulary"),
        ("a", {"vocabulary": "abc"}, "vocabulary must be a list"),
        ("a", {"vocabulary": iter("abc")}, "vocabulary must be a list"),
        ("a", {"vocabulary": ["a", 1]}, "mixes str and int"),
        ("a", {"vocabulary": [1.5]}, "str or int tokens, got 1.5"),
        ("1", {"vocabulary": [1]}, "int tokens, such as 1, but X has str"),
        ([1], {"old": {"a": 1}}, "str tokens, such as 'a', but X has int"),
    ],
)
def test_wrong_rules(text, rules, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select(text, **rules)
