"""Text input for the language model and the embedder."""

from sknce.text._line_corpus import LineCorpus
from sknce.text._phrases import Phrases

__all__ = ["LineCorpus", "Phrases"]
