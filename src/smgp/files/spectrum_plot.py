"""The picture of a spectrum and its embedding."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from smgp.files.figures import save_figure
from smgp.hal.formats import Array

_CELLS = 250  # along each axis; a cell is about as wide as the smallest marker, and gets only one
_CROWDED_NODES = 20_000
# An axis turns logarithmic in its tails if a few nodes would squeeze the middle 80% into less than this share of it.
_SQUEEZED = 0.05
_TWENTY = colormaps["tab20"](np.arange(20))
_CLUSTER_COLOURS = np.r_[_TWENTY[::2], _TWENTY[1::2], colormaps["tab20b"](np.arange(20).reshape(5, 4).T.ravel())]
_DENSITY_COLOURS = ListedColormap(colormaps["viridis"](np.linspace(0, 0.92, 256)))


class Embedding(NamedTuple):
    """The largest component of a graph, as its own eigenvectors place it."""

    nodes: Array  # their positions in the graph
    coordinates: Array  # two columns
    values: Array  # the component's smallest eigenvalues
    is_scaled: bool  # by the roots of the degrees
    size: int = 0  # the component's nodes, if `nodes` is a sample of them


def write_plot(path: Path, title: str, values: Array, nodes: int, embedding: Embedding, clusters: Array | None) -> None:
    """`values`, `nodes` and `clusters` are those of the whole graph."""
    figure = Figure(figsize=(11.5, 4.8), layout="constrained")
    figure.suptitle(title, parse_math=False)
    spectrum, scatter = figure.subplots(1, 2, width_ratios=(4, 5))
    shown = embedding.size or len(embedding.nodes)
    spectrum.plot(values, "o-", markersize=4, label="whole graph")
    if shown < nodes:
        spectrum.plot(embedding.values, "s-", markersize=4, label="largest component")
        spectrum.legend()
    spectrum.set(title="Smallest eigenvalues", xlabel="index", ylabel="eigenvalue")
    spectrum.xaxis.set_major_locator(MaxNLocator(integer=True))

    _draw_nodes(scatter, embedding.coordinates, None if clusters is None else clusters[embedding.nodes])
    subject = f"the largest component: {shown:,} of {nodes:,} nodes" if shown < nodes else f"{nodes:,} nodes"
    scatter.set_title(f"Embedding of {subject}")
    for number, axis in enumerate((scatter.xaxis, scatter.yaxis), 1):
        scale = "" if axis.get_scale() == "linear" else " (tails compressed)"
        axis.set_label_text(f"eigenvector {number}{' / √degree' if embedding.is_scaled else ''}{scale}")
    save_figure(figure, path)


def _draw_nodes(axes: Axes, coordinates: Array, clusters: Array | None) -> None:
    for name, column in zip("xy", coordinates.T, strict=True):
        _compress_outliers(axes, name, column)
    kept, counts = _one_node_a_cell(axes.transScale.transform(coordinates))
    x, y = coordinates[kept].T
    size = float(np.clip(400 / np.sqrt(len(kept)), 3, 30))
    dots = axes.scatter(x, y, s=size, linewidths=0, rasterized=len(kept) > 5000)
    if clusters is not None:
        dots.set_facecolor(_CLUSTER_COLOURS[clusters[kept] % len(_CLUSTER_COLOURS)].tolist())
        _add_legend(axes, np.flatnonzero(np.bincount(clusters)))
    elif len(coordinates) > _CROWDED_NODES:
        dots.set(array=counts, cmap=_DENSITY_COLOURS, norm=LogNorm(1, max(counts.max(), 10)))
        axes.figure.colorbar(dots, label="nodes at a dot")


def _compress_outliers(axes: Axes, name: str, column: Array) -> None:
    low, middle, high = np.quantile(column, (0.1, 0.5, 0.9))
    if not high - low < _SQUEEZED * np.ptp(column):
        return
    width = max(high - low, 1e-4 * np.ptp(column))

    def forward(values: Array) -> Array:
        return np.asarray(np.arcsinh((values - middle) / width))

    def inverse(places: Array) -> Array:
        return np.asarray(middle + width * np.sinh(places))

    # Evenly spaced ticks, each rounded to a fraction of its distance from the next.
    ticks = inverse(np.linspace(forward(column.min()), forward(column.max()), 11))
    digits = np.ceil(-np.log10(np.diff(ticks)[::2] / 2)).astype(int).tolist()
    rounded = list(map(round, ticks[1::2].tolist(), digits))
    getattr(axes, f"set_{name}scale")("function", functions=(forward, inverse))
    getattr(axes, f"set_{name}ticks")(rounded, [f"{tick + 0:g}" for tick in rounded])


def _one_node_a_cell(places: Array) -> tuple[Array, Array]:
    """A random node from each occupied cell of a grid, and the cells' counts, with the fullest last.

    Unlike a sample, this keeps every outlier.
    """
    spans = np.ptp(places, axis=0)
    cells = ((places - places.min(axis=0)) / np.where(spans > 0, spans, 1) * (_CELLS - 1)).astype(int) @ (_CELLS, 1)
    order, node_of = np.random.default_rng(0).permutation(len(cells)), np.zeros(_CELLS**2, int)
    node_of[cells[order]] = order
    counts = np.bincount(cells)
    occupied = np.flatnonzero(counts)
    occupied = occupied[np.argsort(counts[occupied], kind="stable")]
    return node_of[occupied], counts[occupied]


def _add_legend(axes: Axes, clusters: Array) -> None:
    """Unless two of the clusters share a colour."""
    colours = clusters % len(_CLUSTER_COLOURS)
    if len(set(colours)) == len(clusters):
        dots = [Line2D([], [], marker="o", linestyle="", color=_CLUSTER_COLOURS[colour]) for colour in colours]
        layout = {"ncols": -(-len(dots) // 16), "handletextpad": 0, "columnspacing": 0.3, "frameon": False}
        axes.legend(dots, map(str, clusters), title="cluster", loc="upper left", bbox_to_anchor=(1, 1), **layout)
