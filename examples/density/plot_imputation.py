"""
Filling in missing cells
========================

``impute`` fills each gap from the other cells of its row, with the mean of the model's
conditional distribution. The model is fitted on the table with its gaps. Here a tenth
of the cells of scikit-learn's diabetes table are blanked, so the true values are known.

The mean has the least error, but it varies less than real values do. With ``draw=True``
each gap gets a random draw instead, and repeated draws show how uncertain it is.
The total cholesterol is nearly certain where the row holds all its parts, and not
otherwise.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.impute import KNNImputer

from sknce import NCEDensityEstimator

truth = load_diabetes(as_frame=True, scaled=False).data
is_gap = np.random.default_rng(0).random(truth.shape) < 0.1
table = truth.mask(is_gap)

model = NCEDensityEstimator(random_state=0).fit(table)
mean, scale = table.mean(), table.std()
neighbours = KNNImputer().set_output(transform="pandas")
filled = {
    "column mean": table.fillna(mean),
    "KNNImputer": neighbours.fit_transform((table - mean) / scale) * scale + mean,
    "sknce": model.impute(table),
}

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
places = np.arange(truth.shape[1])
for i, (name, guess) in enumerate(filled.items()):
    errors = ((guess - truth) / scale).where(is_gap).pow(2).mean() ** 0.5
    color = ["0.8", "C1", "C0"][i]
    left.bar(places + 0.27 * (i - 1), errors, 0.27, color=color, label=name)
left.set_xticks(places, truth.columns)
left.set(title="Error of the filled cells", ylabel="RMS error, in standard deviations")
left.legend(ncols=3, loc="upper center")
left.margins(y=0.15)

rows = np.flatnonzero(table["s1"].isna())[:20]
many = table.iloc[np.tile(rows, 20)]
draws = model.impute(many, draw=True, random_state=0)["s1"].to_numpy().reshape(20, -1)
right.vlines(truth["s1"][rows], *np.quantile(draws, [0.1, 0.9], axis=0), alpha=0.4)
right.plot(truth["s1"][rows], filled["sknce"]["s1"][rows], "o", markersize=4)
right.axline((200, 200), slope=1, color="0.5", linestyle=":")
right.set(
    title="Total cholesterol (s1): the mean, and 80% of draws",
    xlabel="true value",
    ylabel="filled value",
)
plt.show()
