"""What the displays need from matplotlib, which is imported only on use."""

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

#: Keywords under which matplotlib takes no part of a text for mathematics or TeX.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


def pyplot() -> ModuleType:
    """Return matplotlib.pyplot, or say how to install it."""
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError(
            "sknce.plotting needs matplotlib. Run `pip install matplotlib`, or "
            '`pip install ".[plot]"` in a clone of sknce.'
        ) from error
    return matplotlib.pyplot


class Display:
    """Base of the displays, which remember where they were drawn."""

    def _use_axes(self, ax: "Axes | None") -> "Axes":
        if ax is None:
            _, ax = pyplot().subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        return ax


def add_legend(
    ax: "Axes", handles: Sequence["Artist | tuple[Artist, ...]"], labels: Sequence[str]
) -> None:
    """Add a legend that shows its labels as typed, those like ``_this`` too."""
    legend = ax.legend(handles, ["label"] * len(labels), fontsize="small")
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)


def shorten(text: str, length: int = 20) -> str:
    """Return a label on one line, with an ellipsis in place of a long middle."""
    text = " ".join(text.splitlines())
    tail = length // 3
    return (
        text if len(text) <= length else f"{text[: length - tail - 1]}…{text[-tail:]}"
    )
