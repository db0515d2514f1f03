"""
An Ising model, and the graph of a grid
=======================================

An Ising model is an exponential family over spins, whose features are the spins and
their pairwise products. Its normalizer is a sum over every state. Ten spins are few
enough to do that sum, and to check the estimates against the truth.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from scipy.special import softmax
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from sknce import NCEDensityEstimator
from sknce.datasets import make_ising
from sknce.energy import ExponentialFamily

truth = make_ising(20_000, n_spins=10, random_state=0)
features = PolynomialFeatures(2, interaction_only=True, include_bias=False)
model = NCEDensityEstimator(ExponentialFamily(features), random_state=0)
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

# %%
# Which spins are coupled?
# ------------------------
#
# On a 4 by 4 grid only neighbours are coupled, yet all spins are correlated. The model
# is offered every pair. An l1 penalty sets most of the couplings to exactly zero, and
# the strong ones that are left are the grid.

places = np.indices((4, 4)).reshape(2, -1).T
i, j = np.triu_indices(16, 1)
is_edge = abs(places[i] - places[j]).sum(axis=1) == 1
states = 2 * np.indices((2,) * 16).reshape(16, -1).T - 1
scores = 0.3 * (states[:, i[is_edge]] * states[:, j[is_edge]]).sum(axis=1)
X = np.random.default_rng(0).choice(states, 2000, p=softmax(scores))

pairs = FunctionTransformer(lambda X: X[:, i] * X[:, j])
strengths = {"correlations": np.corrcoef(X.T)[i, j]}
for l1 in (0.0, 0.05):
    model.set_params(energy=ExponentialFamily(pairs, l1=l1)).fit(X)
    title = f"l1={l1}: {model.n_parameters_} couplings"
    strengths[title] = model.energy_.coef_

figure, axes = plt.subplots(1, 3, figsize=(10, 3.7), layout="constrained")
# A little bend keeps a long link from hiding behind the short ones in its line.
spots = places + 0.12 * (places[:, ::-1] - 1.5) ** 2
for ax, (title, values) in zip(axes, strengths.items(), strict=True):
    links = np.stack([spots[i], spots[j]], axis=1)
    widths = 4 * abs(values) / abs(values).max()
    colors = np.where(is_edge, "C0", "C1")
    ax.add_collection(LineCollection(links, linewidths=widths, colors=colors))
    ax.scatter(*spots.T, color="k", zorder=3)
    ax.set(title=title, aspect="equal")
    ax.set_axis_off()
figure.suptitle("Blue links are edges of the grid, and orange ones are not")
plt.show()
