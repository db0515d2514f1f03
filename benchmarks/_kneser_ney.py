"""An interpolated Kneser-Ney n-gram model, as a peer for the language model.

It has one discount for each order, ``n1 / (n1 + 2 n2)`` (Chen and Goodman 1998).
"""

import math
from collections import Counter
from collections.abc import Iterator

Documents = list[list[str]]


def _ngrams(documents: Documents, order: int) -> Iterator[tuple[str, ...]]:
    for words in documents:
        padded = ("<s>", *words, "</s>")
        for stop in range(2, len(padded) + 1):
            yield padded[max(0, stop - order) : stop]


def kneser_ney_perplexity(train: Documents, test: Documents, order: int) -> float:
    """Return the perplexity of `test`, all of whose words must occur in `train`."""
    counts: list[Counter[tuple[str, ...]]] = [Counter() for _ in range(order + 1)]
    for ngram in _ngrams(train, order):
        counts[len(ngram)][ngram] += 1
    for n in range(order, 1, -1):  # Lower orders count distinct left neighbours.
        counts[n - 1].update(ngram[1:] for ngram in counts[n])

    totals: Counter[tuple[str, ...]] = Counter()
    kinds: Counter[tuple[str, ...]] = Counter()
    discounts = [0.0]
    for table in counts[1:]:
        for ngram, count in table.items():
            totals[ngram[:-1]] += count
            kinds[ngram[:-1]] += 1
        n_with = Counter(table.values())
        discounts.append(n_with[1] / max(n_with[1] + 2 * n_with[2], 1))

    log_probabilities = []
    for ngram in _ngrams(test, order):
        probability = 1 / len(counts[1])
        for n in range(1, len(ngram) + 1):
            if total := totals[context := ngram[-n:-1]]:
                kept = max(counts[n][ngram[-n:]] - discounts[n], 0)
                probability = (
                    kept + discounts[n] * kinds[context] * probability
                ) / total
        log_probabilities.append(math.log(probability))
    return math.exp(-sum(log_probabilities) / len(log_probabilities))
