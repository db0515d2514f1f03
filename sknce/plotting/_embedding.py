"""The picture of a map of word vectors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from sknce._tables.checking import check_table
from sknce._utils.typing import Floats
from sknce._utils.validation import check_int
from sknce.plotting._canvas import AS_TYPED, Display, pyplot
from sknce.plotting._models import fitted_model, require
from sknce.text.vocabulary import Token

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

_HORIZONTAL = {-1: "right", 0: "center", 1: "left"}
_VERTICAL = {-1: "top", 0: "center", 1: "bottom"}
# Where a label may stand: its offset from the point, and how it is aligned there.
_PLACES = [
    ((3 * dx, reach * dy), _HORIZONTAL[dx], _VERTICAL[dy])
    for reach in (3, 12)
    for dx, dy in [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)]
]
_MOST_TO_ARRANGE = 300


class EmbeddingDisplay(Display):
    """A labelled map of vectors. Labels are drawn as typed, ``$x_1$`` too.

    Make one with :meth:`from_estimator` or :meth:`from_vectors`.

    Parameters
    ----------
    points : ndarray of shape (n_points, 2)
        Where each vector lies on the map.
    labels : list of str
        The label of each.

    Attributes
    ----------
    scatter_ : matplotlib PathCollection
        The points.
    texts_ : list of matplotlib Annotation
        The labels.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sknce import NegativeSamplingEmbedder
    >>> from sknce.plotting import EmbeddingDisplay
    >>> text = ["cats chase mice", "dogs chase mice", "tea is hot"] * 20
    >>> model = NegativeSamplingEmbedder(8, subsample=0, random_state=0).fit(text)
    >>> EmbeddingDisplay.from_estimator(model, ["cats", "dogs", "tea"]).points.shape
    (3, 2)
    """

    def __init__(self, *, points: Floats, labels: Sequence[str]) -> None:
        self.points = points
        self.labels = labels

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        tokens: Iterable[Token] | None = None,
        *,
        n_tokens: int = 50,
        reducer: BaseEstimator | None = None,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Map the directions of a model's word vectors.

        Vectors are scaled to unit length, so distances follow cosines.

        Parameters
        ----------
        estimator : NegativeSamplingEmbedder or NCELanguageModel
            Fitted. It may be a search's best, or end a pipeline.
        tokens : list of tokens, default=None
            The tokens to show. An unknown one raises KeyError.
        n_tokens : int, default=50
            If `tokens` is None, show this many of the commonest.
        reducer : transformer, default=None
            Brings the vectors down to two columns, as ``TSNE`` does. By default, PCA.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            For matplotlib's ``scatter``.

        Returns
        -------
        display : EmbeddingDisplay
            The values and their artists.
        """
        model, _ = fitted_model(estimator)
        fix = "Pass a text model, or use EmbeddingDisplay.from_vectors."
        vectors = require(model, "embeddings_", fix)
        if isinstance(tokens, str):
            raise TypeError(f"tokens must be a list, got the single string {tokens!r}.")
        if tokens is None:
            tokens = model.tokens_[: check_int("n_tokens", n_tokens)]
        tokens = list(tokens)
        if not tokens:
            raise ValueError("tokens is empty. Pass some, or None for the commonest.")
        if unknown := [token for token in tokens if token not in model.vocabulary_]:
            raise KeyError(f"The tokens {unknown} are not in the model's vocabulary_.")
        chosen = normalize(vectors[[model.vocabulary_[token] for token in tokens]])
        return cls.from_vectors(chosen, tokens, reducer=reducer, ax=ax, **kwargs)

    @classmethod
    def from_vectors(
        cls,
        vectors: ArrayLike,
        labels: Iterable[object],
        *,
        reducer: BaseEstimator | None = None,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Map any vectors, such as those of an encoder's ``transform``.

        Parameters
        ----------
        vectors : array-like of shape (n_points, n_components)
            The vectors.
        labels : list of length n_points
            The label of each.
        reducer : transformer, default=None
            Brings the vectors down to two columns, as ``TSNE`` does. By default, PCA.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            For matplotlib's ``scatter``.

        Returns
        -------
        display : EmbeddingDisplay
            The values and their artists.
        """
        pyplot()
        table = check_table(None, vectors, name="vectors")
        texts = [str(label) for label in labels]
        if len(texts) != len(table):
            raise ValueError(
                f"There are {len(texts)} labels for {len(table)} vectors. Give one "
                "label for each."
            )
        return cls(points=_reduce(table, reducer), labels=texts).plot(ax, **kwargs)

    def plot(self, ax: Axes | None = None, **kwargs: Any) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **kwargs : dict
            For matplotlib's ``scatter``.

        Returns
        -------
        display : EmbeddingDisplay
            This display.
        """
        ax = self._use_axes(ax)
        kwargs.setdefault("s", 12)
        self.scatter_ = ax.scatter(*self.points.T, **kwargs)
        ax.margins(0.2, 0.1)
        ax.set(xticks=[], yticks=[])
        style = {"textcoords": "offset points", "fontsize": "small", **AS_TYPED}
        self.texts_ = [
            ax.annotate(label, point, _PLACES[0][0], va="center", **style)
            for label, point in zip(self.labels, self.points, strict=True)
        ]
        if len(self.texts_) <= _MOST_TO_ARRANGE:
            ax.figure.canvas.figure.draw_without_rendering()
            _arrange(self.texts_, ax.transData.transform(self.points))
        return self


def _reduce(vectors: Floats, reducer: BaseEstimator | None) -> Floats:
    if reducer is not None:
        points = np.asarray(clone(reducer).fit_transform(vectors))
        if points.shape != (len(vectors), 2):
            raise ValueError(
                f"reducer={reducer!r} gave an array of shape {points.shape}. Set its "
                "n_components to 2."
            )
        return points
    points = np.zeros((len(vectors), 2))
    if np.ptp(vectors, axis=0).any():
        rank = min(2, vectors.shape[1])
        points[:, :rank] = PCA(rank, svd_solver="full").fit_transform(vectors)
    return points


def _arrange(texts: Sequence[Annotation], pixels: Floats) -> None:
    """Move each label to the place by its point where it covers the least."""
    from matplotlib.transforms import Bbox

    taken = [Bbox([point - 1, point + 1]) for point in pixels]

    def overlaps_at(text: Annotation, place: tuple[tuple[int, int], str, str]) -> int:
        text.set(position=place[0], ha=place[1], va=place[2])
        return text.get_window_extent().count_overlaps(taken)

    for text in texts:
        if all(overlaps_at(text, place) for place in _PLACES):
            overlaps_at(text, min(_PLACES, key=lambda x: overlaps_at(text, x)))
        taken.append(text.get_window_extent())
