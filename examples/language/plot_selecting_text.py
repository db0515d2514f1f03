"""
Selecting text that resembles a sample
======================================

Given a small sample of the text that you want, which lines of a large pool resemble it?
Moore and Lewis (2010) fit one language model to the sample and another to the pool, and
rank the lines by the difference of their mean scores. That removes the advantage of
lines that any model finds easy.

The two scores must be of the same events. So both models get one ``vocabulary``, and
``unknown="token"`` scores every other word as the one event ``"<unk>"``. By default
each model divides that probability among the unknown words that *it* has seen. The
model of the sample has seen few, so unknown words would count in a line's favour.
"""

from collections import Counter

import matplotlib.pyplot as plt
import numpy as np

from sknce import NCELanguageModel
from sknce.datasets import load_python_reference

rng = np.random.default_rng(0)
sentences = [line.split() for line in rng.permutation(load_python_reference())]
topic = {"class", "classes", "instance", "instances", "attribute", "attributes"}
wanted = [line for line in sentences if topic.intersection(line)]
others = [line for line in sentences if not topic.intersection(line)][:1200]
gibberish = [[f"x{i}" for i in rng.integers(10**6, size=12)] for _ in range(600)]

# %%
# The sample is about classes. The pool mixes more such sentences with others, and with
# gibberish. One half of it trains the general model, and we select from the other.
sample = wanted[:300]
kinds = {"about classes": wanted[300:], "other": others, "gibberish": gibberish}
general = [line for lines in kinds.values() for line in lines[::2]]
pool = [line for lines in kinds.values() for line in lines[1::2]]
labels = np.array([kind for kind, lines in kinds.items() for _ in lines[1::2]])

counts = Counter(word for line in sample for word in line)
vocabulary = [word for word, count in counts.items() if count > 1]
inside, outside = (
    NCELanguageModel(
        32,
        hidden_layer_sizes=(64,),
        k=64,
        vocabulary=vocabulary,
        max_iter=6,
        random_state=0,
    ).fit(text)
    for text in (sample, general)
)

# %%
# ``unknown`` affects only scoring, so the fitted models can show both rules.
picks = {"the whole pool": labels}
for rule in ("share", "token"):
    ours, theirs = (
        model.set_params(unknown=rule).score_samples(pool, per_token=True)
        for model in (inside, outside)
    )
    picks[f'best 100 with\nunknown="{rule}"'] = labels[np.argsort(theirs - ours)[:100]]

_, ax = plt.subplots(figsize=(7, 3), layout="constrained")
left = np.zeros(len(picks))
for kind in kinds:
    shares = [100 * np.mean(chosen == kind) for chosen in picks.values()]
    ax.barh(list(picks), shares, left=left, label=kind)
    left += shares
ax.set(xlabel="percent of lines", xlim=(0, 100))
ax.invert_yaxis()
ax.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
plt.show()
