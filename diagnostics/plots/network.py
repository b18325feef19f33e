"""Draw a network's probable edges."""

from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from bayesieve.diagnostics.answers.inclusion import edges
from bayesieve.diagnostics.answers.network import node_names
from bayesieve.diagnostics.answers.target_fits import TargetFits
from bayesieve.diagnostics.plots.style import BLUE, GREY, ORANGE, new_figure, shown_names

MOST_EDGES = 60
MOST_IDLE_NODES = 20  # a larger network shows only the nodes of the edges drawn
LEGEND_INCHES = 4.6  # its width in one row
STYLES = {
    1: ("activates", BLUE, "-|>,head_length=0.6,head_width=0.3", ">"),
    -1: ("represses", ORANGE, "-[,widthB=0.45,lengthB=0", "|"),
    0: ("either way", GREY, "->,head_length=0.6,head_width=0.3", "4"),
}


def plot_network(
    trace: xr.DataTree | TargetFits,
    least: float = 0.3,
    *,
    labels: Mapping | None = None,
    ax: Axes | None = None,
    var_name: str | None = None,
) -> Figure:
    """Draw the probable edges, with their signs. A surer edge is bolder, and one under 1/2 is dashed.

    An edge whose direction the data can't tell shows as two dashed arrows. A node that depends on itself
    has a heavy outline.

    Parameters
    ----------
    trace, var_name
        As in `edges`.
    least
        The least probability of an edge that is drawn. At most the 60 likeliest are.
    labels
        What to call nodes, such as gene symbols for probes.
    ax
        Where to draw, in place of a new figure.
    """
    table, names = edges(trace, var_name), node_names(trace, var_name)
    loops = table["source"] == table["target"]
    looped = set(table["source"][loops & (table["probability"] >= 0.5)])
    probable = table[~loops & (table["probability"] >= least)]
    shown, graph = probable[:MOST_EDGES], nx.Graph()
    graph.add_nodes_from(names if len(names) <= MOST_IDLE_NODES else ())
    graph.add_edges_from(zip(shown["source"], shown["target"], strict=True))
    side = float(np.clip(1.35 * np.sqrt(len(graph)), 3.5, 11))
    ax, places, boxes = ax or new_figure(1.25 * side, side).subplots(), _layout(graph), {}
    for (node, place), text in zip(places.items(), shown_names(list(places), labels), strict=True):
        box = {"boxstyle": "round,pad=0.35", "fc": "white", "ec": GREY, "lw": 2.2 if node in looped else 0.7}
        boxes[node] = ax.text(
            place[0], place[1], text, ha="center", va="center", size=9, bbox=box, parse_math=False
        ).get_bbox_patch()
    for edge in shown.itertuples():
        ax.add_patch(_arrow(edge, places, boxes))
    keys = [
        Line2D([], [], color=colour, marker=mark, label=name) for name, colour, _, mark in STYLES.values()
    ]
    keys.append(Line2D([], [], color=GREY, ls="--", label="probability under 1/2"))
    ax.legend(
        handles=keys,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=4 if ax.bbox.width / ax.figure.dpi > LEGEND_INCHES else 2,
        frameon=False,
        fontsize=8,
        columnspacing=1,
    )
    note = f"The {MOST_EDGES} likeliest of {len(probable):,} edges" if len(probable) > MOST_EDGES else "Edges"
    ax.set_title(f"{note if len(shown) else 'No edges'} with probability at least {least:g}", size=10)
    ax.set(xlim=(-1.15, 1.15), ylim=(-1.1, 1.1))
    ax.set_axis_off()
    return ax.get_figure(root=True)  # type: ignore[return-value]


def _layout(graph: nx.Graph) -> dict[Any, Any]:
    """Distances follow the graph's, and separate parts stand about as far apart as its longest paths."""
    if len(graph) < 3:
        return {node: 0.6 * place for node, place in nx.circular_layout(graph).items()}
    paths = dict(nx.all_pairs_shortest_path_length(graph))
    apart = 1 + 0.6 * max(max(lengths.values()) for lengths in paths.values())
    distances = {node: {other: paths[node].get(other, apart) ** 0.8 for other in graph} for node in graph}
    places = np.array(
        list(nx.kamada_kawai_layout(graph, distances, nx.spring_layout(graph, seed=0)).values())
    )
    places = 2 * (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9) - 1
    return dict(zip(graph, places, strict=True))


def _arrow(edge: Any, places: dict, boxes: dict) -> FancyArrowPatch:
    _, colour, head, _ = STYLES[edge.sign]
    return FancyArrowPatch(
        places[edge.source],
        places[edge.target],
        patchA=boxes[edge.source],
        patchB=boxes[edge.target],
        arrowstyle=head,
        connectionstyle="arc3,rad=0.12",
        mutation_scale=11,
        shrinkB=3,
        color=colour,
        alpha=0.35 + 0.65 * edge.probability,
        linewidth=0.5 + 1.5 * edge.probability,
        linestyle="-" if edge.probability >= 0.5 else "--",
        zorder=4,  # above the boxes, whose sizes are known only once they are drawn
    )
