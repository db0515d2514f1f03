"""
Filtering a corpus by perplexity
================================

Text from the web holds lists of keywords, scrambled sentences and other debris. A
language model of clean text finds such lines improbable. ``per_token=True`` gives each
line's mean log-probability, so that long and short lines compare.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split

from sknce import NCELanguageModel
from sknce.datasets import load_python_reference

sentences = [line.split() for line in load_python_reference()]
train, test = train_test_split(sentences, test_size=600, random_state=0)
trusted, clean = test[:200], test[200:]
model = NCELanguageModel(
    32, hidden_layer_sizes=(96,), k=64, min_count=2, max_iter=4, random_state=0
)
model.fit(train)

# %%
# The corpus to filter has new sentences, others with their words shuffled, and lists of
# random words.
rng = np.random.default_rng(0)
words = sorted({word for line in train for word in line})
corpus = {
    "sentences": clean,
    "shuffled": [rng.permutation(line) for line in clean[:200]],
    "keywords": [rng.choice(words, size=12) for _ in range(200)],
}


def perplexities(lines):
    return np.exp(-model.score_samples(lines, per_token=True))


# %%
# Set the threshold on clean lines that the model has not seen, to keep 95% of them.
threshold = np.quantile(perplexities(trusted), 0.95)

_, ax = plt.subplots(layout="constrained")
for kind, lines in corpus.items():
    values = perplexities(lines)
    label = f"{kind}: {np.mean(values < threshold):.0%} kept"
    ax.hist(values, np.geomspace(3, 1e5, 60), alpha=0.6, label=label)
ax.axvline(threshold, color="black", linestyle="--", label="threshold")
ax.set(xscale="log", xlabel="perplexity of a line", ylabel="lines")
ax.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
plt.show()
