import gzip
import lzma
import os
import pickle

import joblib
import numpy as np
import pytest
from sklearn.model_selection import KFold, train_test_split
from sklearn.utils import _safe_indexing

from sknce.text import LineCorpus, _files
from sknce.text.encoding import encode
from tests.text.common import assert_encodes
from tests.text.forms import DOCUMENTS, FILES, write_corpus

LINES = np.array([f"line {i}" if i % 4 else " " * (i % 3) for i in range(12)])


@pytest.mark.parametrize("form", FILES)
def test_only_line_ends_divide_documents(tmp_path, form):
    corpus = write_corpus(FILES[form], tmp_path)
    assert list(corpus) == DOCUMENTS
    assert corpus.shape == (len(corpus),) == (5,)
    assert list(corpus[[4, 1, 4]]) == [DOCUMENTS[i] for i in (4, 1, 4)]


@pytest.mark.parametrize("skip_blank", [False, True])
@pytest.mark.parametrize(
    "key",
    [
        np.s_[2:7],
        np.s_[::-3],
        np.s_[5:5],
        np.s_[...],
        [1, 2, 8],
        [-1, 0, 0, 3],
        [],
        np.s_[np.array([3, 1], dtype=np.uint8), ...],
        np.s_[1:, ...],
    ],
    ids=str,
)
def test_indexing_follows_numpy(tmp_path, key, skip_blank):
    corpus = write_corpus("\n".join(LINES).encode(), tmp_path, skip_blank=skip_blank)
    lines = LINES[np.char.strip(LINES) != ""] if skip_blank else LINES
    part, expected = corpus[key], lines[key].tolist()
    assert isinstance(part, LineCorpus)
    assert len(part) == len(expected)
    assert list(pickle.loads(pickle.dumps(part))) == expected
    mask = np.arange(len(part)) % 2 == 0
    assert list(part[mask]) == list(part[::2]) == expected[::2]
    if expected:
        assert part[-1] == expected[-1]
        assert_encodes(encode(part), [line.split() for line in expected])


@pytest.mark.parametrize(
    "key", [5, -6, [0, 5], [0.5], "a", [[0]], [True], (0, 1), None]
)
def test_wrong_index(tmp_path, key):
    with pytest.raises(IndexError):
        write_corpus(FILES["LF"], tmp_path)[key]


def test_scikit_learn_splits_it_lazily(tmp_path):
    corpus = write_corpus("\n".join(LINES).encode(), tmp_path)
    train, _, lines, _ = train_test_split(corpus, LINES, random_state=0)
    assert isinstance(train, LineCorpus)
    assert list(train) == lines.tolist()


def test_folds_pickle_as_a_path_and_line_numbers(tmp_path, monkeypatch):
    (tmp_path / "corpus").write_text(("word " * 20 + "\n") * 2000)
    monkeypatch.chdir(tmp_path)
    corpus = LineCorpus("corpus", skip_blank=True)
    fold = _safe_indexing(
        corpus, next(KFold(shuffle=True, random_state=0).split(corpus))[0]
    )
    assert len(pickle.dumps(corpus)) < 600
    assert len(pickle.dumps(fold)) < 800 + 2 * len(fold)
    monkeypatch.chdir(tmp_path.parent)
    assert len(list(pickle.loads(pickle.dumps(fold)))) == 1600


@pytest.mark.parametrize("clock", [-1, 2])
@pytest.mark.parametrize("new", [b"x\n", b"x\ny\nz\n", b"x\na\nb\nc\n"])
def test_whole_follows_a_rewritten_file_and_a_part_refuses(
    tmp_path, monkeypatch, new, clock
):
    monkeypatch.setattr(_files, "_COARSEST_CLOCK", clock)
    corpus = write_corpus(b"a\nb\nc\n", tmp_path)
    if clock < 0:  # Time stamps are now trusted, so they must differ.
        os.utime(corpus.path, (0, 0))
    head, before = corpus[:1], joblib.hash(corpus)
    sent = pickle.dumps(head)
    encode(head, cache_dir=tmp_path / "cache")
    write_corpus(new, tmp_path)
    assert list(corpus) == list(corpus[:]) == new.decode().split()
    assert joblib.hash(corpus) != before
    for part in (head, head[:], pickle.loads(sent)):
        for use in (list, lambda X: encode(X, cache_dir=tmp_path / "cache")):
            with pytest.raises(ValueError, match="has changed since this part"):
                use(part)


def test_a_part_accepts_a_copy_of_its_file_and_added_lines(tmp_path):
    corpus = write_corpus(b"a\nb\n", tmp_path)
    sent, before = pickle.dumps(corpus[1:]), joblib.hash(corpus)
    (tmp_path / "copy").write_bytes(b"a\nb\n")
    os.replace(tmp_path / "copy", corpus.path)
    assert list(pickle.loads(sent)) == ["b"]
    assert joblib.hash(corpus) == before
    write_corpus(b"a\nb\nc\n", tmp_path)
    assert list(pickle.loads(sent)) == ["b"]


def test_pickled_state_of_the_first_release_opens(tmp_path):
    path = write_corpus(b"a\nb\n", tmp_path).path
    options = {"encoding": None, "skip_blank": False, "max_line_length": None}
    corpus = object.__new__(LineCorpus)
    corpus.__setstate__(
        {"path": path, "_chosen": range(1, 2), "_scan": None, **options}
    )
    assert (corpus.path, list(corpus)) == (path, ["b"])


def test_several_files_read_as_one(tmp_path, monkeypatch):
    files = {
        "a.txt": b"one\ntwo",
        "b/empty": b"",
        "b/more.gz": gzip.compress("three\r\n".encode("utf-16")),
        "c.txt": b"four\nseventeen\n",
    }
    folder = tmp_path / "texts"
    (folder / "b").mkdir(parents=True)
    for name, data in {".hidden": b"\xff", **files}.items():
        (folder / name).write_bytes(data)
    lines = ["one", "two", "three", "four", "seventeen"]
    for path in (folder, [folder / name for name in files]):
        corpus = LineCorpus(path)
        assert (len(corpus), list(corpus)) == (5, lines)
        assert list(pickle.loads(pickle.dumps(corpus[::-2]))) == lines[::-2]
        encoded = encode(corpus, cache_dir=tmp_path / "cache")
        assert_encodes(encoded, [[line] for line in lines])
    monkeypatch.setenv("SKNCE_MAX_TOKEN_LENGTH", "5")
    with pytest.raises(ValueError, match=r"line 2 of .*c\.txt"):
        encode(corpus[1:])


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("n_before", [0, 2, 70_000])
def test_other_encoding_names_the_line(tmp_path, end, n_before):
    data = (b"tea" + end) * n_before + b"\xe9clair" + end
    with pytest.raises(ValueError, match=rf"Line {n_before + 1} of .*encoding="):
        encode(write_corpus(data, tmp_path))
    assert "\xe9clair" in encode(write_corpus(data, tmp_path, encoding="cp1252")).tokens


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"a\ncaf\xc3", None, "Line 2"),
        ("a\nb".encode("utf-16")[:-1], None, "Line 2"),
        ("the cat".encode("utf-8-sig"), "latin-1", "Line 1.*mark says utf-8"),
        ("the cat".encode("utf-16"), "utf-8", "Line 1"),
    ],
)
def test_text_is_never_misread(tmp_path, data, encoding, message):
    with pytest.raises(ValueError, match=f"{message}.*encoding="):
        list(write_corpus(data, tmp_path, encoding=encoding))


def test_mark_is_dropped_when_the_encoding_is_given(tmp_path):
    assert list(write_corpus(b"\xef\xbb\xbfa", tmp_path, encoding="utf-8")) == ["a"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FILES["gzip"][:-5], "gzip file.*damaged or cut short"),
        (gzip.compress(b"a" * 99)[:12] + b"\xff" * 20, "gzip file.*damaged"),
        (FILES["bz2"][:-5], "bz2 file.*damaged or cut short"),
        (lzma.compress(b"a")[:20] + b"\0" * 50, "xz file.*damaged"),
        (b"PK\x03\x04rest", "zip file. Unpack it"),
    ],
    ids=range(5),
)
def test_damaged_compression(tmp_path, data, message):
    with pytest.raises(ValueError, match=message):
        encode(write_corpus(data, tmp_path))


def test_wrong_arguments(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        LineCorpus(tmp_path / "absent")
    for empty in (tmp_path, []):
        with pytest.raises(ValueError, match="no files in"):
            LineCorpus(empty)
    with pytest.raises(TypeError, match="path must be"):
        LineCorpus([["a", "b"]])
    for encoding in ("utf-9", "hex", 8):
        with pytest.raises(ValueError, match="encoding must name a text encoding"):
            write_corpus(b"a", tmp_path, encoding=encoding)
