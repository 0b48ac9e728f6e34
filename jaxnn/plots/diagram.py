"""A network drawn as nodes and edges."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from jaxnn._utils.formatting import format_count
from jaxnn.core.network import Layer, Network
from jaxnn.errors import InputError
from jaxnn.plots import style

MAX_NODES_PER_LAYER = 10
MAX_ANNOTATED_LAYER_SIZE = 3


class _Nodes(NamedTuple):
    """The neurons of one layer that are drawn, and their vertical coordinates."""

    indices: np.ndarray
    heights: np.ndarray


def network_diagram(net: Network, title: str | None = None, names: Sequence[Sequence[object]] = ()) -> Figure:
    """Draw a network's layers, with edges colored by weight.

    If no layer has more than three nodes, the weights and biases are printed too. An embedding's outputs
    are drawn in place of the inputs, without names.

    Args:
        net: The network.
        title: The figure's title; by default, the layer sizes.
        names: For each layer, starting with the input, the text in each node.

    Returns:
        The figure.

    Raises:
        InputError: `net` is not a `Network`.
    """
    if not isinstance(net, Network):
        raise InputError(f"net must be a Network, not {type(net).__name__}. Pass one of model.networks.")
    sizes = net.layer_sizes
    if net.embedding:
        names = [(), *names[1:]]
    annotate = max(sizes) <= MAX_ANNOTATED_LAYER_SIZE
    title = f"A {'-'.join(map(str, net.sizes))} network" if title is None else title
    figure = style.create_figure(
        style.escape_text(title, 80), max(8, 2.2 * len(sizes)), 4.6 if annotate else 5.6
    )
    axes = figure.subplots()
    nodes = [_lay_out_nodes(size) for size in sizes]
    for depth, layer in enumerate(net.layers):
        _draw_edges(axes, depth, layer, nodes[depth], nodes[depth + 1], annotate)
    node_style: dict[str, Any] = {"markersize": 46 if annotate else 19, "markerfacecolor": "white"}
    for depth, (size, (indices, heights)) in enumerate(zip(sizes, nodes, strict=True)):
        x = [depth] * len(indices)
        axes.plot(x, heights, "o", color=style.TEXT_COLOR, zorder=3, clip_on=False, **node_style)
        if size > len(indices):
            axes.plot([depth] * 3, [0.475, 0.5, 0.525], ".", color=style.TEXT_COLOR, markersize=4)
        for index, height in zip(indices, heights, strict=True):
            if depth < len(names) and len(names[depth]):
                axes.text(depth, height, style.escape_text(names[depth][index], 8), ha="center", va="center")
            if annotate and depth:
                label = f"bias {_format_signed(net.layers[depth - 1].bias[index])}"
                axes.annotate(label, (depth, height), (0, -36), textcoords="offset points", ha="center")
        first_role = "Embedding" if net.embedding else "Input"
        role = first_role if depth == 0 else "Output" if depth == len(sizes) - 1 else "Hidden"
        activation = getattr(net.activations[depth - 1], "__name__", net.activations[depth - 1])
        noun = f"{style.escape_text(activation)} neuron" if depth else "value"
        axes.text(depth, 1.1, f"{role} layer", ha="center", fontweight="bold", size=11)
        axes.text(depth, 1.04, format_count(size, noun), ha="center")
    axes.set(xlim=(-0.35, len(sizes) - 0.65), ylim=(0, 1.18))
    axes.set_axis_off()
    figure.supxlabel("Blue edges have positive weights and orange ones negative; thicker is larger.", size=9)
    return figure


def _lay_out_nodes(size: int) -> _Nodes:
    """Position a layer's nodes. A large layer shows its first and last neurons, with a gap between."""
    if size <= MAX_NODES_PER_LAYER:
        return _Nodes(np.arange(size), 1 - (np.arange(size) + 0.5) / size)
    indices = np.r_[: MAX_NODES_PER_LAYER // 2, -(MAX_NODES_PER_LAYER // 2) : 0]
    slot_count = MAX_NODES_PER_LAYER + 1
    return _Nodes(indices % size, 1 - (indices % slot_count + 0.5) / slot_count)


def _draw_edges(axes: Axes, depth: int, layer: Layer, source: _Nodes, target: _Nodes, annotate: bool) -> None:
    weights = np.asarray(layer.weights)[np.ix_(target.indices, source.indices)].ravel()
    edges = np.array(
        [[(depth, start), (depth + 1, end)] for end in target.heights for start in source.heights]
    )
    colors = np.where(weights > 0, style.BLUE, style.RED).tolist()
    widths = 0.2 + 1.8 * np.abs(weights) / (np.abs(weights).max() or 1)
    axes.add_collection(
        LineCollection(list(edges), colors=colors, linewidths=widths, alpha=1 if annotate else 0.6)
    )
    if annotate:
        box = {"facecolor": "white", "edgecolor": "none", "pad": 2}
        for (start, end), weight in zip(edges, weights, strict=True):
            x, y = start + 0.3 * (end - start)  # Edges cross at the midpoint, so label them before it.
            axes.text(x, y, _format_signed(weight), ha="center", va="center", size=11, bbox=box)


def _format_signed(value: object) -> str:
    return f"{value:+.3g}".replace("-", "−")
