"""
Did the fit work?
=================

With a Gaussian noise, the network has the whole shape to learn, and more noise samples
help it. A mixture fitted to the data is so close that ``k`` hardly matters.

The other panels examine the Gaussian noise's fits. The density follows the data, and
the learned log Z is near the independent value. But the loss is still falling, so this
noise needs more epochs too.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV

from sknce import NCEDensityEstimator
from sknce.energy import MLPEnergy
from sknce.noise import MixtureNoise
from sknce.plotting import (
    DensityDisplay,
    LogPartitionDisplay,
    LossCurveDisplay,
    SearchDisplay,
)

X, _ = make_moons(900, noise=0.1, random_state=0)
settings = {
    "energy": MLPEnergy((32, 32)),
    "learning_rate": 0.02,
    "max_iter": 20,
    "early_stopping": False,
    "max_partition_samples": 20_000,
    "random_state": 0,
}
grid = {"k": [1, 4, 16], "noise": ["gaussian", MixtureNoise(8)]}
search = GridSearchCV(NCEDensityEstimator(**settings), grid, cv=2, refit=False).fit(X)
models = {
    f"k={k}": NCEDensityEstimator(noise="gaussian", k=k, **settings).fit(X)
    for k in grid["k"]
}

_, axes = plt.subplots(2, 2, figsize=(10, 7.5), layout="constrained")
SearchDisplay.from_estimator(search, ax=axes[0, 0])
DensityDisplay.from_estimator(models["k=16"], X, n_points=400, ax=axes[0, 1])
LogPartitionDisplay.from_estimators(models, ax=axes[1, 0])
LossCurveDisplay.from_estimator(models["k=16"], ax=axes[1, 1])
axes[0, 0].set_title("The search")
axes[0, 1].set_title("The density: Gaussian noise, k=16")
axes[1, 0].set_title("log Z: Gaussian noise")
axes[1, 1].set_title("The loss: Gaussian noise, k=16")
plt.show()
