"""
Anomaly detection
=================

Fitted on ordinary rows, the estimator calls a row an outlier when its density is lower
than that of all but a ``contamination`` share of them. A density follows curved data
closely, so it also flags points that are unremarkable in each column alone.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from sknce import NCEDensityEstimator

rng = np.random.default_rng(0)
angle = rng.uniform(1.5, 11, 2000)
spiral = angle[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
spiral += rng.normal(0, 0.35, spiral.shape)
train, ordinary, strays = spiral[:1500], spiral[1500:], rng.uniform(-11, 11, (100, 2))
is_ordinary = np.arange(600) < 500

u, v = np.meshgrid(*2 * [np.linspace(-12.5, 12.5, 120)])
figure, axes = plt.subplots(1, 2, figsize=(10, 5.3), layout="constrained")
for ax, kind in zip(axes, [NCEDensityEstimator, IsolationForest], strict=True):
    model = kind(contamination=0.02, random_state=0).fit(train)
    labels = model.predict(np.column_stack([u.ravel(), v.ravel()]))
    ax.contourf(u, v, labels.reshape(u.shape), [0, 2], colors="C0", alpha=0.2)
    ax.scatter(*ordinary.T, s=4, label="ordinary")
    ax.scatter(*strays.T, s=18, marker="x", color="C3", label="anomalous")
    scores = model.decision_function(np.vstack([ordinary, strays]))
    ax.set_title(f"{kind.__name__}: ROC AUC {roc_auc_score(is_ordinary, scores):.2f}")
    ax.set(xticks=[], yticks=[], aspect="equal")
axes[0].legend(title="shaded: accepted", loc="upper right")
plt.show()
