"""
An Ising model
==============

An Ising model is an exponential family over bits, whose features are the bits and
their pairwise products. Its normalizer is a sum over every state. NCE estimates it
without that sum, with an error bar; ten spins are few enough to check the answer.
"""

import matplotlib.pyplot as plt
from sklearn.preprocessing import PolynomialFeatures

from sknce import NCEDensityEstimator
from sknce.datasets import make_ising
from sknce.energy import ExponentialFamily
from sknce.noise import BernoulliNoise

truth = make_ising(20_000, n_spins=10, random_state=0)
features = PolynomialFeatures(2, interaction_only=True, include_bias=False)
model = NCEDensityEstimator(
    ExponentialFamily(features), noise=BernoulliNoise(), random_state=0
)
errors = model.fit(truth.data).standard_errors_

figure, ax = plt.subplots(figsize=(6, 5.5), layout="constrained")
ax.axline((0, 0), slope=1, color="0.7")
for name, part in {"fields": slice(10), "couplings": slice(10, None)}.items():
    coef, margin = model.energy_.coef_[part], 1.96 * errors["coef"][part]
    ax.errorbar(truth.coef[part], coef, margin, fmt=".", label=name)
ax.set(xlabel="true coefficient", ylabel="estimate, with its 95% interval")
ax.set_title(
    f"log Z: learned {model.log_partition_:.2f} ± {errors['log_partition']:.2f}, "
    f"true {truth.log_partition:.2f}"
)
ax.legend()
plt.show()
