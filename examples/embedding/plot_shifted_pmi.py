"""
What negative sampling learns
=============================

With unigram noise and enough dimensions, the dot product of two words' vectors is
their pointwise mutual information (PMI) less ``log k`` (Levy and Goldberg 2014). With
fewer dimensions, the vectors are a low-rank fit to that table.
"""

import matplotlib.pyplot as plt
import numpy as np

from sknce import NegativeSamplingEmbedder

# Each document is one pair of words, so that the pairs are easy to count.
n_words = 12
rng = np.random.default_rng(0)
chances = np.exp(rng.normal(size=n_words**2))
cells = rng.choice(n_words**2, size=100_000, p=chances / chances.sum())
documents = np.column_stack(divmod(cells, n_words)).tolist()

counts = np.bincount(cells, minlength=n_words**2).reshape(n_words, n_words)
joint = (counts + counts.T) / (2 * counts.sum())
pmi = np.log(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)))

# %%
figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, n_components in zip(axes, [16, 3], strict=True):
    for k in [1, 5, 25]:
        model = NegativeSamplingEmbedder(
            n_components, k=k, noise="unigram", subsample=0, max_iter=5, random_state=0
        ).fit(documents)
        rows = [model.vocabulary_[word] for word in range(n_words)]
        scores = model.context_embeddings_[rows] @ model.embeddings_[rows].T
        ax.axline((0, -np.log(k)), slope=1, color="grey", linewidth=1)
        ax.scatter(pmi, scores, s=10, label=f"k = {k}", zorder=2)
    ax.set(xlabel="PMI", title=f"{n_components} dimensions for {n_words} words")
axes[0].set_ylabel("learned dot product")
axes[0].legend(title="lines: PMI - log k")
plt.show()
