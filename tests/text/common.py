from collections import Counter

import numpy as np


def assert_encodes(corpus, documents):
    """Compare with the plain Python twin of the tokenizer, given token lists."""
    documents = [list(document) for document in documents]
    ranked = Counter(token for tokens in documents for token in tokens).most_common()
    index = {token: i for i, (token, _) in enumerate(ranked)}
    assert corpus.tokens.tolist() == list(index)
    assert {type(token) for token in corpus.tokens} <= {str, int}
    assert corpus.counts.tolist() == [count for _, count in ranked]
    assert corpus.ids.tolist() == [index[t] for tokens in documents for t in tokens]
    assert corpus.offsets.tolist() == [0, *np.cumsum([len(d) for d in documents])]
    assert corpus.ids.dtype == np.int32
    assert corpus.offsets.dtype == corpus.counts.dtype == np.int64
    assert corpus.tokens.dtype == object
