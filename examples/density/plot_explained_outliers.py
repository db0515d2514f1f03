"""
Which cell is odd?
==================

A density flags rows whose cells do not go together, even if each value is common in its
own column. ``cell_pvalues`` then tells which cells are to blame.

The model is fitted on clean rows of scikit-learn's diabetes table. Two new rows are
damaged. In the first, the blood pressure (``bp``) has lost a digit. In the second, the
total cholesterol (``s1``) is an ordinary value, but another patient's. It no longer
matches its parts, such as ``s2``, so they can look odd too.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

from sknce import NCEDensityEstimator
from sknce.plotting import OddCellsDisplay

table = load_diabetes(as_frame=True, scaled=False).data
train, new = table[:400], table[400:403].reset_index(drop=True)
new.loc[1, "bp"] //= 10
new.loc[2, "s1"] = table.loc[0, "s1"]

model = NCEDensityEstimator(novelty=True, contamination=0.02, random_state=0).fit(train)
verdicts = ["an outlier" if label < 0 else "ordinary" for label in model.predict(new)]

_, axes = plt.subplots(3, 1, figsize=(8, 8), layout="constrained")
titles = ["An untouched row", "A digit is lost", "Another patient's cholesterol"]
for row, (ax, title) in enumerate(zip(axes, titles, strict=True)):
    OddCellsDisplay.from_estimator(
        model, new, row=row, n_cells=6, threshold=0.05, ax=ax
    )
    ax.set_title(f"{title}: predicted to be {verdicts[row]}")
plt.show()
