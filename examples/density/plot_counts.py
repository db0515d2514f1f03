"""
Poisson or Conway-Maxwell-Poisson?
==================================

The Conway-Maxwell-Poisson distribution, ``p(x) ∝ rate**x / x!**dispersion``, lets
counts vary more or less than Poisson counts do. Its normalizer has no closed form. Both
models are fitted on the whole numbers from zero, and the lower AIC says whether the
second parameter is worth having.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import gammaln

from sknce import NCEDensityEstimator
from sknce.energy import CustomEnergy


def conway_maxwell_poisson(theta, X):
    log_rate, dispersion = theta
    return dispersion * gammaln(X[:, 0] + 1) - log_rate * X[:, 0]


def poisson(theta, X):
    return conway_maxwell_poisson([theta[0], 1.0], X)


energies = {
    "Poisson": CustomEnergy(poisson, [0.0]),
    "Conway-Maxwell-Poisson": CustomEnergy(conway_maxwell_poisson, [0.0, 1.0]),
}
rng = np.random.default_rng(0)
samples = {
    "Poisson counts": rng.poisson(4, (1000, 1)),
    "counts that vary less": rng.binomial(8, 0.5, (1000, 1)),
    "counts that vary more": rng.negative_binomial(4, 0.5, (1000, 1)),
}
values = np.arange(16)[:, None]

figure, axes = plt.subplots(1, 3, figsize=(11, 4), sharey=True, layout="constrained")
for ax, (title, X) in zip(axes, samples.items(), strict=True):
    ax.bar(values[:, 0], (values == X.T).mean(axis=1), color="0.85")
    for (name, energy), style in zip(energies.items(), ["o-", ".--"], strict=True):
        model = NCEDensityEstimator(energy, bounds=(0, np.inf), random_state=0).fit(X)
        label = f"{name}: AIC {model.aic(X):.0f}"
        ax.plot(values, np.exp(model.score_samples(values)), style, label=label)
    _, _, lower, upper = model.summary()["theta[1]"]
    ax.set(title=f"{title}\ndispersion {lower:.2f} to {upper:.2f}", xlabel="count")
    ax.set_xticks(values[::5, 0])
    ax.legend(fontsize="small")
axes[0].set(ylabel="probability", ylim=(0, 0.35))
plt.show()
