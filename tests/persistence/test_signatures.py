"""Every call that release 0.1.0 accepted is still accepted, and means the same."""

import pytest

from tests.persistence.release import read_json
from tests.persistence.signatures import DROPPED, public_signatures


def split(signature):
    """Return the positional parameters and the keyword-only ones."""
    words = [word for word in signature.split() if word.rstrip("=") not in DROPPED]
    star = words.index("*") if "*" in words else len(words)
    positional = [word for word in words[:star] if not word.startswith("**")]
    return positional, [word for word in words if word not in [*positional, "*"]]


def breaks(old, new):
    """Return how a signature breaks calls of the old one, or None."""
    (old_positional, old_keywords), (positional, keywords) = split(old), split(new)
    if [x.rstrip("=") for x in positional] != [x.rstrip("=") for x in old_positional]:
        return "its positional parameters differ"
    before, now = old_positional + old_keywords, positional + keywords
    if lost := [x for x in before if x not in now and f"{x}=" not in now]:
        return f"it lost {lost}"
    if needed := [x for x in now if x not in before and x[-1] != "=" and x[0] != "*"]:
        return f"it needs {needed}"
    return None


@pytest.mark.parametrize(
    "new", ["b= a * c=", "a * c=", "a b * c=", "a b=", "a b= d= * c=", "a b= * c= d"]
)
def test_breaks_are_noticed(new):
    assert breaks("a b= * c=", new)
    assert not breaks("a b= * c=", "a= b= * d= c=")


def test_public_signatures_still_accept_the_calls_of_the_release():
    released, current = read_json("signatures.json"), public_signatures()
    assert not released.keys() - current.keys()
    problems = {
        name: breaks(old, current[name])
        for name, old in released.items()
        if old is not None
    }
    assert not {name: problem for name, problem in problems.items() if problem}
