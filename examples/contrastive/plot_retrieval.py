"""
Retrieval across two views
==========================

With ``pairs="y"`` the encoder maps two views of a thing into one space. Here one view
is the top half of a digit and the other is its bottom half. Given a new top, it finds
bottoms that fit, and finds the true one more often than canonical correlation does.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cross_decomposition import CCA
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import train_test_split

from sknce import InfoNCEEncoder

train, test = train_test_split(load_digits().data, test_size=300, random_state=0)
tops, bottoms = np.hsplit(test, 2)
encoder = InfoNCEEncoder(pairs="y", max_iter=80, random_state=0)
encoder.fit(*np.hsplit(train, 2))
cca = CCA(8, max_iter=2000).fit(*np.hsplit(train, 2))
cosines = {
    "InfoNCEEncoder": encoder.similarity(tops, bottoms),
    "CCA": cosine_similarity(*cca.transform(tops, bottoms)),
}

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
cutoffs = np.arange(1, 21)
for name, matrix in cosines.items():
    n_ahead = (matrix > matrix.diagonal()[:, None]).sum(axis=1)
    left.plot(cutoffs, (n_ahead[:, None] < cutoffs).mean(axis=0), label=name)
left.set(xlabel="n", xticks=[1, 5, 10, 15, 20], ylim=(0, 1))
left.set_title("True bottom among the n nearest of 300")
left.legend()

nearest = np.argsort(-cosines["InfoNCEEncoder"], axis=1)[:, :5]
images = [
    [np.pad(np.r_[tops[i], bottoms[j]].reshape(8, 8), 1) for j in [i, *nearest[i]]]
    for i in range(6)
]
right.imshow(np.block(images), cmap="gray_r")
right.axvline(9.5)
right.set_xticks(4.5 + 10 * np.arange(6), ["true", "1st", "2nd", "3rd", "4th", "5th"])
right.set(yticks=[], title="Each top with its nearest bottoms")
plt.show()
