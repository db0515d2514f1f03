"""
Product recommendations
=======================

Baskets are documents, and product numbers are tokens. A search over ``k`` and the
noise exponent measures each model twice: by its exact held-out likelihood, and by how
often a basket's last product is among the ten that it recommends for the rest.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from sknce import NegativeSamplingEmbedder
from sknce.metrics import hit_rate_scorer
from sknce.noise import UnigramNoise

# A shopper with some taste buys products near it, and popular ones more often.
n_products = 400
rng = np.random.default_rng(0)
traits = rng.normal(size=(n_products, 6))
traits /= np.linalg.norm(traits, axis=1, keepdims=True)
tastes = traits[rng.integers(n_products, size=6000)]
appeal = 8 * tastes @ traits.T - np.log(np.arange(5, n_products + 5))
baskets = np.argsort(-appeal - rng.gumbel(size=appeal.shape))[:, :5].tolist()


hit_rate = hit_rate_scorer(10, exclude_seen=True)
ks, exponents = [1, 4, 16], [-0.5, 0, 0.5, 1, 1.5]
search = GridSearchCV(
    NegativeSamplingEmbedder(
        16, window=None, noise=UnigramNoise(), subsample=0, max_iter=5, random_state=0
    ),
    {"k": ks, "noise__exponent": exponents},
    scoring={"log-likelihood": NegativeSamplingEmbedder.score, "hit rate": hit_rate},
    refit="hit rate",
    cv=ShuffleSplit(1, test_size=0.5, random_state=0),
).fit(baskets)
print(search.best_params_)
print(
    baskets[0],
    "->",
    search.best_estimator_.predict_top(baskets[:1], 3, exclude_seen=True),
)

# %%
# The two measures need not agree, so search with the one that the task calls for.
figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for ax, name in zip(axes, search.scoring, strict=True):
    results = search.cv_results_[f"mean_test_{name}"].reshape(len(ks), -1)
    ax.plot(exponents, results.T, marker="o", label=[f"k = {k}" for k in ks])
    ax.set(xlabel="noise exponent", xticks=exponents, ylabel=f"held-out {name}")
axes[0].legend()
plt.show()
