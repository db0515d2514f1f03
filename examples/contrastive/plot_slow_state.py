"""
A slow state in a noisy sequence
================================

PCA keeps what is loud. With ``pairs="future"`` the encoder keeps what predicts the next
rows, which here is a slow hidden state under noise three times its size. Neither sees
the state; a linear read-out shows how much of it each has kept.
"""

import matplotlib.pyplot as plt
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from sknce import InfoNCEEncoder
from sknce.datasets import make_slow_sequence

X, states = make_slow_sequence(6000, random_state=0)
past, later = slice(5000), slice(5000, None)
encoder = InfoNCEEncoder(
    8, pairs="future", hidden_layer_sizes=(64,), max_iter=30, random_state=0
)

fig, axes = plt.subplots(2, sharex=True, sharey=True, layout="constrained")
for ax, model in zip(axes, [encoder, PCA(8)], strict=True):
    features = model.fit(X[past]).transform(X)
    read_out = LinearRegression().fit(features[past], states[past, 0])
    guess = read_out.predict(features[later])
    ax.plot(states[later, 0][:400], color="black", label="hidden state")
    ax.plot(guess[:400], label="read-out")
    fit = r2_score(states[later, 0], guess)
    ax.set_title(f"{type(model).__name__}, 8 components: $R^2$ = {fit:.2f}")
axes[1].set_xlabel("steps after the training rows")
axes[1].legend(ncols=2)
plt.show()
