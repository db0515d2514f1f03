"""
Features learned without labels
===============================

A digit is the same digit when it moves by a pixel. Told only that, through ``augment``,
the encoder learns vectors on which a linear classifier needs fewer labels than it does
on the pixels.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score

from sknce import InfoNCEEncoder


def shift(X, rng):
    """Move each 8 x 8 image by up to a pixel each way."""
    padded = np.pad(X.reshape(-1, 8, 8), ((0, 0), (1, 1), (1, 1)))
    crops = np.lib.stride_tricks.sliding_window_view(padded, (8, 8), axis=(1, 2))
    down, right = rng.integers(3, size=(2, len(X)))
    return crops[np.arange(len(X)), down, right].reshape(X.shape)


X, y = load_digits(return_X_y=True)
features = {
    "InfoNCEEncoder": InfoNCEEncoder(augment=shift, random_state=0).fit_transform(X),
    "pixels": X / 16,
    "PCA": PCA(32).fit_transform(X / 16),
}

# %%
# Each point is the mean over 10 draws of the labelled rows, tested on all others.
sizes = [20, 50, 100, 200]
linear = LogisticRegression(C=10, max_iter=1000)
fig, ax = plt.subplots(layout="constrained")
for (name, values), style in zip(features.items(), ["o-", "s--", "^:"], strict=True):
    draws = [StratifiedShuffleSplit(10, train_size=n, random_state=0) for n in sizes]
    accuracy = [cross_val_score(linear, values, y, cv=cv).mean() for cv in draws]
    ax.plot(sizes, accuracy, style, label=name)
ax.set(xlabel="labelled images", ylabel="accuracy of a linear classifier", xticks=sizes)
ax.legend()
plt.show()
