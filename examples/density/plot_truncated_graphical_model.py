"""
A truncated graphical model
===========================

Only rows that are positive in every column are observed. The inverse of their
covariance is then a biased estimate of the precision, and the right likelihood has an
intractable normalizer. NCE needs only ``bounds``, and ``l1`` picks out the graph.
"""

import matplotlib.pyplot as plt
import numpy as np

from sknce import NCEDensityEstimator
from sknce.energy import GaussianEnergy

precision = np.eye(6) - 0.45 * (np.eye(6, k=1) + np.eye(6, k=-1))
rng = np.random.default_rng(0)
X = rng.multivariate_normal(np.full(6, 0.5), np.linalg.inv(precision), 40_000)
X = X[(X > 0).all(axis=1)]

matrices = {
    "True precision": precision,
    "Inverse covariance": np.linalg.inv(np.cov(X.T)),
}
for name, l1 in {"NCE": 0.0, "NCE with l1=0.015": 0.015}.items():
    model = NCEDensityEstimator(
        GaussianEnergy(l1), noise="gaussian", bounds=(0, np.inf), random_state=0
    )
    matrices[name] = model.fit(X).energy_.precision_

figure, axes = plt.subplots(2, 2, figsize=(8, 8), layout="constrained")
for ax, (name, matrix) in zip(axes.flat, matrices.items(), strict=True):
    ax.imshow(matrix, cmap="RdBu_r", vmin=-2.5, vmax=2.5)
    for (i, j), value in np.ndenumerate(matrix):
        ax.text(j, i, f"{value:.2f}" if value else "0", ha="center", va="center")
    error = np.linalg.norm(matrix - precision)
    ax.set(title=f"{name}, error {error:.2f}" if error else name, xticks=[], yticks=[])
plt.show()
