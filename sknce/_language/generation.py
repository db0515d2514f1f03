"""Drawing text from the network."""

import numpy as np
from numpy.typing import NDArray

from sknce._language.contexts import Text
from sknce._language.network import Network
from sknce._training import blocks

_PROBABILITIES_AT_ONCE = 2**22


def generate(
    network: Network,
    prompt: Text,
    n_samples: int,
    *,
    temperature: float,
    max_tokens: int,
    rng: np.random.Generator,
) -> list[list[int]]:
    """Return continuations of the one document of `prompt`, as token indices."""
    n_tokens = network.output.n_outcomes
    end = prompt.lookup[-1]
    lookup = np.append(np.arange(n_tokens, dtype=np.int32), end)
    reach = max(network.context_size, len(network.history))
    samples: list[list[int]] = [[] for _ in range(n_samples)]
    for rows in blocks(n_samples, min(512, -(-_PROBABILITIES_AT_ONCE // n_tokens))):
        unfinished = np.arange(rows.start, rows.stop)
        recent = np.tile(prompt.lookup[prompt.ids[-reach:]], (len(unfinished), 1))
        for _ in range(max_tokens):
            offsets = np.arange(len(recent) + 1, dtype=np.int64) * recent.shape[1]
            text = Text(recent.ravel(), offsets, lookup)
            features = network.features(network.batch(text, text.ends))
            log_proba = network.output.log_proba(network.layers.predict(features))
            drawn = _draw(log_proba, temperature, rng)
            goes_on = drawn != end
            unfinished = unfinished[goes_on]
            if not len(unfinished):
                break
            recent = np.column_stack([recent, drawn])[goes_on, -reach:]
            for row, token in zip(unfinished, drawn[goes_on].tolist(), strict=True):
                samples[row].append(token)
    return samples


def _draw(
    log_proba: NDArray[np.float64], temperature: float, rng: np.random.Generator
) -> NDArray[np.int32]:
    if temperature == 0:
        return log_proba.argmax(axis=1).astype(np.int32)
    with np.errstate(over="ignore"):
        tilted = (log_proba - log_proba.max(axis=1, keepdims=True)) / temperature
    cumulative = np.exp(tilted).cumsum(axis=1)
    points = rng.random((len(cumulative), 1)) * cumulative[:, -1:]
    return (cumulative > points).argmax(axis=1).astype(np.int32)
