"""
Error against k, for a good and a poor noise
============================================

More noise samples bring NCE toward maximum likelihood. With a noise like the data, a
few are enough. A poor noise gets there too, but needs about four times as many.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from sknce import NCEDensityEstimator

# With the poor noise and a small k, the learned log Z is rightly reported as off.
warnings.filterwarnings("ignore", "The learned log Z")

noises = {
    "good: fitted Gaussian": "gaussian",
    "poor: four times as wide": stats.norm(0, 4),
}
ks = [1, 2, 4, 8, 16, 32, 64]
tables = np.random.default_rng(0).normal(size=(20, 400, 2))


def squared_error(precision):
    return ((precision - np.eye(2)) ** 2).sum()


def mean_error(noise, k):
    errors = []
    for seed, X in enumerate(tables):
        model = NCEDensityEstimator("gaussian", noise=noise, k=k, random_state=seed)
        errors.append(squared_error(model.fit(X).energy_.precision_))
    return np.mean(errors)


figure, ax = plt.subplots(layout="constrained")
for name, noise in noises.items():
    ax.semilogx(ks, [mean_error(noise, k) for k in ks], "o-", label=name)
best = np.mean([squared_error(np.linalg.inv(np.cov(X.T, bias=True))) for X in tables])
ax.axhline(best, color="k", linestyle=":", label="maximum likelihood")
ax.set_xticks(ks, ks)
ax.set_xticks([], minor=True)
ax.set(xlabel="k", ylabel="squared error of the precision, mean of 20 fits", ylim=0)
ax.legend(title="noise")
plt.show()
