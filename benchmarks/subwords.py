"""Subwords beside gensim's FastText, and Phrases beside gensim's, on one thread.

Needs gensim, and Linux for the peak memory. Each fit runs in a new process. Use an
environment without pandas, since scikit-learn imports it where it is installed.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from _common import in_new_process, peak_megabytes, report, run
from _word_quality import enwiki, rating_correlation, unpacked


def fit_ours(path: Path, **params: Any) -> Callable[[str], np.ndarray]:
    from sknce import NegativeSamplingEmbedder  # Not in the peer's process.
    from sknce.text import LineCorpus

    model = NegativeSamplingEmbedder(
        pooling="mean", max_iter=5, random_state=0, **params
    )
    model.fit(LineCorpus(path))
    return lambda word: model.transform([[word]])[0]


def fit_gensim(path: Path, model: str) -> Callable[[str], np.ndarray]:
    from gensim.models import FastText

    peer = FastText(corpus_file=str(path), sg=model == "skipgram", workers=1, seed=0)
    return peer.wv.get_vector


def measure(fit: Any, path: Path, ratings: list[Path], **params: Any) -> dict:
    __import__("gensim.models" if fit is fit_gensim else "sknce")
    start, imports = time.process_time(), peak_megabytes()
    look_up = fit(path, **params)
    figures = {"CPU seconds": time.process_time() - start, "peak MB": peak_megabytes()}
    figures["peak MB beyond imports"] = peak_megabytes() - imports
    return figures | {x.stem: rating_correlation(look_up, x) for x in ratings}


def compare(data: Path, path: Path, sets: list[str], model: str = "skipgram") -> None:
    """Every pair of each set counts; a word with no vector has the cosine 0."""
    ratings = [data / "wordsim" / f"{name}.csv" for name in sets]
    fits = {
        "sknce": (fit_ours, {"subwords": (3, 6)}),
        "sknce without subwords": (fit_ours, {}),
        "gensim": (fit_gensim, {}),
    }
    for name, (fit, params) in fits.items():
        figures = in_new_process(measure, fit, path, ratings, model=model, **params)
        for figure, value in figures.items():
            report(f"{name}: {figure}", value)


def russian(data: Path) -> None:
    compare(data, unpacked(data, "ru_prose.txt"), ["ru_hj", "ru_simlex"])


def english(data: Path) -> None:
    compare(data, enwiki(data), ["rare_words", "men"])


def phrases(data: Path) -> None:
    """Find the phrases of the English corpus, and then join them in one pass."""
    from gensim.models.phrases import Phrases as PeerPhrases

    from sknce.text import LineCorpus, Phrases

    path = enwiki(data)

    def documents() -> Any:
        with path.open(encoding="utf-8") as file:
            yield from map(str.split, file)

    corpus, times = LineCorpus(path), [time.process_time()]
    ours = Phrases(min_count=5, threshold=0.5).fit(corpus)
    times.append(time.process_time())
    n_ours = sum(map(len, ours.transform(corpus)))
    times.append(time.process_time())
    peer = PeerPhrases(documents(), min_count=5, threshold=0.5, scoring="npmi").freeze()
    times.append(time.process_time())
    n_peer = sum(len(peer[document]) for document in documents())
    times.append(time.process_time())

    fit, join, peer_fit, peer_join = np.diff(times)
    for job, seconds, peer_seconds in [
        ("fit", fit, peer_fit),
        ("join", join, peer_join),
    ]:
        note = f"{seconds:.1f} CPU s; gensim {peer_seconds:.1f}"
        report(f"{job}: times as fast", peer_seconds / seconds, note)
    found, peer_found = set(map("_".join, ours.phrases_)), set(peer.phrasegrams)
    share = len(found & peer_found) / len(found | peer_found)
    report(
        "share of the same phrases", share, f"{len(found)}; gensim {len(peer_found)}"
    )
    report("tokens after joining", n_ours, f"{n_ours}; gensim {n_peer}")


if __name__ == "__main__":
    run(__doc__, {part.__name__: part for part in (russian, english, phrases)})
