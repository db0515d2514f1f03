"""
How well does the model normalize itself?
=========================================

``log_partition_error`` is the exact log Z of a context minus the learned one, and so
the error of a self-normalized score. Binary NCE pulls it toward zero in every context.
The ranking objective fits about as well but leaves Z free, so its scores need the sum
over the vocabulary.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split

from sknce import NCELanguageModel
from sknce.datasets import load_python_reference

train, test = train_test_split(load_python_reference(), test_size=300, random_state=0)
contexts = [words[:i] for words in map(str.split, test) for i in range(len(words) + 1)]

_, ax = plt.subplots(layout="constrained")
for objective in ("binary", "ranking"):
    model = NCELanguageModel(
        32, hidden_layer_sizes=(96,), k=64, objective=objective, random_state=0
    )
    error = model.set_params(mixture=False).fit(train).log_partition_error(contexts)
    label = (
        f"{objective}: standard deviation {error.std():.2f}, "
        f"perplexity {model.perplexity(test):.0f}"
    )
    ax.hist(
        error, bins=np.linspace(error.min(), error.max(), 60), alpha=0.6, label=label
    )

ax.set(xlabel="exact log Z minus learned log Z, in nats", ylabel="held-out contexts")
ax.margins(y=0.2)
ax.legend()
plt.show()
