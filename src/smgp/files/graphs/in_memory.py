"""Edges from Python's sequences, NumPy's arrays and pandas' tables."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from smgp.core.tables import EdgeTable, NodeTable
from smgp.files.graphs.columns import choose_columns
from smgp.files.graphs.doubts import warn_of_other_readings
from smgp.files.graphs.edges import Edges, as_tables, weights_of, with_sides_apart
from smgp.files.graphs.node_ids import Numbered, number_values
from smgp.files.graphs.reading import Options, Reading

SAMPLE_ROWS = 1000


Built = tuple[NodeTable, EdgeTable, Reading]


def read_pairs(pairs: Any, weights: Any, nodes: Iterable[Hashable] | None, options: Options) -> Built:
    if hasattr(pairs, "columns"):
        raise TypeError("from_edges takes pairs of nodes; for a table, use from_pandas")
    if hasattr(pairs, "__array__") and (array := np.asarray(pairs)).ndim > 1:
        if array.ndim != 2 or array.shape[1] not in (2, 3):
            raise ValueError(f"an array of edges must have shape (m, 2) or (m, 3), not {array.shape}")
        sources, targets, own_weights = array[:, 0], array[:, 1], array[:, 2] if array.shape[1] == 3 else None
    else:
        sources, targets, own_weights = _unzipped(list(pairs))
    if weights is not None:
        weights = np.asarray(weights if hasattr(weights, "__array__") else list(weights))
        if own_weights is not None:
            raise ValueError("the edges have weights of their own, so do not pass `weights` too")
        if weights.shape != (len(sources),):
            raise ValueError(f"there are {len(sources)} edges, but the weights have shape {weights.shape}")
    ids, ends = number_values(sources, targets)
    # NaN is not equal to itself, so each one would be another node.
    missing = [
        position
        for position, node in enumerate(ids)
        if node is None or (isinstance(node, float | np.floating) and np.isnan(node))
    ]
    refuse_missing(np.isin(ends, missing).any(axis=0), "edge", 0)
    values = own_weights if weights is None else weights
    edges = Edges(
        ids, ends[0], ends[1], np.ones(len(sources)) if values is None else weights_of(values, "edge {}".format)
    )
    reading = Reading()
    return _built(with_sides_apart(edges, reading) if options.bipartite else edges, nodes, options, reading)


def _unzipped(rows: list[Any]) -> tuple[Any, Any, Any]:
    for position, row in enumerate(rows):
        if isinstance(row, str | bytes | dict | set) or not hasattr(row, "__len__") or len(row) not in (2, 3):
            raise ValueError(f"edge {position} must be (source, target) or (source, target, weight), not {row!r:.80}")
    weights = [row[2] if len(row) == 3 else 1.0 for row in rows] if any(len(row) == 3 for row in rows) else None
    return [row[0] for row in rows], [row[1] for row in rows], weights


def read_frame(frame: Any, nodes: Iterable[Hashable] | None, options: Options) -> Built:
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise TypeError(f"expected a pandas DataFrame, not {type(frame).__name__}")
    reading = Reading()
    sample = [list(map(str, row)) for row in frame.head(SAMPLE_ROWS).itertuples(index=False)]
    columns = choose_columns(list(map(str, frame.columns)), sample, options.wanted, reading)
    ends = [frame.iloc[:, position] for position in columns[:2]]
    refuse_missing(ends[0].isna().to_numpy() | ends[1].isna().to_numpy(), "row", 0)
    if options.text_ids:
        ends = [end.astype(str) for end in ends]
    # NumPy would turn dates into integers.
    numbered = number_values(*(end.to_numpy() if end.dtype.kind in "iuf" else end.tolist() for end in ends))
    weights = None if columns.weight is None else frame.iloc[:, columns.weight].to_numpy()
    return _built(table_edges(numbered, weights, 0, options, reading), nodes, options, reading)


def refuse_missing(is_missing: Any, unit: str, first: int) -> None:
    for position in np.flatnonzero(is_missing)[:1]:
        raise ValueError(f"{unit} {first + position}: a node is missing")


def table_edges(numbered: Numbered, weights: Any, first_row: int, options: Options, reading: Reading) -> Edges:
    """The edges of a table whose columns have types, with the warnings that an edge list would get."""
    ids, (sources, targets) = numbered
    values = np.ones(len(sources)) if weights is None else weights_of(weights, lambda row: f"row {first_row + row}")
    edges = Edges(ids, sources, targets, values)
    warn_of_other_readings(edges, options, reading)
    return with_sides_apart(edges, reading, options.team) if options.bipartite else edges


def _built(edges: Edges, nodes: Iterable[Hashable] | None, options: Options, reading: Reading) -> Built:
    """`nodes` come first, in their order, whether or not they have edges."""
    if nodes is not None:
        listed = nodes.tolist() if isinstance(nodes, np.ndarray) else nodes
        rows = {node: row for row, node in enumerate(dict.fromkeys(listed))}
        moved = np.fromiter((rows.setdefault(node, len(rows)) for node in edges.ids), np.int32)
        edges = edges._replace(ids=list(rows), sources=moved[edges.sources], targets=moved[edges.targets])
    return *as_tables(edges, options, reading), reading
