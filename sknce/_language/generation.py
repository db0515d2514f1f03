"""Drawing text from the network."""

import numpy as np

from sknce._language.network import Network
from sknce._language.text import Text, Words
from sknce._training import blocks
from sknce._utils.typing import Floats, Rng

_AT_ONCE = 2**22  # The most probabilities and prompt tokens of a block of samples.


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
    n_tokens, words = network.output.n_outcomes, prompt.lookup[prompt.ids]
    start = network.context.extend(
        vectors, prompt, np.arange(len(words) + 1)[None], None
    )
    samples: list[list[int]] = [[] for _ in range(n_samples)]
    for rows in blocks(n_samples, min(512, -(-_AT_ONCE // (n_tokens + len(words))))):
        unfinished = np.arange(rows.stop - rows.start)
        hidden, state = (each.repeat(len(unfinished), axis=0) for each in start)
        # Drawn tokens are written into `drafts`, of which `text` is a view.
        drafts = np.tile(words, (len(unfinished), 1))
        for length in range(len(words), len(words) + max_tokens):
            if length == drafts.shape[1]:
                drafts = np.pad(drafts, [(0, 0), (0, length + 100)])
                text = Text.of_words(drafts, n_tokens, end)
            positions = text.starts[unfinished] + length
            hidden = network.ngrams.forward(text, positions, hidden)[0]
            drawn = _draw(network.output.log_proba(hidden), temperature, rng)
            drafts[unfinished, length] = drawn
            unfinished = unfinished[goes_on := drawn != end]
            if not len(unfinished):
                break
            for row, token in zip(unfinished, drawn[goes_on].tolist(), strict=True):
                samples[rows.start + row].append(token)
            hidden, state = network.context.extend(
                vectors, text, positions[goes_on, None] + 1, state[goes_on]
            )
    return samples


def _draw(log_proba: Floats, temperature: float, rng: Rng) -> Words:
    if temperature == 0:
        return log_proba.argmax(axis=1).astype(np.int32)
    with np.errstate(over="ignore"):
        tilted = (log_proba - log_proba.max(axis=1, keepdims=True)) / temperature
    cumulative = np.exp(tilted).cumsum(axis=1)
    points = rng.random((len(cumulative), 1)) * cumulative[:, -1:]
    return (cumulative > points).argmax(axis=1).astype(np.int32)
