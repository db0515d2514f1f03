"""Real text that every Python installation has."""

import re

_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?=[A-Z])")
_TOKEN = re.compile(r"\w+(?:['.-]\w+)*|[=!<>]=|[.,;:!?]")
_NOT_PROSE = re.compile(
    r"::=|>>>|[-=*~]{4}|\| |^ *(?:def|class|for|if|try|with)\b.*:$", re.M
)


def load_python_reference() -> list[str]:
    """Return the sentences of Python's language reference.

    The text is that of ``help()``, from the standard library's ``pydoc_data``, so
    nothing is downloaded and it differs a little between versions of Python. Code,
    tables and headings are left out. So are repeats, so that no held-out sentence
    is also a training sentence.

    Returns
    -------
    sentences : list of str
        About 2,400 sentences in lower case, with a space between tokens.

    Examples
    --------
    >>> from sknce.datasets import load_python_reference
    >>> sentences = load_python_reference()
    >>> len(sentences) > 1000
    True
    >>> sentences[0]
    'assert statements are a convenient way to insert debugging assertions ...'
    """
    from pydoc_data.topics import topics

    sentences = []
    for name in sorted(topics):
        for paragraph in _PARAGRAPH_BREAK.split(topics[name]):
            paragraph = paragraph.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
            if _NOT_PROSE.search(paragraph):
                continue
            for sentence in _SENTENCE_BREAK.split(paragraph):
                tokens = _TOKEN.findall(sentence.lower())
                if len(tokens) >= 4 and tokens[-1] in ".:!?":
                    sentences.append(" ".join(tokens))
    return list(dict.fromkeys(sentences))
