"""Fitting the noise to a table's numbers, and choosing its weight in the model."""

from copy import deepcopy

import numpy as np
from scipy.special import logsumexp

from sknce._table_model.margin import Margin
from sknce._table_model.noise import TableNoise
from sknce._table_model.settings import Settings
from sknce._tables.grids import integer_step
from sknce._training import Streams
from sknce._utils.typing import Floats, Indices, Mask
from sknce._utils.validation import is_auto
from sknce.noise import MixtureNoise
from sknce.noise.rows import fit_noise, noise_traits, resolve_noise

# A member with a smaller weight would cost time, and add nothing but poor samples.
_LEAST_WEIGHT = 0.02


def fit_table_noise(
    margins: list[Margin],
    table: Floats,
    weights: Floats,
    groups: Indices,
    rows: Mask,
    settings: Settings,
    streams: Streams,
) -> TableNoise:
    """Return the noise fitted to the numeric columns of some rows.

    Integers are spread over their steps first, as a density needs.
    """
    numeric = [margin for margin in margins if not margin.column.is_text]
    if not numeric:
        return TableNoise(None, margins)
    rng = deepcopy(streams.jitter)  # Each row gets the same jitter in every fit.
    X = table[:, [not margin.column.is_text for margin in margins]]
    is_complete = ~np.isnan(X).any(axis=1)
    if (is_complete & rows).sum() >= max(20, rows.sum() / 4):
        rows = rows & is_complete
    bounds, noise = np.array([x.column.bounds for x in numeric]), settings.noise
    is_bounded = np.isfinite(bounds).any()
    is_bits = noise_traits(noise).sample_space == "binary"
    has_own_bounds = getattr(resolve_noise(noise), "bounds", None) is not None
    for x, margin, edges in zip(X.T, numeric, bounds, strict=True):
        is_known = ~np.isnan(x)
        x[~is_known] = rng.choice(x[is_known], np.count_nonzero(~is_known))
        if not is_bits and (step := _jitter_step(margin, x)):
            if margin.is_integer and not has_own_bounds:
                edges[:] = margin.edges
            x[:] = margin.column.snap(x)
            x[:] = rng.uniform(*np.clip([x - step / 2, x + step / 2], *edges))
    fitted = fit_noise(
        _automatic_noise(margins, rows.sum()) if is_auto(noise) else noise,
        X[rows],
        weights[rows],
        streams.noise_fit,
        groups=groups[rows],
        names=[margin.column.name for margin in numeric],
        bounds=tuple(bounds.T) if is_bounded else None,
        n_jobs=settings.n_jobs,
        memory=settings.memory,
    )
    return TableNoise(fitted, margins)


def _jitter_step(margin: Margin, x: Floats) -> float:
    if margin.is_integer:
        return margin.column.step
    return 0.0 if margin.has_body else integer_step(np.unique(x), len(x))


def _automatic_noise(margins: list[Margin], n_rows: int) -> MixtureNoise:
    """Return a warped mixture: a small one if it cannot rival the networks anyway.

    The noise treats each column without a body as independent of all others.
    """
    n_bodies = sum(margin.has_body for margin in margins)
    n_levelled = sum(not x.has_body and len(x.specials) > 1 for x in margins)
    if n_levelled > n_bodies:
        return MixtureNoise(1, max_samples=10_000)
    if n_levelled and n_rows > 2000:
        return MixtureNoise(4, warp=True, max_samples=5000)
    return MixtureNoise(warp=True)


def choose_noise_weight(
    networks: Floats, noise: Floats, weights: Floats, is_blind: bool
) -> float:
    """Return the noise's weight, from both parts' log-likelihoods of held-out rows.

    It is the posterior mean under a uniform prior, which few rows cannot push far. A
    noise that `is_blind` to the relations of levels or point masses draws impossible
    rows, so it must earn its weight against a prior that is uniform in the logarithm.
    """
    if not len(weights):
        return 0.0
    candidates = np.linspace(0.0025, 0.9975, 200)[:, None]
    mixed = np.logaddexp(networks + np.log1p(-candidates), noise + np.log(candidates))
    is_possible = np.isfinite(mixed[0])
    log_likelihoods = mixed[:, is_possible] @ weights[is_possible] / weights.mean()
    log_likelihoods -= is_blind * np.log(candidates[:, 0])
    posterior = np.exp(log_likelihoods - logsumexp(log_likelihoods))
    weight = float(posterior @ candidates[:, 0])
    return 0.0 if weight < _LEAST_WEIGHT else min(weight, 1 - _LEAST_WEIGHT)
