"""Text whose entropy is known."""

import numpy as np
from scipy.special import entr

from sknce._utils.typing import Seed
from sknce._utils.validation import check_int, check_real, make_rng


def make_markov_text(
    n_documents: int = 1000,
    *,
    n_words: int = 20,
    mean_length: float = 20.0,
    concentration: float = 0.2,
    random_state: Seed = None,
) -> tuple[list[list[str]], float]:
    """Draw documents from a random first-order Markov chain.

    Parameters
    ----------
    n_documents : int, default=1000
        The number of documents.
    n_words : int, default=20
        The size of the vocabulary: ``"w0"``, ``"w1"`` and so on.
    mean_length : float, default=20.0
        The mean number of words in a document, which is equally likely to end at
        every step.
    concentration : float, default=0.2
        The Dirichlet parameter of each word's successors. Lower is more predictable.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the chain and the text.

    Returns
    -------
    documents : list of lists of str
        The text.
    entropy : float
        The chain's entropy in nats per token, where a document's end counts as a token.
        No model's held-out ``score`` exceeds ``-entropy``, except by sampling error.

    Examples
    --------
    >>> from sknce.datasets import make_markov_text
    >>> documents, entropy = make_markov_text(100, n_words=5, random_state=0)
    >>> len(documents), 0 < entropy < 1.8
    (100, True)
    """
    n_words = check_int("n_words", n_words)
    p_end = 1 / (1 + check_real("mean_length", mean_length, 0))
    concentration = check_real("concentration", concentration, 0, closed="neither")
    rng = make_rng(random_state)
    # The chain has a state for each word, and a last one for the gap between documents.
    successors = rng.dirichlet(np.full(n_words, concentration), size=n_words + 1)
    chain = np.column_stack([successors * (1 - p_end), np.full(n_words + 1, p_end)])
    # The share of steps spent in each state: the chain's stationary distribution.
    visits = np.linalg.solve(np.eye(n_words + 1) - chain.T + 1, np.ones(n_words + 1))

    cumulative = successors.cumsum(axis=1)[:, :-1]
    documents = []
    for length in rng.geometric(p_end, check_int("n_documents", n_documents)) - 1:
        state, words = n_words, []
        for point in rng.random(length):
            state = int(cumulative[state].searchsorted(point))
            words.append(f"w{state}")
        documents.append(words)
    return documents, float(visits @ entr(chain).sum(axis=1))
