"""What a fitted language model's methods share: reading documents."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from sknce._base import BaseTextNCE
from sknce._language.mixture import Mixture
from sknce._language.network import Network
from sknce._language.text import Batch, Text
from sknce._language.vocabulary import END, UNKNOWN
from sknce._training import Workers
from sknce._utils.typing import Floats, Mask
from sknce._utils.validation import check_flag
from sknce.text.encoding import Corpus, TokenizerParam, encode


class BaseLanguageModel(DensityMixin, BaseTextNCE):
    """The base of the parts from which `NCELanguageModel` is put together."""

    tokenizer: TokenizerParam
    n_jobs: int | None
    mixture: bool
    _network: Network
    #: None if the model was fitted without counts.
    _average: Mixture | None

    @property
    def _mixture(self) -> Mixture | None:
        """The average to score with, or None for the network alone."""
        return self._average if check_flag("mixture", self.mixture) else None

    def _read(self, X: Any) -> tuple[Corpus, Text]:
        if not hasattr(self, "_network"):  # The full check is slow for one sentence.
            check_is_fitted(self, "_network")
        corpus = encode(X, tokenizer=self.tokenizer)
        return corpus, self._as_text(corpus)

    def _as_text(self, corpus: Corpus) -> Text:
        lookup = corpus.lookup(self.vocabulary_, unknown=self.vocabulary_[UNKNOWN])
        end = np.int32(self.vocabulary_[END])
        return Text(corpus.ids, corpus.offsets, np.append(lookup, end))

    def _is_unknown(self, text: Text) -> Mask:
        """Tell for each id of the corpus whether the model reads it as "<unk>"."""
        return text.lookup[:-1] == self.vocabulary_[UNKNOWN]

    def _after(
        self,
        text: Text,
        function: Callable[[Batch, Floats], Floats],
        out: Floats | None = None,
    ) -> Floats:
        """Evaluate `function` on the prediction that follows each document."""
        with Workers(self.n_jobs) as workers:
            return self._network.evaluate(function, text, text.ends, workers, out)
