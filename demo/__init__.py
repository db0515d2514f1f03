"""Search k and q for a density, a language model and word vectors."""
