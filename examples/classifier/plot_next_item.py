"""
Predicting the next item
========================

A shop has 2,000 items in 100 aisles, and shoppers mostly stay in an aisle. From the
last two items, :class:`~sknce.NCEClassifier` learns a probability for each next one,
though in training a row meets only ``k`` noise items. With ``k=64`` it already comes
close to the exact softmax, which scores all 2,000 for every row.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder

from sknce import NCEClassifier

rng = np.random.default_rng(0)
n = 40_000
visit = np.cumsum(rng.random(n) < 0.2)
popularity = 1 / np.arange(1, 21)
shelf = rng.choice(20, size=n, p=popularity / popularity.sum())
items = 20 * rng.integers(100, size=n)[visit] + shelf

X = OneHotEncoder().fit_transform(np.c_[items[:-2], items[1:-1]])
X_train, X_test, y_train, y_test = train_test_split(
    X, items[2:], test_size=3000, shuffle=False
)

# %%
model = NCEClassifier(32, max_iter=4, batch_size=512, random_state=0)


def held_out(**params):
    model.set_params(**params).fit(X_train, y_train)
    return model.log_likelihood(X_test, y_test, unseen="ignore")


fig, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
exact = held_out(objective="softmax")
ks = [1, 4, 16, 64]
scores = [held_out(objective="ranking", k=k) for k in ks]
left.plot(ks, scores, "o-", label="ranking NCE")
left.axhline(exact, color="black", linestyle="--", label="exact softmax")
left.set(xscale="log", xlabel="k", ylabel="held-out log-likelihood (nats)")
left.set_xticks(ks, ks)
left.legend()

best_sellers = model.classes_[np.argsort(-model.class_count_)[:20]]
for name, top in [
    ("k = 64", model.predict_top(X_test, 20)),
    ("best sellers", best_sellers),
]:
    hits = (top == y_test[:, None]).mean(axis=0).cumsum()
    right.plot(np.arange(1, 21), hits, label=name)
right.set(xlabel="n", ylabel="next item among the top n", xticks=[1, 5, 10, 15, 20])
right.legend()
plt.show()
