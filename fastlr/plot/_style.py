"""What the plots share: their axes, markers and legends."""

from collections.abc import Sequence
from typing import Any

from matplotlib import pyplot as plt
from matplotlib.axes import Axes

MARKERS = "o^sDvP*"  # Seven markers against ten colours keep 70 classes apart.


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def add_legend(ax: Axes, artists: Sequence[Any], loc: Any = "best") -> None:
    """Add a legend whose labels stay text, whatever dollar signs or underscores they hold."""
    for text in ax.legend(artists, [artist.get_label() for artist in artists], loc=loc).get_texts():
        text.set_parse_math(False)
