"""Drawing text from the model."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sknce._language.mixture import Mixture
from sknce._language.network import Network
from sknce._language.text import Text, Words
from sknce._training import blocks
from sknce._utils.typing import Floats, Mask, Rng

_AT_ONCE = 2**22  # The most probabilities and prompt tokens of a block of samples.


class Decoding(NamedTuple):
    """How a token is drawn from the model's probabilities."""

    temperature: float
    top_k: int | None
    top_p: float
    #: The token that is never drawn.
    barred: int

    def draw(self, log_proba: Floats, rng: Rng) -> Words:
        """Draw a token for each row, and overwrite `log_proba`."""
        log_proba[:, self.barred] = -np.inf
        if self.temperature == 0:
            return log_proba.argmax(axis=1).astype(np.int32)
        log_proba -= log_proba.max(axis=1, keepdims=True)
        with np.errstate(over="ignore"):
            weights = np.exp(log_proba / self.temperature)
        if self.top_k is not None or self.top_p < 1:
            weights *= self._is_top(weights)
        cumulative = weights.cumsum(axis=1)
        points = rng.random((len(cumulative), 1)) * cumulative[:, -1:]
        return (cumulative > points).argmax(axis=1).astype(np.int32)

    def _is_top(self, weights: Floats) -> Mask:
        """Mark the tokens that may be drawn. Of equal ones, the earlier come first."""
        best = np.sort(weights, axis=1)[:, ::-1][:, : self.top_k]
        cumulative = best.cumsum(axis=1)
        last = (cumulative < self.top_p * cumulative[:, -1:]).sum(axis=1, keepdims=True)
        least = np.take_along_axis(best, last, axis=1)
        is_above, is_tied = weights > least, weights == least
        room = last + 1 - is_above.sum(axis=1, keepdims=True)
        return is_above | is_tied & (is_tied.cumsum(axis=1) <= room)


def generate(
    network: Network,
    mixture: Mixture | None,
    prompt: Text,
    n_samples: int,
    *,
    decoding: Decoding,
    max_tokens: int,
    rng: Rng,
) -> Iterator[list[int]]:
    """Yield continuations of the one document of `prompt`, as token indices."""
    vectors, end = network.output.weights, prompt.lookup[-1]
    n_tokens, words = network.output.n_outcomes, prompt.lookup[prompt.ids]
    start = network.context.extend(
        vectors, prompt, np.arange(len(words) + 1)[None], None
    )
    for rows in blocks(n_samples, min(512, -(-_AT_ONCE // (n_tokens + len(words))))):
        unfinished = np.arange(rows.stop - rows.start)
        samples: list[list[int]] = [[] for _ in unfinished]
        hidden, state = (each.repeat(len(unfinished), axis=0) for each in start)
        # Drawn tokens are written into `drafts`, of which `text` is a view.
        drafts = np.tile(words, (len(unfinished), 1))
        for length in range(len(words), len(words) + max_tokens):
            if length == drafts.shape[1]:
                drafts = np.pad(drafts, [(0, 0), (0, length + 100)])
                text = Text.of_words(drafts, n_tokens, end)
            positions = text.starts[unfinished] + length
            hidden = network.ngrams.forward(text, positions, hidden)[0]
            log_proba = network.output.log_proba(hidden)
            if mixture is not None:
                mixture.blend(text.places(positions), proba := np.exp(log_proba))
                log_proba = np.log(proba)
            drawn = decoding.draw(log_proba, rng)
            drafts[unfinished, length] = drawn
            unfinished = unfinished[goes_on := drawn != end]
            if not len(unfinished):
                break
            for row, token in zip(unfinished, drawn[goes_on].tolist(), strict=True):
                samples[row].append(token)
            hidden, state = network.context.extend(
                vectors, text, positions[goes_on, None] + 1, state[goes_on]
            )
        yield from samples
