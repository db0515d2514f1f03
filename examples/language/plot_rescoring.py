"""
Rescoring candidate sentences
=============================

A recognizer or translator proposes candidates, and a language model picks the most
fluent. With ``self_normalized=True`` a token costs one dot product in the output layer
instead of one for each word of the vocabulary, and the choice is nearly always the
same.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split

from sknce import NCELanguageModel
from sknce.datasets import load_python_reference

train, test = train_test_split(load_python_reference(), test_size=400, random_state=0)
model = NCELanguageModel(32, hidden_layer_sizes=(96,), k=64, random_state=0).fit(train)

# %%
# Each held-out sentence competes with four copies that have two neighbours swapped.
rng = np.random.default_rng(0)
candidates = []
for words in map(str.split, test):
    if len(words) >= 8:
        candidates.append(words)
        for i in rng.choice(len(words) - 1, size=4, replace=False):
            candidates.append([*words[:i], words[i + 1], words[i], *words[i + 2 :]])

exact = model.score_samples(candidates).reshape(-1, 5)
fast = model.score_samples(candidates, self_normalized=True).reshape(-1, 5)
for name, scores in (("exact", exact), ("self-normalized", fast)):
    print(f"{name}: picks the real sentence {np.mean(scores.argmax(1) == 0):.0%}")

# %%
_, ax = plt.subplots(layout="constrained")
ax.plot(*((s[:, :1] - s[:, 1:]).ravel() for s in (exact, fast)), ".", alpha=0.4)
ax.axline((0, 0), slope=1, color="black", linewidth=1)
ax.set(
    title=f"The same choice for {np.mean(exact.argmax(1) == fast.argmax(1)):.0%} "
    "of sentences",
    xlabel="lead of the real sentence, exact (nats)",
    ylabel="lead of the real sentence, self-normalized (nats)",
)
plt.show()
