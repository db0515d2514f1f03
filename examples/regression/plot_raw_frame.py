"""
A pipeline from a raw frame with gaps
=====================================

A made-up table of flats has text, a date, and a gap in every seventh cell.
:class:`~sknce.NCEImputer` fills the gaps and returns the same kind of frame, so the
steps after it can be any of scikit-learn's. :class:`~sknce.NCERegressor` takes the raw
frame as it is, and gives intervals that widen where a row tells less.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sknce import NCEImputer, NCERegressor
from sknce.plotting import CoverageDisplay, IntervalDisplay

rng, n = np.random.default_rng(0), 1600
district, rooms = rng.integers(3, size=n), rng.integers(1, 6, n)
days, area = (
    rng.integers(1500, size=n),
    (22 * rooms * rng.lognormal(0, 0.15, n)).round(1),
)
flats = pd.DataFrame(
    {
        "district": np.array(["centre", "harbour", "suburb"])[district],
        "km_to_centre": (3**district * rng.lognormal(0, 0.3, n)).round(1),
        "rooms": pd.array(rooms, dtype="Int64"),
        "area": area,
        "listed": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
    }
)
rent = area * (18 - 4 * district) * (1 + days / 10_000) * rng.lognormal(0, 0.08, n)
flats = flats.mask(rng.random(flats.shape) < 1 / 7)
X, X_test, y, y_test = train_test_split(flats, rent, random_state=0)

numbers = ["km_to_centre", "rooms", "area"]
encoder = make_column_transformer(
    (OneHotEncoder(), ["district"]), (SimpleImputer(), numbers)
)
models = {
    "means,\nthen ridge": make_pipeline(encoder, RidgeCV()),
    "NCEImputer,\nthen ridge": make_pipeline(
        NCEImputer(random_state=0), encoder, RidgeCV()
    ),
    "NCERegressor": NCERegressor(random_state=0),
}
errors = [
    np.sqrt(np.mean((model.fit(X, y).predict(X_test) - y_test) ** 2))
    for model in models.values()
]

_, axes = plt.subplots(
    1, 3, figsize=(12, 4), width_ratios=[4, 4, 3], layout="constrained"
)
axes[0].bar(list(models), errors, color=["0.7", "C1", "C0"])
axes[0].set(title="Error on new flats", ylabel="RMS error of the rent")
IntervalDisplay.from_estimator(models["NCERegressor"], X_test, y_test, ax=axes[1])
axes[1].set(title="NCERegressor's intervals", ylabel="rent")
CoverageDisplay.from_estimator(models["NCERegressor"], X_test, y_test, ax=axes[2])
axes[2].set(title="Their calibration")
plt.show()
