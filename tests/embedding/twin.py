"""The window kernel in plain NumPy and float64, with the same random draws."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

MASK = 2**64 - 1


def splitmix(state):
    while True:
        z = state = (state + 0x9E3779B97F4A7C15) & MASK
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
        yield z ^ z >> 31


def remaining_change(after, before, now, damping):
    own, other = after - before, now - before
    repeated = np.clip(own @ other / (other @ other), 0, 1) if other.any() else 0
    return own - damping * repeated * other


def train_composed(twin, table, weights, span, learning_rate, seed):
    """Train word vectors that are ``weights @ table``, and update the table."""
    before = weights @ table
    twin.inputs = before.copy()
    totals = twin.train(span, learning_rate, seed)
    for word in np.unique(span[0]):
        now = weights[word] @ table
        table[weights[word] > 0] += remaining_change(
            twin.inputs[word], before[word], now, 1
        )
    return totals


@dataclass
class Twin:
    inputs: np.ndarray
    outputs: np.ndarray
    threshold: np.ndarray
    alias: np.ndarray
    k: int
    window: int
    group_size: int
    block_inputs: int
    is_cbow: bool
    offset_rate: float = 0.0
    offset: float = 0.0
    rates: np.ndarray | None = None

    def train(self, span, learning_rate, seed):
        self.learning_rate, self.loss, count = learning_rate, 0.0, 0
        self.noise_bits = splitmix(seed)
        for centres, context, in_window in self.groups(span, seed):
            if self.is_cbow:
                self.cbow(centres, context, in_window)
            else:
                self.skipgram(centres, context, in_window)
            count += len(centres) if self.is_cbow else in_window.sum()
        return self.loss, count

    def groups(self, span, seed):
        """Yield centres, their context, and which of it is in whose window."""
        tokens, offsets, start, stop = span
        reach_bits = splitmix(~seed & MASK)
        for begin, end in pairwise(offsets):
            at = max(begin, start)
            while at < min(end, stop) and end - begin > 1:
                words = tokens[at : min(end, stop, at + self.group_size)]
                n = max(i + 1 for i in range(len(words)) if len({*words[: i + 1]}) > i)
                reach = end - begin
                if self.window:
                    reach = 1 + ((next(reach_bits) >> 32) * self.window >> 32)
                around = np.arange(max(begin, at - reach), min(end, at + n + reach))
                distance = abs(around[:, None] - np.arange(at, at + n))
                yield words[:n], tokens[around], (distance > 0) & (distance <= reach)
                at += n

    def skipgram(self, centres, context, in_window):
        for first in range(0, len(context), self.block_inputs):
            part = slice(first, first + self.block_inputs)
            self.block(self.inputs, context[part], centres, in_window[part], -1)
            self.noise(self.inputs, context[part], in_window[part].sum(axis=1))

    def cbow(self, centres, context, in_window):
        sizes = in_window.sum(axis=0)
        old = (in_window / sizes).T @ self.inputs[context]
        steps = self.steps(np.sum(old * self.outputs[centres], axis=1), 1, -1)[:, None]
        means = old.copy()
        self.noise(means, np.arange(len(centres)), np.ones(len(centres)))
        changes = means - old + steps * self.outputs[centres]
        self.outputs[centres] += steps * old
        shares = np.minimum(1, self.block_inputs / sizes)
        np.add.at(self.inputs, context, (in_window * shares) @ changes)

    def noise(self, inputs, rows, counts):
        draws = []
        for _ in range(self.k):
            high, low = divmod(next(self.noise_bits), 2**32)
            cell = high * len(self.alias) >> 32
            draws.append(cell if low < self.threshold[cell] else self.alias[cell])
        for words in np.array_split(draws, -(-self.k // 6)):
            self.block(inputs, rows, words, counts[:, None], 1)

    def block(self, inputs, rows, words, weights, sign):
        outputs = self.outputs[words]
        steps = self.steps(inputs[rows] @ outputs.T, weights, sign)
        rates = np.ones(len(self.outputs)) if self.rates is None else self.rates
        for row, step in zip(rows, steps, strict=True):
            np.add.at(self.outputs, words, np.outer(step * rates[words], inputs[row]))
            inputs[row] += rates[row] * step @ outputs

    def steps(self, scores, weights, sign):
        logits = sign * (scores + self.offset)
        self.loss += np.sum(weights * np.logaddexp(0, logits))
        steps = -self.learning_rate * sign * weights * expit(logits)
        self.offset += self.offset_rate * steps.sum()
        return steps
