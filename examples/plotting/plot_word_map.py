"""
A map of word vectors
=====================

Vectors learned from Python's language reference. Words on one topic lie together,
though the model saw only which words stand near each other.
"""

import matplotlib.pyplot as plt
from sklearn.manifold import TSNE

from sknce import NegativeSamplingEmbedder
from sknce.datasets import load_python_reference
from sknce.plotting import EmbeddingDisplay

embedder = NegativeSamplingEmbedder(32, max_iter=30, random_state=0)
embedder.fit(load_python_reference())

topics = [
    "exception handler raised finally except clause traceback",
    "integer floating complex decimal numbers digits sign",
    "class instance attribute metaclass descriptor base method",
    "local global scope variable namespace binding block",
]
topic_of = {
    word: f"C{number}"
    for number, words in enumerate(topics)
    for word in words.split()
    if word in embedder.vocabulary_
}
display = EmbeddingDisplay.from_estimator(
    embedder,
    topic_of,
    reducer=TSNE(perplexity=6, random_state=0),
    c=[*topic_of.values()],
)
display.ax_.set_title("Words on four topics, mapped by t-SNE")
plt.show()
