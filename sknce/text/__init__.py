"""Text input for the language model and the embedder."""

from sknce.text._line_corpus import LineCorpus

__all__ = ["LineCorpus"]
