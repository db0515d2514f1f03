"""A network of the table model in plain NumPy, in double precision."""

import numpy as np
from scipy.special import expit, logit, logsumexp

from sknce._table_model import wiring
from sknce._table_model.margin import COPIED, HIDDEN, UNCOPIABLE


class Head:
    """One part's distribution. Arrays have a number for each row on their last axis."""

    def __init__(self, part, outputs, base, edges, cell, flags, is_tied=False):
        self.n_values, n_copies = part["n_values"], part["n_copies"]
        self.singles, bumps = np.split(outputs, [self.n_values + n_copies])
        self.weights, shift, stretch = np.split(bumps.copy(), 3)
        if is_tied:
            shift[1:], stretch[1:] = shift[1:] + shift[:1], stretch[1:] + stretch[:1]
        self.location, self.scale = base[0] + base[1] * shift, base[1] * np.exp(stretch)
        copies = np.arange(n_copies)[:, None]
        is_off = np.vstack(
            [0 * self.singles[: self.n_values], flags & UNCOPIABLE << copies]
        )
        self.singles = np.where(is_off > 0, -np.inf, self.singles)
        self.numbers = np.r_[: self.n_values, self.n_values + 1 + copies[:, 0]]
        self.edges, (term, self.low, self.width) = edges, cell
        self.whole, self.shares = self.measure(self.singles, self.masses(*edges))

        is_own = self.numbers[:, None] == term
        is_own[self.n_values :] = flags & COPIED << copies > 0
        width = np.where(self.width > 0, self.width, 1)
        mean = self.masses(self.low, self.low + self.width) / width
        body = np.where(
            self.width > 0, mean, self.density(self.low) * (term == self.n_values)
        )
        singles = np.where(is_own | (term < 0), self.singles - np.log(width), -np.inf)
        self.cell, self.cell_shares = self.measure(singles, body + (term < 0))

    def masses(self, low, high):
        return self.below(high) - self.below(low)

    def below(self, x):
        return expit((x - self.location) / self.scale)

    def density(self, x):
        return self.below(x) * (1 - self.below(x)) / self.scale

    def measure(self, singles, bumps):
        logs = np.vstack([singles, self.weights + np.log(bumps + 1e-300)])
        return logsumexp(logs, axis=0), np.exp(logs - logsumexp(logs, axis=0))

    def at(self, term, x):
        """Return the unnormalized log-score of a point."""
        singles = np.where(self.numbers[:, None] == term, self.singles, -np.inf)
        return self.measure(singles, self.density(x) * (term == self.n_values))[0]

    def draw(self, quantiles, within_cell=False):
        shares = self.cell_shares if within_cell else self.shares
        low, high = (self.low, self.low + self.width) if within_cell else self.edges
        ends, n = np.cumsum(shares, axis=0), len(self.singles)
        chosen = (ends <= quantiles).sum(axis=0)
        with np.errstate(all="ignore"):
            within = (quantiles - ends + shares)[n:] / shares[n:]
            x = self.location + self.scale * logit(
                self.below(low) + within * self.masses(low, high)
            )
        x = np.vstack([np.zeros(self.singles.shape), x])[chosen, np.arange(len(chosen))]
        return np.append(self.numbers, self.n_values)[np.minimum(chosen, n)], x


class Twin:
    """A network on some rows, as a function of its weights."""

    def __init__(self, network, rows):
        self.network, self.parts = network, network.wiring.parts
        self.cells = rows.cells[:, network.order].transpose(1, 2, 0).astype(float)
        self.flags = rows.flags[:, network.order].T | self.parts["flags"][:, None]
        self.is_hidden = self.flags & HIDDEN > 0
        positions = np.where(self.is_hidden, np.nan, self.cells[:, 3].clip(-6, 6))
        self.positions = positions[self.parts["body"] >= 0]
        self.base = np.empty((len(self.positions), 2, len(rows.cells)))
        covariance = network.factor @ network.factor.T
        for j, row in np.ndindex(self.positions.shape):
            x = self.positions[:, row] - network.mean
            uses_all = network.is_two_way and np.isnan(x[j])
            known = np.flatnonzero(~np.isnan(x if uses_all else x[:j]))
            slopes = np.linalg.solve(
                covariance[np.ix_(known, known)], covariance[known, j]
            )
            variance = covariance[j, j] - slopes @ covariance[known, j]
            self.base[j, :, row] = network.mean[j] + slopes @ x[known], variance**0.5

    def heads(self, weights):
        network, plan = self.network, self.network.wiring

        def get(kind, place=None):
            number = kind if place is None else plan.number(kind, place)
            return plan.view(weights, number)[0].astype(float)

        def times(matrix, lines):
            return matrix @ lines[: matrix.shape[1]]

        def activate(x, layer):
            x = x + get(wiring.BIASES)[layer, :, None]
            return x * expit(x)

        lines, frequencies = [], get(wiring.FREQUENCIES).reshape(plan.n_bodies, -1, 1)
        for place, part in enumerate(self.parts):
            if (body := part["body"]) >= 0:
                (centre, spread), given = self.base[body], self.positions[body]
                x = np.where(np.isnan(given), centre, given)
                sizes = network.amplitudes[:, None] * ~np.isnan(given)
                angles = frequencies[body] * x
                lines += [x, np.clip((x - centre) / spread, -6, 6)]
                lines += [*sizes * np.sin(angles), *sizes * np.cos(angles)]
            table = get(wiring.EMBEDDING, place).reshape(part["n_levels"], -1)
            levels = np.where(self.is_hidden[place], -1, self.cells[place, 4])
            lines += list(table[levels.astype(int)].T)
            for number in range(part["n_copies"]):
                flags = self.flags[place] >> number
                is_copy = (flags & COPIED > 0) & (flags & UNCOPIABLE == 0)
                lines.append(is_copy & ~self.is_hidden[place])
        inputs = np.array(lines)
        stream = times(get(wiring.FIRST), inputs)
        for i in range(0, plan.n_layers, 2):
            inner = get(wiring.HIDDEN_LAYERS + i) @ activate(stream, i)
            stream = stream + get(wiring.HIDDEN_LAYERS + i + 1) @ activate(inner, i + 1)
        units, heads = activate(stream, plan.n_layers), []
        for place, part in enumerate(self.parts):
            outputs = get(wiring.OUTPUT_BIAS, place).T + times(
                get(wiring.LAST, place), units
            )
            linked = times(get(wiring.LINKS, place), inputs)
            outputs[: len(linked)] += linked
            heads.append(
                self.head(place, outputs, self.base[part["body"]], network.is_tied)
            )
        return heads

    def head(self, place, outputs, base, is_tied=False):
        edges, cell = self.network.wiring.edges[place], self.cells[place, :3]
        return Head(
            self.parts[place], outputs, base, edges, cell, self.flags[place], is_tied
        )


def fixed_noise(twin, place, terms, bumps):
    """Return the noise's head, and the kernel's uniforms for one chunk of seed 0."""
    part, seed = twin.parts[place], 1013904223
    n_terms = part["n_values"] + part["n_copies"] + 4 * bool(part["n_bumps"])
    outputs = np.tile(terms[place, :n_terms, None], 32).astype(float)
    if part["n_bumps"]:
        outputs = np.vstack([outputs, bumps[:, part["body"]].reshape(32, -1).T])
    x = (np.arange(64) + 64 * place + ~seed).astype(np.uint32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        x = (x ^ x >> shift) * np.uint32(factor)
    return twin.head(place, outputs, (0, 1)), *((x >> 9) + 0.5).reshape(2, 32) / 2**23
