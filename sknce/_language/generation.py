"""Drawing text from the network."""

import numpy as np

from sknce._language.network import Network
from sknce._language.text import Text, Words
from sknce._training import blocks
from sknce._utils.typing import Floats, Rng

_PROBABILITIES_AT_ONCE = 2**22


def generate(
    network: Network,
    prompt: Text,
    n_samples: int,
    *,
    temperature: float,
    max_tokens: int,
    rng: Rng,
) -> list[list[int]]:
    """Return continuations of the one document of `prompt`, as token indices."""
    vectors, end = network.output.weights, prompt.lookup[-1]
    n_tokens, size = network.output.n_outcomes, network.ngrams.size
    words = prompt.lookup[prompt.ids][None]
    start = *network.context.extend(vectors, None, words, end), words[:, -size:]
    samples: list[list[int]] = [[] for _ in range(n_samples)]
    for rows in blocks(n_samples, min(512, -(-_PROBABILITIES_AT_ONCE // n_tokens))):
        unfinished = np.arange(rows.start, rows.stop)
        hidden, state, recent = (each.repeat(len(unfinished), axis=0) for each in start)
        for _ in range(max_tokens):
            text = Text.of_words(recent, n_tokens, end)
            hidden = network.ngrams.forward(text, text.ends, hidden)[0]
            drawn = _draw(network.output.log_proba(hidden), temperature, rng)
            goes_on = drawn != end
            unfinished, drawn = unfinished[goes_on], drawn[goes_on]
            if not len(unfinished):
                break
            for row, token in zip(unfinished, drawn.tolist(), strict=True):
                samples[row].append(token)
            hidden, state = network.context.extend(
                vectors, state[goes_on], drawn[:, None], end
            )
            recent = np.column_stack([recent[goes_on], drawn])[:, -size:]
    return samples


def _draw(log_proba: Floats, temperature: float, rng: Rng) -> Words:
    if temperature == 0:
        return log_proba.argmax(axis=1).astype(np.int32)
    with np.errstate(over="ignore"):
        tilted = (log_proba - log_proba.max(axis=1, keepdims=True)) / temperature
    cumulative = np.exp(tilted).cumsum(axis=1)
    points = rng.random((len(cumulative), 1)) * cumulative[:, -1:]
    return (cumulative > points).argmax(axis=1).astype(np.int32)
