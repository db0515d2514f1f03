"""Read any corpus once, into an array of token ids."""

import io
from functools import partial
from typing import IO

import numpy as np
from numpy.typing import NDArray

from sknce._kernels.tokenizer import NotAToken, Tokenizer, TokenTooLong, TooManyTokens
from sknce._utils.files import PathLike
from sknce._utils.limits import DISTINCT_TOKENS, TOKEN_LENGTH
from sknce.text import _cache
from sknce.text._documents import document_tokens, iter_documents, not_a_token
from sknce.text._line_corpus import LineCorpus
from sknce.text._tokenizers import Splitter, TokenizerParam, resolve_tokenizer
from sknce.text.corpus import Corpus
from sknce.text.vocabulary import RESERVED_TOKENS

__all__ = ["Corpus", "TokenizerParam", "encode", "iter_documents"]

_CHUNK_BYTES = 2**18


def encode(
    X: object,
    *,
    tokenizer: TokenizerParam = None,
    cache_dir: PathLike | None = None,
) -> Corpus:
    """Encode a corpus, keeping its ids in memory or in a file under ``cache_dir``."""
    write_ids = partial(_write_ids, X, resolve_tokenizer(tokenizer))
    if cache_dir is None:
        stream = io.BytesIO()
        index = write_ids(stream)
        corpus = Corpus(np.frombuffer(stream.getbuffer(), dtype=np.int32), *index)
    elif isinstance(X, LineCorpus) and tokenizer is None:
        corpus = _cache.map_reusable(X, cache_dir, write_ids)
    else:
        corpus = _cache.map_temporary(cache_dir, write_ids)
    _check_one_kind(corpus)
    return corpus


def _write_ids(
    X: object, tokenizer: Splitter | None, stream: IO[bytes]
) -> _cache.Index:
    """Write the ids to an empty stream, and return the rest of the corpus."""
    max_length, max_distinct = TOKEN_LENGTH.get(), DISTINCT_TOKENS.get()
    kernel = Tokenizer(stream.write, max_length, max_distinct)
    file = X if isinstance(X, LineCorpus) and tokenizer is None else None
    try:
        if file is not None:
            for block in file._blocks():
                kernel.add_lines(block)
        else:
            _add_documents(kernel, X, tokenizer)
    except NotAToken as error:
        raise not_a_token(error.args[0], len(kernel.offsets) - 1) from None
    except TokenTooLong:
        position = len(kernel.offsets) - 1
        where = f"document {position}" if file is None else file._name_line(position)
        raise TOKEN_LENGTH.exceeded(
            f"A token in {where} is longer than", max_length, keyword=False
        ) from None
    except TooManyTokens:
        raise DISTINCT_TOKENS.exceeded(
            "The corpus's vocabulary is larger than", max_distinct, keyword=False
        ) from None
    kernel.flush()

    offsets = np.frombuffer(kernel.offsets, dtype=np.int64)
    if file is not None and file.skip_blank:
        offsets = offsets[np.diff(offsets, prepend=-1) > 0]
    if len(offsets) == 1:
        raise ValueError(
            "X is empty: it holds no documents. Pass at least one; a generator that "
            "has been read once is empty."
        )
    counts = kernel.counts()
    order = np.argsort(-counts, kind="stable")
    _renumber(stream, order)
    return offsets, kernel.tokens()[order], counts[order]


def _add_documents(kernel: Tokenizer, X: object, tokenizer: Splitter | None) -> None:
    for position, document in enumerate(iter_documents(X)):
        if tokenizer is None and isinstance(document, str):
            kernel.add_text(document)
        else:
            kernel.add_tokens(document_tokens(document, position, tokenizer))


def _renumber(stream: IO[bytes], order: NDArray[np.intp]) -> None:
    """Rewrite the stream in place, so that id ``order[i]`` becomes ``i``."""
    rank = np.empty(len(order), dtype=np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    stream.seek(0)
    while chunk := stream.read(_CHUNK_BYTES):
        stream.seek(-len(chunk), io.SEEK_CUR)
        stream.write(rank.take(np.frombuffer(chunk, dtype=np.int32)).data)
    stream.flush()


def _check_one_kind(corpus: Corpus) -> None:
    if len(set(map(type, corpus.tokens))) < 2:
        return
    examples = {type(x): x for x in corpus.tokens[::-1] if x not in RESERVED_TOKENS}
    if len(examples) > 1:
        raise TypeError(
            f"X mixes str and int tokens, such as {examples[str]!r} and "
            f"{examples[int]!r}. Pass tokens of one kind, for example "
            "[[str(token) for token in document] for document in X]."
        )
