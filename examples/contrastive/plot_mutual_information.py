"""
Mutual information and its ceiling
==================================

The estimate follows the true information while that is small. It can never pass the log
of the number of candidates, so it bends away as the truth comes near that ceiling, and
:func:`~sknce.mutual_information` then warns. More candidates raise the ceiling.
"""

import warnings

import matplotlib.pyplot as plt

from sknce import mutual_information
from sknce.datasets import make_correlated_gaussians

truths = [0, 1, 2, 3, 4, 6, 8]
samples = [
    make_correlated_gaussians(4000, 4, information=truth, random_state=0)
    for truth in truths
]
quick = {"n_components": 8, "hidden_layer_sizes": (), "max_iter": 15, "random_state": 0}

fig, ax = plt.subplots(layout="constrained")
ax.plot([0, 6], [0, 6], color="black", linewidth=1, label="truth")
for n, color in [(128, "C0"), (16, "C1")]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The estimate.* is near its ceiling")
        results = [mutual_information(*s, n_candidates=n, **quick) for s in samples]
    estimates = [result.estimate for result in results]
    errors = [2 * result.standard_error for result in results]
    ax.errorbar(
        truths, estimates, errors, color=color, fmt=".-", label=f"{n} candidates"
    )
    ax.axhline(
        results[0].ceiling, color=color, linestyle=":", label=f"ceiling, log {n}"
    )
ax.set(xlabel="true information (nats)", ylabel="estimate ± 2 standard errors")
ax.legend(loc="lower right")
plt.show()
