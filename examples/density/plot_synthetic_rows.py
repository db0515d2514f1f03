"""
Synthetic rows
==============

The default density takes a table as it is: text, counts, an amount that is often
exactly zero, and missing cells. Its samples have real levels, whole numbers and exact
zeros, and they keep the relations between columns. ``given`` draws only rows with
chosen values.

Samples carry no guarantee of privacy. A model can reproduce a training row closely.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sknce import NCEDensityEstimator
from sknce.plotting import SamplesDisplay

rng, n = np.random.default_rng(0), 3000
job = rng.choice(["office", "trade", "student", "retired"], n, p=[0.4, 0.3, 0.1, 0.2])
is_working = np.isin(job, ["office", "trade"])
age = np.select(
    [job == "student", job == "retired"],
    [18 + rng.poisson(4, n), 60 + rng.gamma(3, 4, n)],
    20 + 45 * rng.beta(2, 2, n),
).astype(int)
income = np.where(is_working, 60 - (age - 50) ** 2 / 30, 15) * rng.lognormal(0, 0.25, n)
owns_home = rng.random(n) < income / 120 + (age - 25) / 100
table = pd.DataFrame(
    {
        "job": job,
        "age": age,
        "income": np.where(rng.random(n) < 0.1, np.nan, income),
        "children": rng.poisson(1.5 * np.exp(-(((age - 42) / 14) ** 2))),
        "owns_home": owns_home,
        "mortgage": owns_home * is_working * income * rng.gamma(6, 0.5, n),
        "region": rng.choice(["north", "south", "coast"], n, p=[0.2, 0.3, 0.5]),
        "commute": is_working * rng.gamma(3, 9, n).round(),
    }
)
train, test = table[:2000], table[2000:]
model = NCEDensityEstimator(random_state=0).fit(train)
print(model.sample(5, random_state=0).round(1).to_string())

SamplesDisplay.from_estimator(model, test)
plt.show()

# %%
# Columns that match one by one could still be unrelated, so look at a pair too.

tables = {
    "held-out rows": test,
    "samples": model.sample(1000, random_state=0),
    'samples given job="student"': model.sample(200, 0, given={"job": "student"}),
}
_, axes = plt.subplots(
    1, 3, figsize=(11, 3.6), sharex=True, sharey=True, layout="constrained"
)
for ax, (title, rows) in zip(axes, tables.items(), strict=True):
    for name in ["office", "trade", "student", "retired"]:
        ax.scatter("age", "income", s=6, data=rows[rows["job"] == name], label=name)
    ax.set(title=title, xlabel="age")
axes[0].set_ylabel("income")
axes[2].legend(markerscale=2)
plt.show()
