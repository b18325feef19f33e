"""The look that the plots share, and how they print names."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#555555"
COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's
LONGEST_NAME = 28
ROW_INCHES = 0.24


def new_figure(width: float, height: float) -> Figure:
    return plt.figure(figsize=(width, height), layout="constrained")


def finished(*axes: Axes) -> Figure:
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes[0].get_figure(root=True)  # type: ignore[return-value]


def colour_of(place: int, count: int = 0) -> Any:
    """That of one of several series. Given their count, no two are alike."""
    return COLOURS[place % len(COLOURS)] if count <= len(COLOURS) else plt.get_cmap("turbo")(place / count)


def name_rows(ax: Axes, names: Sequence | pd.Index, labels: Mapping | None) -> None:
    ax.set_yticks(range(len(names)), shown_names(names, labels), parse_math=False)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)


def shown_names(names: Sequence | pd.Index, labels: Mapping | None) -> list[str]:
    """Names as shown. One that has a label keeps its own name beside it, since labels may repeat."""

    def text(name: Any) -> str:
        if isinstance(name, tuple):
            return " → ".join(map(text, name))
        label = None if labels is None else labels.get(name)
        return shortened(name if pd.isna(label) or label in ("", name) else f"{label} ({name})")

    return [text(name) for name in names]


def shortened(name: Any, longest: int = LONGEST_NAME) -> str:
    whole, half = str(name), longest // 2
    return whole if len(whole) <= longest else f"{whole[:half]}…{whole[1 - half :]}"
