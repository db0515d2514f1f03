"""
A target with two modes
=======================

Past a fork, each traveller takes the upper or the lower road. The conditional mean runs
between the roads, where nobody is, so any regressor that gives only a mean misleads.
``sample_y`` and ``log_density`` show both roads, and how many take each.
"""

import matplotlib.pyplot as plt
import numpy as np

from sknce import NCERegressor

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 1500)
road = np.where(rng.random(len(x)) < 0.65, 1, -1)
y = np.sin(x) / 2 + road * np.maximum(x - 3, 0) / 2 + rng.normal(0, 0.2, len(x))
model = NCERegressor(random_state=0).fit(x[:, None], y)

_, (left, middle, right) = plt.subplots(
    1, 3, figsize=(11, 3.8), sharey=True, layout="constrained"
)
grid = np.linspace(0, 10, 1500)[:, None]
left.scatter(x, y, s=4, color="0.4", label="data")
left.plot(grid, model.predict(grid), color="C3", label="predicted mean")
left.set(title="The mean lies where no row does", xlabel="x", ylabel="y")
left.legend()

middle.scatter(grid, model.sample_y(grid, random_state=0), s=4)
middle.set(title="Draws from the model", xlabel="x")

values = np.linspace(y.min(), y.max(), 400)
for place, color in [(2, "C2"), (8, "C1")]:
    density = np.exp(model.log_density(np.full((len(values), 1), place), values))
    right.plot(density, values, color=color, label=f"x = {place}")
    middle.axvline(place, color=color, linestyle=":")
right.set(title="The density of y", xlabel="p(y | x)")
right.legend()
plt.show()
