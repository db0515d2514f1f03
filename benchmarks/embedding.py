"""NegativeSamplingEmbedder beside gensim's word2vec, on two threads.

Needs gensim. The unpacked corpus and the vectors are kept in build/benchmarks. The
memory parts need Linux.
"""

import shutil
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
from _common import in_new_process, peak_megabytes, report, run, status_megabytes, timed
from _word_quality import WORK, enwiki, word_quality
from _wordnet import wordnet_quality
from recommending import hold_out_last
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import ParameterGrid

from sknce import NegativeSamplingEmbedder
from sknce.noise import UnigramNoise
from sknce.text import LineCorpus


def fit_ours(corpus: Any, **params: Any) -> NegativeSamplingEmbedder:
    X = LineCorpus(corpus) if isinstance(corpus, Path) else corpus
    return NegativeSamplingEmbedder(
        **{"n_jobs": 2, "max_iter": 5, "random_state": 0} | params
    ).fit(X)


def fit_gensim(corpus: Any, model: str = "skipgram", **params: Any) -> Any:
    from gensim.models import Word2Vec  # Not in the processes that measure memory.

    source = {"corpus_file": str(corpus)} if isinstance(corpus, Path) else {}
    params |= source or {"sentences": corpus}
    return Word2Vec(sg=model == "skipgram", workers=2, seed=0, **params).wv


def compare(data: Path, model: str) -> None:
    """Time a whole fit of each library, and keep the vectors."""
    ours, seconds = timed(fit_ours, enwiki(data), model=model)
    report("sknce, seconds", seconds)
    ours.save_word2vec(WORK / f"sknce-{model}.bin", binary=True)
    peer, peer_seconds = timed(fit_gensim, enwiki(data), model)
    report("gensim, seconds", peer_seconds)
    peer.save_word2vec_format(WORK / f"gensim-{model}.bin", binary=True)
    report("times as fast", peer_seconds / seconds)


def kept_vectors(data: Path, library: str, model: str) -> NegativeSamplingEmbedder:
    path = WORK / f"{library}-{model}.bin"
    if not path.exists():
        compare(data, model)
    return NegativeSamplingEmbedder.load_word2vec(path)


def validation(data: Path) -> None:
    """The tasks to choose settings on. They need Debian's package wordnet-base."""
    for model in ("skipgram", "cbow"):
        fits = kept_vectors(data, "gensim", model), fit_ours(enwiki(data), model=model)
        peer, ours = (wordnet_quality(x.tokens_, x.embeddings_, data) for x in fits)
        for name, value in peer.items():
            report(f"{model}: {name}", ours[name], f"gensim {value:.4f}")


def quality(data: Path) -> None:
    """The mean of three seeds, against gensim's kept vectors."""
    for model in ("skipgram", "cbow"):
        fits = [kept_vectors(data, "gensim", model)]
        fits += [fit_ours(enwiki(data), model=model, random_state=i) for i in range(3)]
        peer, *ours = (word_quality(x.tokens_, x.embeddings_, data) for x in fits)
        for name, value in peer.items():
            seeds = [each[name] for each in ours]
            note = f"{np.round(seeds, 3)}; gensim {value:.4f}"
            report(f"{model}: {name}", np.mean(seeds), note)


def shapes(data: Path) -> None:
    """One epoch of skip-gram."""
    path = enwiki(data)
    for size, k in [(300, 15), (50, 2)]:
        start = time.process_time()
        peer, peer_time = timed(
            fit_gensim, path, vector_size=size, negative=k, epochs=1
        )
        peer_cpu = time.process_time() - start
        ours, seconds = timed(fit_ours, path, n_components=size, k=k, max_iter=1)
        cpu = time.process_time() - start - peer_cpu
        note = f"{seconds:.1f} s; gensim {peer_time:.1f} s"
        report(f"{size} dimensions, k={k}: times as fast", peer_time / seconds, note)
        report("  in CPU time", peer_cpu / cpu, f"{cpu:.1f} s; gensim {peer_cpu:.1f} s")
        scores = word_quality(ours.tokens_, ours.embeddings_, data)
        for name, value in word_quality(peer.index_to_key, peer.vectors, data).items():
            report(f"  {name}", scores[name], f"gensim {value:.4f}")


def threads(data: Path) -> None:
    """The median of three whole fits on each number of threads, taken in turn."""
    path = enwiki(data)
    for model in ("skipgram", "cbow"):
        seconds = [timed(fit_ours, path, model=model, n_jobs=n)[1] for n in (1, 2) * 3]
        one, two = np.median(seconds[::2]), np.median(seconds[1::2])
        report(
            f"{model}: two threads against one", one / two, f"{two:.1f}, {one:.1f} s"
        )


def measure_fit(path: Path, **params: Any) -> dict[str, float]:
    done, unmapped = threading.Event(), []

    def watch() -> None:
        while not done.wait(0.01):
            unmapped.append(status_megabytes("RssAnon"))

    threading.Thread(target=watch, daemon=True).start()
    start = time.process_time()
    model, seconds = timed(fit_ours, path, max_iter=1, **params)
    done.set()
    return {
        "seconds": seconds,
        "CPU seconds": time.process_time() - start,
        "peak MB": peak_megabytes(),
        "peak MB, mapped pages aside": max(unmapped),
        "MB in the two matrices": 2 * model.embeddings_.nbytes / 1e6,
    }


def memory(data: Path) -> None:
    figures = in_new_process(measure_fit, enwiki(data))
    with enwiki(data).open(encoding="utf-8") as file:
        tokens = 4 * sum(len(line.split()) for line in file) / 1e6
    peak, matrices = figures["peak MB"], figures["MB in the two matrices"]
    report("peak MB", peak, f"matrices {matrices:.0f}, tokens {tokens:.0f}")
    report("MB more, Python and its imports included", peak - matrices - tokens)


def copies(data: Path) -> None:
    """One epoch on ten copies of the corpus, memory-mapped, against one copy."""
    with tempfile.TemporaryDirectory(dir=enwiki(data).parent) as folder:
        path = Path(folder) / "ten.txt"
        with path.open("wb") as file:
            for _ in range(10):
                with enwiki(data).open("rb") as source:
                    shutil.copyfileobj(source, file)
        one = in_new_process(measure_fit, enwiki(data), cache_dir=folder)
        ten = in_new_process(measure_fit, path, min_count=50, cache_dir=folder)
    for name in ("seconds", "CPU seconds", "peak MB, mapped pages aside"):
        note = f"{ten[name]:.1f} against {one[name]:.1f}"
        report(f"{name}: ten copies against one", ten[name] / one[name], note)


def hit_rate(model: Any, known: Any, lines: list[list[str]]) -> float:
    hits = [a in known and b in dict(model.most_similar(a)) for *_, a, b in lines]
    return 100 * float(np.mean(hits))


def purchases(data: Path) -> None:
    text = (data / "purchases/ecommerce.txt").read_text()
    train, test = hold_out_last([line.split() for line in text.splitlines()])
    inner, held_out = hold_out_last(train)

    def ours(lines: Any, pairs: Any, **params: Any) -> float:
        model = fit_ours(lines, min_count=1, n_jobs=None, **params)
        return hit_rate(model, set(model.tokens_[model.has_vector_]), pairs)

    peers = [fit_gensim(train, min_count=1) for _ in range(3)]
    report("gensim, defaults: % hits", np.mean([hit_rate(x, x, test) for x in peers]))
    seeds = [ours(train, test, max_iter="auto", random_state=seed) for seed in range(3)]
    report("sknce, defaults: % hits", np.mean(seeds), str(np.round(seeds, 1)))
    grid = ParameterGrid(
        {
            "noise": [UnigramNoise(exponent) for exponent in (-0.5, 0, 0.75)],
            "window": [3],
            "subsample": [1e-5, 1e-4, 1e-3],
            "max_iter": [30, 120],
        }
    )
    rates = [ours(inner, held_out, **params) for params in grid]
    best = grid[np.argmax(rates)]
    report("best setting: % hits on validation", max(rates), str(best))
    report("best setting: % hits", ours(train, test, **best), "published: 26.3")


def small(data: Path) -> None:
    """The default number of epochs, and five, on half a million tokens."""
    for max_iter in ("auto", 5):
        model = fit_ours(data / "text/enwiki.valid.txt", max_iter=max_iter, n_jobs=1)
        men = word_quality(model.tokens_, model.embeddings_, data)["MEN"]
        report(f"{model.n_iter_} epochs: MEN", men)


def many_threads(data: Path) -> None:
    """The held-out score on Penn Treebank, with more threads than there are cores."""
    held_out = LineCorpus(data / "text/ptb.valid.txt")[:1500]
    for model in ("skipgram", "cbow"):
        for n_jobs in (1, 2, 12):
            fitted = fit_ours(data / "text/ptb.train.txt", model=model, n_jobs=n_jobs)
            report(f"{model}, {n_jobs} threads: score", fitted.score(held_out))


def neighbour_accuracy(vectors: Any, labels: np.ndarray) -> float:
    """Return how often a document has the label of the nearest other one."""
    cosines = cosine_similarity(vectors)
    np.fill_diagonal(cosines, -np.inf)
    return float(np.mean(labels[cosines.argmax(axis=1)] == labels))


def documents(data: Path) -> None:
    """Document vectors, on messages and on the rated articles that gensim ships."""
    from gensim.test.utils import datapath

    rows = (line.split("\t", 1) for line in LineCorpus(data / "labelled/sms.tsv"))
    labels = {text: label for label, text in rows}
    messages, y = list(labels), np.array(list(labels.values()))
    background, articles = (
        list(LineCorpus(datapath(name), encoding="latin-1"))
        for name in ("lee_background.cor", "lee.cor")
    )
    pairs = np.triu_indices(len(articles), 1)
    ratings = np.loadtxt(datapath("similarities0-1.txt"))[pairs]

    def show(name: str, of_messages: Any, of_articles: Any) -> None:
        vectors = of_messages.transform(messages)
        note = f"mean cosine {cosine_similarity(vectors).mean():.2f}"
        report(f"{name}: messages, accuracy", neighbour_accuracy(vectors, y), note)
        cosines = cosine_similarity(of_articles.transform(articles))[pairs]
        report(f"{name}: articles, correlation", np.corrcoef(cosines, ratings)[0, 1])

    corpora = messages, background + articles
    show("TF-IDF", *(TfidfVectorizer().fit(X) for X in corpora))
    models = [
        fit_ours(X, tokenizer="words", max_iter="auto", n_jobs=1) for X in corpora
    ]
    for pooling in ("mean", "weighted", "centred"):
        show(pooling, *(model.set_params(pooling=pooling) for model in models))
    smoother = (model.set_params(pooling_smoothing=1e-2) for model in models)
    show("centred, pooling_smoothing=0.01", *smoother)


if __name__ == "__main__":
    parts = {
        "skipgram": lambda data: compare(data, "skipgram"),
        "cbow": lambda data: compare(data, "cbow"),
    }
    others = validation, quality, shapes, threads, memory, copies, purchases
    more = documents, small, many_threads
    run(__doc__, parts | {part.__name__: part for part in others + more})
