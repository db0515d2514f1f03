"""
A density and its samples
=========================

The network of ``MLPEnergy`` learns what the noise misses. Here the noise is one
Gaussian, which is deliberately poor, and the fitted density still finds both moons. So
does the default model, which predicts one column from the other. Its samples are exact.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from sknce import NCEDensityEstimator
from sknce.energy import MLPEnergy

X, _ = make_moons(3000, noise=0.1, random_state=0)
train, test = X[:1500], X[1500:]
model = NCEDensityEstimator(
    MLPEnergy((64, 64)), noise="gaussian", learning_rate=0.02, random_state=0
)
model.fit(train)
default = NCEDensityEstimator(random_state=0).fit(train)

u, v = np.meshgrid(np.linspace(-1.6, 2.6, 110), np.linspace(-1.1, 1.6, 70))
points = np.column_stack([u.ravel(), v.ravel()])
densities = {
    "Gaussian noise": model.noise_,
    "That noise, tilted by the network": model,
    "The defaults": default,
}
figure, axes = plt.subplots(
    2, 2, figsize=(9, 6.2), sharex=True, sharey=True, layout="constrained"
)
for ax, (name, fit) in zip(axes.flat, densities.items(), strict=False):
    density = np.exp(fit.score_samples(points)).reshape(u.shape)
    ax.contourf(u, v, density, np.linspace(0, 0.8, 17), cmap="Blues", extend="max")
    ax.set_title(f"{name}\nheld-out log-likelihood {fit.score(test):.2f}")
ax = axes[1, 1]
ax.scatter(*test[:600].T, s=5, color="0.6", label="held-out data")
ax.scatter(*default.sample(600, random_state=0).T, s=5, label="samples")
ax.set(title="Samples from the defaults", xlim=(-1.6, 2.6), ylim=(-1.1, 1.6))
ax.legend()
plt.show()
