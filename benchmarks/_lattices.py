"""Exact draws and normalizers of counts, spin chains and a spin grid."""

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

COUNTS = np.arange(200.0)


def count_statistics(X: np.ndarray) -> np.ndarray:
    """Return the Conway-Maxwell-Poisson statistics, x and -log x!."""
    return np.hstack([X, -gammaln(X + 1)])


def counts(n_rows: int, coef: np.ndarray, rng: np.random.Generator):
    """Return Conway-Maxwell-Poisson draws, and log Z."""
    scores = count_statistics(COUNTS[:, None]) @ coef
    return rng.choice(COUNTS, (n_rows, 1), p=softmax(scores)), logsumexp(scores)


def potts_chain(
    n_rows: int, n_sites: int, n_states: int, coupling: float, rng: np.random.Generator
):
    """Return draws of an open Potts chain, and log Z."""
    weights = np.append(np.exp(coupling), np.ones(n_states - 1))
    steps = rng.choice(n_states, (n_rows, n_sites), p=weights / weights.sum())
    steps[:, 0] = rng.integers(n_states, size=n_rows)
    log_partition = np.log(n_states) + (n_sites - 1) * np.log(weights.sum())
    return steps.cumsum(axis=1) % n_states, log_partition


def ising_chain(n_rows: int, n_spins: int, coupling: float, rng: np.random.Generator):
    """Return draws of an open Ising chain of spins -1 and 1, and log Z."""
    bits, log_partition = potts_chain(n_rows, n_spins, 2, 2 * coupling, rng)
    return 2 * bits - 1, log_partition - (n_spins - 1) * coupling


def grid_edges(side: int) -> np.ndarray:
    """Return the two ends of each edge of an open grid: first across, then down."""
    sites = np.arange(side**2).reshape(side, side)
    starts = np.append(sites[:, :-1], sites[:-1])
    return np.array([starts, np.append(sites[:, 1:], sites[1:])])


class IsingGrid:
    """An open grid with one coupling for each edge, solved by its transfer matrices."""

    def __init__(self, side: int, couplings: np.ndarray) -> None:
        self.lines = lines = 1 - 2 * (
            np.arange(2**side)[:, None] >> np.arange(side) & 1
        )
        across, down = np.split(couplings, 2)
        within = (lines[:, 1:] * lines[:, :-1]) @ across.reshape(side, -1).T
        self.between = [(lines * each) @ lines.T for each in down.reshape(-1, side)]
        self.forward = [within[:, 0]]
        for between, own in zip(self.between, within.T[1:], strict=True):
            self.forward.append(own + logsumexp(self.forward[-1] + between, axis=1))
        self.log_partition = logsumexp(self.forward[-1])

    def sample(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        """Return exact draws, made from the last line of the grid to the first."""
        states = [rng.choice(len(self.lines), n_rows, p=softmax(self.forward[-1]))]
        for forward, between in zip(
            self.forward[-2::-1], self.between[::-1], strict=True
        ):
            logits = forward + between[states[0]]
            states.insert(0, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1))
        return np.hstack([self.lines[each] for each in states])
