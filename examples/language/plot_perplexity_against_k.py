"""
Perplexity against k
====================

As the number of noise words grows, NCE approaches maximum likelihood, whatever the
noise. How soon depends on the noise: uniform noise spends most of its draws on words
that the model already knows to be rare.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

from sknce import NCELanguageModel
from sknce.datasets import load_python_reference

train, test = train_test_split(load_python_reference(), train_size=1200, random_state=0)
model = NCELanguageModel(
    24, hidden_layer_sizes=(), objective="ranking", min_count=2, random_state=0
).set_params(max_iter=4, batch_size=256, learning_rate=0.01, early_stopping=False)
model.set_params(mixture=False)  # The counts would hide most of the differences.
ks = [1, 4, 16, 128]

_, ax = plt.subplots(layout="constrained")
for noise in ("uniform", "flattened", "unigram"):
    perplexities = [
        model.set_params(noise=noise, k=k).fit(train).perplexity(test) for k in ks
    ]
    ax.plot(ks, perplexities, marker="o", label=f"{noise} noise")

exact = model.set_params(objective="softmax").fit(train).perplexity(test)
ax.axhline(exact, color="black", linestyle="--", label="softmax")
ax.set(xscale="log", xlabel="k, noise words for each token")
ax.set(ylabel="exact held-out perplexity")
ax.set_xticks(ks, ks)
ax.legend()
plt.show()
