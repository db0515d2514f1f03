"""Checking that another library's noise draws from the density that it reports.

A mistake there would shift log Z and every score without any other sign.

Let q be the reported density and r a reference whose density is known. For any function
f, the mean of ``f r / (q + r)`` over the noise's draws equals the mean of
``f q / (q + r)`` over the reference's draws, if the noise really draws from q. This is
the identity behind bridge sampling (Meng and Wong 1996). Its terms are bounded, so the
standard errors are reliable. Where q and r hardly overlap, the check passes. So one
reference follows the noise's draws, and a second one the data and its bounds, where a
density that is never drawn from would do the most harm.
"""

from collections.abc import Callable

import numpy as np
from scipy import stats
from scipy.special import expit

from sknce._tables import sphere
from sknce._tables.box import Box, are_bits
from sknce._utils.typing import Floats, Rng
from sknce.noise._tail import HeavyTail
from sknce.noise.adapters import ScipyNoise
from sknce.noise.base import BaseRowNoise
from sknce.noise.protocols import SpaceName
from sknce.noise.simple import BernoulliNoise, GaussianNoise, SphereNoise, UniformNoise

_N_DRAWS, _N_PILOT_DRAWS = 6000, 2000
# Two means may differ by this many standard errors, plus this share of their size, plus
# this many draws' worth for regions that one side's draws happened to miss.
_N_ERRORS, _TOLERANCE, _N_MISSED = 5.5, 0.01, 10

_IS_IN_SPACE: dict[str, Callable[[Floats], Floats]] = {
    "integer": lambda X: X % 1 == 0,
    "binary": are_bits,
    "sphere": sphere.contains,
}


class _WideGaussian(GaussianNoise):
    """A Gaussian with a heavy tail, which also looks where the noise never draws."""

    def _fit(self, X: Floats, weights: Floats) -> None:
        super()._fit(X, weights)
        self.tail_ = HeavyTail(X, weights, 0.25)

    def _sample(self, n_samples: int, rng: Rng) -> Floats:
        body = super()._sample
        return self.tail_.mix_sample(n_samples, lambda n: body(n, rng), rng)

    def _log_density(self, X: Floats) -> Floats:
        return self.tail_.mix_log_density(X, super()._log_density(X))


def _fit_reference(space: SpaceName, draws: Floats) -> BaseRowNoise:
    if space in ("binary", "sphere"):
        return (BernoulliNoise() if space == "binary" else SphereNoise()).fit(draws)
    draws = np.clip(draws, *np.quantile(draws, [0.005, 0.995], axis=0))
    if space == "real":
        return _WideGaussian().fit(draws)
    centre = np.median(draws, axis=0).round()
    rate = 1 / (np.abs(draws - centre).mean(axis=0) + 0.2)
    return ScipyNoise(stats.dlaplace(rate, loc=centre)).fit(draws)


def check_consistency(
    name: str,
    draw: Callable[[int], Floats],
    log_density: Callable[[Floats], Floats],
    space: SpaceName,
    rows: Floats,
    box: Box,
    rng: Rng,
) -> None:
    """Raise unless a noise's draws follow its `log_density` within `box`.

    `rows` are the training rows.
    """
    pilot = draw(_N_PILOT_DRAWS)
    if space != "real" and not _IS_IN_SPACE[space](pilot).all():
        raise ValueError(
            f"The noise {name} has the sample space {space!r}, and draws values "
            "outside it. Mend its sample method, or its sample_space."
        )
    references = [_fit_reference(space, pilot)]
    if space == "real":
        references.append(UniformNoise((box.low, box.high)).fit(np.clip(rows, *box)))
    elif space == "integer":
        references.append(_fit_reference(space, rows))
    low, middle, high = np.quantile(pilot, [0.1, 0.5, 0.9], axis=0)

    def scored(X: Floats) -> tuple[Floats, Floats]:
        X = X[box.contains(X)]  # The model has no density outside, so q is not used.
        return X, log_density(X)

    def mean_terms(
        X: Floats, log_q: Floats, reference: BaseRowNoise, sign: int
    ) -> tuple[Floats, Floats]:
        """Return the mean of each test function's terms, and that mean's variance."""
        log_ratio = log_q - reference._log_density(X)
        Z = np.tanh((X - middle) / np.where(high > low, (high - low) / 2, 1))
        tests = np.column_stack([np.ones(len(X)), Z, Z**2, Z[:, 1:] * Z[:, :-1]])
        terms = tests * expit(sign * log_ratio)[:, None]
        mean = terms.sum(axis=0) / _N_DRAWS
        return mean, np.maximum(
            (terms**2).sum(axis=0) / _N_DRAWS - mean**2, 0
        ) / _N_DRAWS

    drawn = scored(draw(_N_DRAWS))
    for reference in references:
        by_draws, variance = mean_terms(*drawn, reference, -1)
        others = scored(reference.sample(_N_DRAWS, rng))
        by_density, other_variance = mean_terms(*others, reference, 1)
        allowed = _N_ERRORS * np.sqrt(variance + other_variance) + _N_MISSED / _N_DRAWS
        is_off = np.abs(by_density - by_draws) > allowed + _TOLERANCE * by_draws[0]
        if is_off.any():
            break
    else:
        return
    if is_off[0] and np.abs(by_density - by_draws).argmax() == 0:
        ratio = by_density[0] / max(by_draws[0], 1e-12)
        problem = f"its density has about {ratio:.2g} times the mass that it draws"
    else:
        problem = "it draws in other places than where its density has mass"
    raise ValueError(
        f"The noise {name} does not draw from the density that it reports: {problem}. "
        "Every score would be wrong. The density must integrate to 1 and be that of "
        "the draws, so a periodic one must be zero outside the turn that it draws. A "
        "noise of integers, bits or unit vectors must say so in its attribute "
        "sample_space."
    )
