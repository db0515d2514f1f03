"""Text input for the language model and the embedder."""

from sknce.text._line_corpus import LineCorpus
from sknce.text._phrases import Phrases
from sknce.text._sequences import sequences

__all__ = ["LineCorpus", "Phrases", "sequences"]
