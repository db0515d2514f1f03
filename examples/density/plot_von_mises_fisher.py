"""
Directions on a sphere
======================

The von Mises-Fisher density is ``exp(coef . x) / Z`` on unit vectors, and its Z is a
Bessel function. With :class:`~sknce.noise.SphereNoise`, NCE finds it from the energy
alone. Any other energy on the sphere would be fitted the same way.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats
from sklearn.preprocessing import FunctionTransformer

from sknce import NCEDensityEstimator
from sknce.energy import ExponentialFamily
from sknce.noise import SphereNoise

model = NCEDensityEstimator(
    ExponentialFamily(FunctionTransformer()), noise=SphereNoise(), random_state=0
)
concentrations = np.array([0.5, 1, 2, 4, 6, 8])
learned, errors = [], []
for seed, kappa in enumerate(concentrations):
    X = stats.vonmises_fisher([0.6, 0.6, 0.28**0.5], kappa).rvs(1000, seed)
    learned.append(model.fit(X).log_partition_)
    errors.append(model.standard_errors_["log_partition"])

figure = plt.figure(figsize=(10, 4), layout="constrained")
ax = figure.add_subplot(121, projection="mollweide")
for name, (x, y, z) in {"data": X[:400].T, "samples": model.sample(400, 0).T}.items():
    ax.scatter(np.arctan2(y, x), np.arcsin(z), s=4, label=name)
ax.set(title="Concentration 8", xticklabels=[], yticklabels=[])
ax.grid(alpha=0.3)
ax.legend(loc="lower left")

ax = figure.add_subplot(122)
kappa = np.linspace(0.3, 8.3)
ax.plot(kappa, np.log(4 * np.pi * np.sinh(kappa) / kappa), "0.6", label="closed form")
ax.errorbar(concentrations, learned, 1.96 * np.array(errors), fmt="o", label="learned")
ax.set(xlabel="concentration", ylabel="log Z", title="log Z, with 95% intervals")
ax.legend()
plt.show()
