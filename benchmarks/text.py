"""Speed and memory of reading text and vector files, beside plain Python and gensim."""

import pickle
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from _common import in_new_process, peak_megabytes, report, run, timed
from sklearn.model_selection import KFold

from sknce._embedding.word2vec import read_word2vec, write_word2vec
from sknce._utils.files import open_decompressed
from sknce.text import LineCorpus
from sknce.text.encoding import encode


def encode_in_python(path):
    """Do the same job with str.split and a dict, the fastest plain way."""
    index = defaultdict()
    index.default_factory = index.__len__
    with open(path, encoding="utf-8") as file:
        tokens = (token for line in file for token in line.split())
        ids = np.fromiter(map(index.__getitem__, tokens), dtype=np.int32)
    return ids, np.bincount(ids)


def measure(path, cache_dir):
    before = peak_megabytes()
    corpus, seconds = timed(encode, LineCorpus(path), cache_dir=cache_dir)
    return seconds, peak_megabytes() - before, len(corpus.ids)


def encoding(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "enwiki.txt")
        packed = next(data.glob("text/enwiki.train.txt*"))
        with open_decompressed(str(packed)) as source, open(path, "wb") as target:
            shutil.copyfileobj(source, target)
        cases = {"file": None, "file, to cache_dir": folder, "from cache_dir": folder}
        for name, cache_dir in cases.items():
            seconds, added, n_tokens = in_new_process(measure, path, cache_dir)
            report(f"{name}: seconds", seconds, f"{n_tokens:,} tokens")
            report(f"{name}: added peak MB", added)
        lines = list(LineCorpus(path))
        report("list of strings: seconds", timed(encode, lines)[1])
        report("str.split and a dict: seconds", timed(encode_in_python, path)[1])


def pickles(data):
    path = data / "text" / "enwiki.valid.txt"
    corpus = LineCorpus(path)
    train, _ = next(KFold(shuffle=True, random_state=0).split(corpus))
    for name, part in {"whole corpus": corpus, "training fold": corpus[train]}.items():
        share = len(pickle.dumps(part)) / path.stat().st_size
        report(f"{name}: pickle, % of the text", 100 * share)


def vectors(data):
    from gensim.models import KeyedVectors

    matrix = np.random.default_rng(0).standard_normal((30_000, 100), np.float32)
    tokens = [f"word{i}" for i in range(len(matrix))]
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/vectors"
        for name, binary in {"text": False, "binary": True}.items():
            _, seconds = timed(write_word2vec, path, tokens, matrix, binary)
            report(f"{name}: write, seconds", seconds)
            theirs, seconds = timed(
                KeyedVectors.load_word2vec_format, path, binary=binary
            )
            assert np.array_equal(theirs.vectors, matrix)
            report(f"{name}: read with gensim, seconds", seconds)
            _, seconds = timed(theirs.save_word2vec_format, path, binary=binary)
            report(f"{name}: write with gensim, seconds", seconds)
            (_, ours), seconds = timed(read_word2vec, path)
            assert np.array_equal(ours, matrix)
            report(f"{name}: read, seconds", seconds)


if __name__ == "__main__":
    run(__doc__, {"encoding": encoding, "pickles": pickles, "vectors": vectors})
