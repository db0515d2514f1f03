"""Fitting the noise to a table's numbers, and choosing its weight in the model."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from sknce._table_model.margin import Margin
from sknce._table_model.noise import has_conditionals, numeric_columns
from sknce._table_model.parts import Parts
from sknce._table_model.settings import Settings
from sknce._tables.grids import integer_step
from sknce._training import Streams
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.validation import is_auto
from sknce.noise import MixtureNoise, RowNoise
from sknce.noise.rows import fit_noise, noise_traits, resolve_noise

# A member with a smaller weight would cost time, and add nothing but poor samples.
_LEAST_WEIGHT = 0.02
# In nats, over all held-out rows.
_CLEAR_GAIN = 3.0


class NoiseFitter(NamedTuple):
    """Fits noises to the numeric columns of a table. Each fit has the same seed."""

    parts: Parts
    table: Floats
    weights: Floats
    groups: Indices
    settings: Settings
    streams: Streams

    def fit(self, noise: object, rows: Mask | None = None) -> RowNoise | None:
        """Return the parameter `noise` fitted to some rows, or None without numbers.

        Steps are spread over their width first, as a density needs.
        """
        if not (columns := numeric_columns(self.parts)):
            return None
        rng, X = deepcopy(self.streams.jitter), self.table[:, columns]
        rows = np.ones(len(X), dtype=bool) if rows is None else rows
        is_complete = ~np.isnan(X).any(axis=1)
        if (is_complete & rows).sum() >= max(20, rows.sum() / 4):
            rows = rows & is_complete
        margins = [self.parts.margins[j] for j in columns]
        bounds = np.array([margin.column.bounds for margin in margins])
        is_bounded, resolved = np.isfinite(bounds).any(), resolve_noise(noise)
        is_real = noise_traits(noise).sample_space == "real"
        has_own_bounds = getattr(resolved, "bounds", None) is not None
        for j, x, margin, edges in zip(columns, X.T, margins, bounds, strict=True):
            is_known = ~np.isnan(x)
            x[~is_known] = rng.choice(x[is_known], np.count_nonzero(~is_known))
            if j in self.parts.space.derivations:  # Its rule must not take up the fit.
                rng.shuffle(x)
            if is_real and (step := _jitter_step(margin, x)):
                if margin.column.has_steps and not has_own_bounds:
                    edges[:] = margin.edges
                x[:] = margin.column.snap(x)
                # A heap has a term of its own, so it must not also become a spike.
                is_heap = np.isin(x, margin.specials[~margin.is_apart])
                half = step / 2 + is_heap * np.ptp(np.quantile(x, [0.45, 0.55])) / 2
                x[:] = rng.uniform(*np.clip([x - half, x + half], *edges))
        return fit_noise(
            _automatic_noise(self.parts, rows.sum()) if is_auto(noise) else noise,
            X[rows],
            self.weights[rows],
            deepcopy(self.streams.noise_fit),
            groups=self.groups[rows],
            names=[margin.column.name for margin in margins],
            bounds=tuple(bounds.T) if is_bounded else None,
            memory=self.settings.memory,
            is_scored=has_conditionals(resolved),
        )


def _jitter_step(margin: Margin, x: Floats) -> float:
    if margin.column.has_steps:
        return margin.column.step
    return 0.0 if margin.has_body else integer_step(np.unique(x), len(x))


def _automatic_noise(parts: Parts, n_rows: int) -> MixtureNoise:
    """Return a warped mixture: a small one if it cannot rival the networks anyway.

    The noise treats each part without a body as independent of all others.
    """
    spellings = parts.spellings
    margins = [parts.margins[part] for x in spellings for part in x.digits]
    n_bodies = sum(margin.has_body for margin in margins)
    n_levelled = sum(not x.has_body and len(x.specials) > 1 for x in margins)
    if n_levelled > n_bodies:
        return MixtureNoise(1, max_samples=10_000)
    if n_levelled and n_rows > 2000:
        return MixtureNoise(4, warp=True, max_samples=5000)
    if 2 * n_levelled > n_bodies and n_rows < 400:  # Only tight clusters could win.
        return MixtureNoise(max_components=8)
    return MixtureNoise(warp=True)


def choose_noise_weight(
    networks: Floats, noise: Floats, weights: Floats, is_blind: bool
) -> float:
    """Return the noise's weight, from both parts' log-likelihoods of held-out rows.

    It is the posterior mean under a uniform prior, which few rows cannot push far. A
    noise that `is_blind` to the relations of levels or point masses draws impossible
    rows, so it gets a weight only for a clear gain.
    """
    if not len(weights):
        return 0.0
    candidates = np.linspace(0.0025, 0.9975, 200)[:, None]
    mixed = np.logaddexp(networks + np.log1p(-candidates), noise + np.log(candidates))
    is_possible = np.isfinite(mixed[0])
    log_likelihoods = mixed[:, is_possible] @ weights[is_possible] / weights.mean()
    if is_blind and log_likelihoods.max() < log_likelihoods[0] + _CLEAR_GAIN:
        return 0.0
    posterior = np.exp(log_likelihoods - logsumexp(log_likelihoods))
    weight = float(posterior @ candidates[:, 0])
    return 0.0 if weight < _LEAST_WEIGHT else min(weight, 1 - _LEAST_WEIGHT)
