"""
From purchases to recommendations
=================================

A table of purchases becomes one document for each customer. A search chooses the
embedder's ``k`` and noise, and the result is measured on other customers, beside two
recommenders that only count. The :ref:`guide <recommending>` explains each step.
"""

from collections import Counter, defaultdict

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split

from sknce import NegativeSamplingEmbedder
from sknce.metrics import hit_rate_scorer, ndcg_scorer
from sknce.noise import UnigramNoise
from sknce.text import sequences

# Each week a customer buys a product like the last one, and popular ones more often.
n_products, n_customers = 600, 3000
rng = np.random.default_rng(0)
traits = rng.normal(size=(n_products, 5))
traits /= np.linalg.norm(traits, axis=1, keepdims=True)
appeal = 9 * traits @ traits.T - 0.5 * np.log(np.arange(5, n_products + 5))
np.fill_diagonal(appeal, -np.inf)
products, weeks = rng.integers(n_products, size=n_customers), []
for date in pd.date_range("2024-01-01", periods=7, freq="W"):
    luck = rng.gumbel(size=(n_customers, n_products))
    products = np.argmax(appeal[products] + luck, axis=1)
    week = {"customer": range(n_customers), "product": products, "date": date}
    weeks.append(pd.DataFrame(week))
purchases = pd.concat(weeks).sample(frac=1, random_state=0, ignore_index=True)
purchases.head()

# %%
# The search hides the last purchase of some training customers, and prefers the
# settings that guess it early.
histories = sequences(purchases, by="customer", token="product", order="date")
train, test = train_test_split(histories, test_size=0.4, random_state=0)
search = GridSearchCV(
    NegativeSamplingEmbedder(16, window=2, noise=UnigramNoise(), random_state=0),
    {"k": [1, 5, 20], "noise__exponent": [0, 0.75]},
    scoring=ndcg_scorer,
    cv=ShuffleSplit(1, test_size=0.3, random_state=0),
).fit(train)
model = search.best_estimator_
customer, history = next(iter(test.items()))
print(search.best_params_)
print(f"Customer {customer} bought {history}.")
print("Recommended:", model.predict_top([history], 3, exclude_seen=True)[0])

# %%
# One rival gives everyone the best sellers. The other counts what was bought up to five
# places from each product of the history; near and recent products count most.
sales, together = Counter(), defaultdict(Counter)
for history in train.values():
    sales.update(history)
    for gap in range(1, 6):
        for first, second in zip(history, history[gap:], strict=False):
            together[first][second] += 0.6**gap
            together[second][first] += 0.6**gap


def co_occurrences(history):
    scores = Counter()
    for age, product in enumerate(reversed(history)):
        weight = 0.5**age / (together[product].total() or 1)
        scores.update({x: weight * count for x, count in together[product].items()})
    return scores


def hit_rate(count):
    hits = [last in dict(count(seen).most_common(10)) for *seen, last in test.values()]
    return np.mean(hits)


rates = {
    "best sellers": hit_rate(lambda history: sales),
    "co-occurrence counts": hit_rate(co_occurrences),
    "searched embedder": hit_rate_scorer(10)(model, test),
}
figure, ax = plt.subplots(figsize=(7, 2.5), layout="constrained")
ax.bar_label(ax.barh(list(rates), list(rates.values())), fmt="%.3f", padding=3)
ax.set(xlabel="share of last purchases among ten guesses")
ax.margins(x=0.12)
plt.show()
