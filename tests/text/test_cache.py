import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from sknce.text import LineCorpus
from sknce.text import encoding as _encoding
from sknce.text.encoding import encode
from tests.text.common import assert_encodes
from tests.text.forms import DOCUMENTS, FILES, TOKENS, write_corpus


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(FILES["LF"], tmp_path)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "new" / "cache"


def test_later_fits_reuse_the_file(corpus, cache, monkeypatch):
    assert_encodes(encode(corpus, cache_dir=cache), TOKENS)
    monkeypatch.delattr(_encoding, "Tokenizer")
    again = encode(LineCorpus(corpus.path), cache_dir=str(cache))
    assert_encodes(again, TOKENS)
    assert not again.ids.flags.writeable


def test_each_way_of_reading_has_its_own_file(corpus, cache):
    cases = [
        (corpus, TOKENS),
        (corpus[:2], TOKENS[:2]),
        (corpus[[1, 0]], TOKENS[1::-1]),
        (corpus[2:3], [[]]),
        (LineCorpus(corpus.path, skip_blank=True), filter(None, TOKENS)),
    ]
    cases = [(X, list(expected)) for X, expected in cases]
    for X, expected in cases * 2:
        assert_encodes(encode(X, cache_dir=cache), expected)
    assert len(os.listdir(cache)) == len(cases)


def test_changed_text_replaces_the_file_even_with_its_old_size_and_date(
    tmp_path, cache
):
    corpus = write_corpus(b"a b a", tmp_path)
    before = os.stat(corpus.path)
    old = encode(corpus, cache_dir=cache)
    write_corpus(b"c c d", tmp_path)
    os.utime(corpus.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_encodes(encode(corpus, cache_dir=cache), [["c", "c", "d"]])
    assert_encodes(old, [["a", "b", "a"]])
    assert len(os.listdir(cache)) == 1 or os.name == "nt"


def test_damaged_file_is_written_again(tmp_path, cache):
    corpus = write_corpus(b"a b\na", tmp_path)
    encode(corpus, cache_dir=cache)
    (path,) = cache.iterdir()
    whole = path.read_bytes()
    flipped = [whole[:i] + b"\xfe" + whole[i + 1 :] for i in range(len(whole))]
    for damaged in [b"", whole[:-1], whole[4:], *flipped]:
        path.write_bytes(damaged)
        assert_encodes(encode(corpus, cache_dir=cache), [["a", "b"], ["a"]])
        assert path.read_bytes() == whole


def test_lists_and_tokenizers_leave_no_file(corpus, cache):
    assert_encodes(encode(iter(DOCUMENTS), cache_dir=cache), TOKENS)
    assert_encodes(encode(corpus, tokenizer=list, cache_dir=cache), DOCUMENTS)
    assert not os.listdir(cache)


def test_interruption_leaves_no_file(corpus, cache, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(_encoding, "_renumber", interrupt)
    for X in (corpus, DOCUMENTS):
        with pytest.raises(KeyboardInterrupt):
            encode(X, cache_dir=cache)
    assert not os.listdir(cache)


def test_text_that_changes_while_it_is_read_is_not_kept(corpus, cache, monkeypatch):
    monkeypatch.setattr(_encoding, "_renumber", lambda *_: os.truncate(corpus.path, 3))
    with pytest.raises(ValueError, match="changed while it was being read"):
        encode(corpus, cache_dir=cache)
    assert not os.listdir(cache)


def test_simultaneous_fits_share_one_file(tmp_path, cache):
    corpus = write_corpus(FILES["LF"] * 300, tmp_path)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda X: encode(X, cache_dir=cache), [corpus] * 8))
    for result in results:
        assert_encodes(result, TOKENS * 300)
    assert len(os.listdir(cache)) == 1


def test_slower_fit_uses_the_file_that_it_cannot_replace(corpus, cache, monkeypatch):
    replace = os.replace

    def lose_the_race(source, target):
        if not os.path.exists(target):
            replace(shutil.copy(source, cache / "faster"), target)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "replace", lose_the_race)
    assert_encodes(encode(corpus, cache_dir=cache), TOKENS)


@pytest.mark.parametrize(("is_mapped", "bytes_a_token"), [(False, 4.6), (True, 0)])
def test_memory_of_one_long_line(tmp_path, cache, is_mapped, bytes_a_token):
    corpus = write_corpus(b"a b c d " * 10**6, tmp_path)
    tracemalloc.start()
    try:
        n_tokens = len(encode(corpus, cache_dir=cache if is_mapped else None).ids)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert n_tokens == 4 * 10**6
    assert peak < bytes_a_token * n_tokens + 3e6


def test_cache_dir_must_be_a_folder(corpus):
    with pytest.raises(ValueError, match="cache_dir must be a folder"):
        encode(corpus, cache_dir=corpus.path)
    with pytest.raises(TypeError, match="cache_dir must be"):
        encode(corpus, cache_dir=True)
