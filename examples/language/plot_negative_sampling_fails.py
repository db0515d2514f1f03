"""
Negative sampling is no language model
======================================

Negative sampling is binary NCE without the term ``log kq``. Its scores learn how much
likelier a word is here than under the noise, which serves word vectors well. Read as
probabilities, they give common words far too little and rare words far too much.
``mixture=False`` leaves the network alone, without the counts that would cover for it.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

from sknce import NCELanguageModel
from sknce.datasets import load_python_reference

train, test = train_test_split(load_python_reference(), test_size=200, random_state=0)
contexts = [words[:i] for words in map(str.split, test) for i in range(len(words) + 1)]

_, ax = plt.subplots(layout="constrained")
for objective in ("binary", "negative_sampling"):
    model = NCELanguageModel(
        32, hidden_layer_sizes=(), k=25, objective=objective, random_state=0
    )
    model.set_params(mixture=False, min_count=5, early_stopping=False).fit(train)
    frequency = model.token_counts_ / model.token_counts_.sum()
    predicted = model.predict_proba(contexts).mean(axis=0)
    label = f"{objective}: perplexity {model.perplexity(test):.0f}"
    ax.loglog(frequency, predicted, ".", alpha=0.5, label=label)

ax.axline((1e-3, 1e-3), (1e-2, 1e-2), color="black", linewidth=1, label="calibrated")
ax.set(xlabel="frequency of a word", ylabel="its mean predicted probability")
ax.legend()
plt.show()
