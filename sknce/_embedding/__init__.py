"""NegativeSamplingEmbedder, its queries, and word2vec files."""

from sknce._embedding.embedder import NegativeSamplingEmbedder

__all__ = ["NegativeSamplingEmbedder"]
