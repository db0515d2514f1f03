"""
Text classification in a pipeline
=================================

Which chapter of Python's reference does a paragraph come from? Word vectors need no
labels, so they can learn from all the training text and then serve, frozen, in a
pipeline that has only a few labelled paragraphs.
"""

import re
from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknce import NegativeSamplingEmbedder


def tokenize(text):
    return re.findall(r"[a-z_]+", text.lower())


chapters = ["compound", "debugger", "specialnames", "string-methods"]
labelled = {
    paragraph: chapter
    for chapter in chapters
    for paragraph in topics[chapter].split("\n\n")
    if len(tokenize(paragraph)) >= 12
}
X_train, X_test, y_train, y_test = train_test_split(
    list(labelled), list(labelled.values()), random_state=0
)

embedder = NegativeSamplingEmbedder(
    32, window=15, min_count=2, max_iter=20, tokenizer=tokenize, random_state=0
).fit(X_train)
pipelines = {
    "pooled word vectors": make_pipeline(
        FrozenEstimator(embedder), StandardScaler(), LogisticRegression(C=0.1)
    ),
    "tf-idf": make_pipeline(
        TfidfVectorizer(analyzer=tokenize), LogisticRegression(C=100)
    ),
}

# %%
# The vectors help most where labels are fewest.
sizes = [12, 25, 50, 100, 200]
figure, ax = plt.subplots(layout="constrained")
for name, pipeline in pipelines.items():
    accuracy = np.zeros((len(sizes), 5))
    for i, seed in np.ndindex(accuracy.shape):
        X, _, y, _ = train_test_split(
            X_train, y_train, train_size=sizes[i], stratify=y_train, random_state=seed
        )
        accuracy[i, seed] = pipeline.fit(X, y).score(X_test, y_test)
    ax.semilogx(sizes, accuracy.mean(axis=1), marker="o", label=name)
ax.set(xlabel="labelled paragraphs", ylabel="test accuracy")
ax.set_xticks(sizes, sizes)
ax.minorticks_off()
ax.legend()
plt.show()
