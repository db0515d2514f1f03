"""The three searches, and what each prints."""

import textwrap
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, KFold

from sknce import NCEDensityEstimator, NCELanguageModel, NegativeSamplingEmbedder
from sknce.energy import AutoregressiveEnergy

_Model = TypeVar("_Model", bound=BaseEstimator)

# Each noise goes by the label under which it is printed.
_ROW_NOISES = {"stats.cauchy()": stats.cauchy(), "gaussian": "gaussian", "auto": "auto"}
_WORD_NOISES = {name: name for name in ("uniform", "flattened", "unigram")}
_MAX_VOCAB_SIZE = 5_000


def density(table: pd.DataFrame) -> None:
    print("\n== Density of the table: held-out log-likelihood, in nats a row")
    model = NCEDensityEstimator(AutoregressiveEnergy(1), random_state=0)
    best = _search(model, table, [1, 4, 16], _ROW_NOISES)
    print(
        f"log Z: learned {best.log_partition_:.3f}, exact value "
        f"{best.log_partition_estimate_:.3f} (its mean over held-out rows)"
    )
    print("Columns:")
    for kind in dict.fromkeys(best.column_types_.values()):
        names = [name for name, own in best.column_types_.items() if own == kind]
        _show(f"{kind}: {', '.join(map(repr, names))}")
    print("Rules that the rows keep:")
    for rule in best.rules_ or ["none found"]:
        _show(rule)
    print("Synthetic rows:")
    _show_rows(best.sample(3, random_state=0, as_frame=True))
    if len(gaps := table[table.isna().any(axis=1)][:3]):
        print(f"{table.isna().sum().sum():,} cells are missing. Some rows, filled in:")
        _show_rows(best.impute(gaps))
    row = table.iloc[[best.decision_function(table).argmin()]]
    pvalues = best.cell_pvalues(row)[0]
    name = table.columns[np.nanargmin(pvalues)]
    print(
        f"The oddest row; its oddest cell is {name!r} (p = {np.nanmin(pvalues):.1g}):"
    )
    _show_rows(row)


def language_model(documents: list[list[str]]) -> None:
    print("\n== Language model: held-out log-likelihood, in nats a token")
    model = NCELanguageModel(
        48,
        mixture=False,  # The counts would hide what k and q do to the network.
        hidden_layer_sizes=(96,),
        max_iter=4,
        learning_rate=0.012,
        early_stopping=False,
        max_vocab_size=_MAX_VOCAB_SIZE,
        random_state=0,
    )
    best = _search(model, documents, [4, 64], _WORD_NOISES)
    exact = best.log_partition([words[: len(words) // 2] for words in documents[:1000]])
    print(
        f"log Z: learned {best.log_partition_:.3f}, exact value {exact.mean():.3f} "
        f"(standard deviation {exact.std():.3f} over {len(exact):,} contexts)"
    )
    print("Generated sentences:")
    for words in best.sample(4, temperature=0.7, max_tokens=30, random_state=0):
        _show(" ".join(words) or "(empty)")


def embedder(documents: list[list[str]]) -> None:
    print("\n== Word vectors: held-out log-likelihood, in nats a token")
    counts = Counter(word for words in documents for word in words)
    is_ample = sum(count >= 10 for count in counts.values()) >= 100
    model = NegativeSamplingEmbedder(
        32,
        max_iter=15,
        min_count=5 if is_ample else 1,
        max_vocab_size=_MAX_VOCAB_SIZE,
        random_state=0,
    )
    best = _search(model, documents, [2, 15], _WORD_NOISES)
    print("Nearest words:")
    long_words = [word for word in best.tokens_ if len(word) > 5 and word.isalpha()]
    for word in (long_words or best.tokens_.tolist())[:5]:
        neighbours = (other for other, _ in best.most_similar(word, n=5))
        _show(f"{word}: {', '.join(neighbours)}")


def _search(
    model: _Model,
    X: pd.DataFrame | list[list[str]],
    ks: list[int],
    noises: Mapping[str, object],
) -> _Model:
    """Print the grid's mean scores over two folds, and return the best model."""
    folds = KFold(2, shuffle=True, random_state=0)
    grid = {"k": ks, "noise": list(noises.values())}
    search = GridSearchCV(model, grid, cv=folds, n_jobs=2, error_score="raise")
    with warnings.catch_warnings():
        # The grid holds poor noises on purpose, and the table shows what they do.
        warnings.simplefilter("ignore", UserWarning)
        search.fit(X)
    scores = search.cv_results_["mean_test_score"].reshape(len(ks), len(noises))
    print(f"{'noise':<16}" + "".join(f"{f'k={k}':>12}" for k in ks))
    for noise, row in zip(noises, scores.T, strict=True):
        print(f"{noise:<16}" + "".join(f"{score:>12.3f}" for score in row))
    i, j = divmod(search.best_index_, len(noises))
    print(f"Best: k={ks[i]}, noise={list(noises)[j]}")
    return search.best_estimator_


def _show_rows(rows: pd.DataFrame) -> None:
    text = rows.to_string(index=False, line_width=86, float_format="{:.5g}".format)
    print(textwrap.indent(text, "  "))


def _show(text: str) -> None:
    print(textwrap.fill(text, 88, initial_indent="  ", subsequent_indent="    "))
