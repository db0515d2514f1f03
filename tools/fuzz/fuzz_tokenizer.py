"""Any file, string or token list is encoded as str.split() would, or is refused."""

import gzip
import re
from collections import Counter

from harness import SCRATCH, check_refusal, instrumented, main

with instrumented():
    from sknce.text import LineCorpus
    from sknce.text import decoding as _decoding
    from sknce.text.encoding import encode

ENCODINGS = (None, "utf-8", "utf-16-le", "shift_jis")
PACKED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"PK\x03\x04", b"(\xb5/\xfd")


def compare(X, documents):
    corpus = encode(X)
    flat = [token for document in documents for token in document]
    ranked = zip(corpus.tokens, corpus.counts.tolist(), strict=True)
    assert list(ranked) == Counter(flat).most_common()
    assert corpus.tokens[corpus.ids].tolist() == flat
    lengths = corpus.offsets[1:] - corpus.offsets[:-1]
    assert lengths.tolist() == list(map(len, documents))


def check_file(content, encoding, skip_blank):
    SCRATCH.write_bytes(content)
    corpus = LineCorpus(SCRATCH, encoding=encoding, skip_blank=skip_blank)
    try:
        lines = list(corpus)
    except ValueError as error:
        return check_refusal(error)
    if encoding and not content.startswith(PACKED):
        text = content.decode(encoding).removeprefix("\ufeff")
        expected = re.split("\r\n|\r|\n", text)
        if not expected[-1]:
            expected.pop()
        assert lines == [line for line in expected if line.strip() or not skip_blank]
    if lines:
        compare(corpus, [line.split() for line in lines])
        compare(corpus[::-2], [line.split() for line in lines[::-2]])


def check(data):
    if len(data) < 2:
        return
    options, content = data[0], data[2:]
    if options & 4:
        _decoding.BLOCK_SIZE = 1 + data[1] + len(content) // 8
        check_file(content, ENCODINGS[options & 3], bool(options & 8))
    elif options & 8:
        pieces = content.split(data[1:2])
        integers = [int.from_bytes(piece, "big", signed=True) for piece in pieces]
        compare([integers], [integers])
    else:
        documents = content.decode("utf-8", "surrogateescape").split("|")
        tokens = [document.split() for document in documents]
        compare(documents, tokens)
        compare([*tokens, documents], [*tokens, documents])


def seeds():
    spaces = [chr(code) for code in range(0x3001) if chr(code).isspace()]
    text = "the cat|the caf\xe9\r\n\n" + "a_longer_token\U0001f600".join(spaces)
    many = " ".join(map(str, range(400)))
    files = [text.encode(), text.encode("utf-16"), many.encode()]
    files.append(gzip.compress(files[0]))
    return [bytes([mode, 32]) + file for file in files for mode in (0, 4, 5, 8, 14)]


main(check, seeds())
