"""
The ICA experiment
==================

The experiment of Gutmann and Hyvärinen (2010): four Laplace sources are mixed, and NCE
recovers the unmixing matrix together with log Z. Both squared errors fall as 1 / n,
as those of maximum likelihood would if it could treat log Z as a parameter.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import linear_sum_assignment

from sknce import NCEDensityEstimator
from sknce.datasets import make_ica


def squared_errors(n_samples, seed):
    truth = make_ica(n_samples, random_state=seed)
    model = NCEDensityEstimator("ica", noise="gaussian", k=1, random_state=100 + seed)
    found = model.fit(truth.data).energy_.components_
    # The sources are found in any order and with either sign.
    match = found @ truth.components.T
    rows, columns = linear_sum_assignment(-abs(match))
    found = found * np.sign(match[rows, columns])[:, None]
    return (
        ((found - truth.components[columns]) ** 2).sum(),
        (model.log_partition_ - truth.log_partition) ** 2,
    )


sizes = np.array([1000, 2000, 4000, 8000, 16_000])
errors = np.mean([[squared_errors(n, seed) for n in sizes] for seed in range(12)], 0)

figure, ax = plt.subplots(layout="constrained")
ax.loglog(sizes, errors[:, 0], "o-", label="unmixing matrix")
ax.loglog(sizes, errors[:, 1], "s-", label="log Z")
ax.loglog(sizes, 10**-2.6 * 16_000 / sizes, "k:", label="1 / n, through the paper's")
ax.set_xticks(sizes, [f"{n:,}" for n in sizes])
ax.set_xticks([], minor=True)
ax.set(
    xlabel="rows", ylabel="squared error, mean of 12 fits", title="ICA by NCE, k = 1"
)
ax.legend()
plt.show()
