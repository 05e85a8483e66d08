"""Subgraph matching: tables of partial matches grow a column at a time, depth first, in pieces of bounded size."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from smgp.executors.base import Executor
from smgp.executors.discrete.match_plan import Query, Step, plan
from smgp.executors.limits import require_memory
from smgp.executors.ranks.rows import entry_rows
from smgp.executors.session import DeviceSession
from smgp.executors.stats import Stats
from smgp.hal.formats import Array
from smgp.hal.isa import MAX_MATCHED, Op, View

MAX_PATTERN_NODES = MAX_MATCHED - 1  # the root takes a column
TABLE_WORDS = 1 << 20
# Of a match once it is a dict, and of each of its nodes.
_MATCH_BYTES, _NODE_BYTES = 160, 56


def find_matches(executor: Executor, query: Query) -> Array:
    """A row of graph nodes for each injective match, in lexicographic order. The pattern has a node or more."""
    width = len(query.labels)
    found, count = [np.empty((0, width), np.int32)], 0
    with executor.offload("rewrite") as device:
        executor.stats.host["plan_match"] += 1
        if _is_hopeless(query):
            return found[0]
        steps = plan(query)
        tables = _HostTables(executor.stats, query) if device is None else _DeviceTables(device, query)
        columns = 1 + np.argsort([step.node for step in steps])
        for table in _descend(tables, tables.root(), steps):
            found.append(tables.download(table)[:, columns])
            count += len(found[-1])
            remedy = "narrow the pattern with labels, relations or constraints"
            require_memory(count * (_MATCH_BYTES + _NODE_BYTES * width), f"the first {count:,} matches", remedy)
    executor.stats.host["sort_matches"] += 1
    matches = np.concatenate(found)
    return matches[np.lexsort(matches.T[::-1])]


def _is_hopeless(query: Query) -> bool:
    return (
        len(query.labels) > query.nodes
        or not all(pairs.nnz for pairs in query.pairs)
        or not all(query.allowed(node).any() for node in range(len(query.labels)))
    )


def _descend(tables: _HostTables | _DeviceTables, table: Any, steps: list[Step]) -> Iterator[Any]:
    if not steps:
        yield table
        return
    for grown in tables.grow(table, steps[0]):
        yield from _descend(tables, grown, steps[1:])


def _capacity(columns: int) -> int:
    return max(1, TABLE_WORDS // columns)


def _root_edges(query: Query, node: int) -> tuple[Array, Array]:
    allowed = np.flatnonzero(query.allowed(node)).astype(np.int32)
    return np.append(np.zeros(query.nodes + 1, np.int32), len(allowed)), allowed


class _DeviceEdges(NamedTuple):
    operands: dict[str, View]
    targets: Array
    longest_row: int


class _DeviceTables:
    """Uploads each array of the graph when it is first needed, and once."""

    def __init__(self, device: DeviceSession, query: Query) -> None:
        self._device = device
        self._query = query
        self._progress = device.zeros(1, 3)
        self._from_root: dict[tuple[int, int] | None, _DeviceEdges] = {}
        self._by_direction: dict[bool, _DeviceEdges] = {}
        self._labels: dict[tuple[bool, int], View] = {}

    def root(self) -> View:
        return self._device.upload_indices(np.array([self._query.nodes]))

    def download(self, table: View) -> Array:
        return self._device.download(table)

    def grow(self, table: View, step: Step) -> Iterator[View]:
        """Each piece is overwritten by the next."""
        edges = self._edges(step.incoming) if step.anchor else self._root_edges(step.node)
        arguments = edges.operands | self._label_arguments(step) | {"anchor": step.anchor, "relation": step.relation}
        shape = min(table.rows * edges.longest_row, _capacity(table.cols + 1)), table.cols + 1
        buffers = [self._device.zeros(*shape) for _ in range(2 if step.closing else 1)]
        start = 0
        while table.rows:
            grown, row, start = self._run(Op.EXTEND, table, buffers[0], start=start, **arguments)
            table = table.between_rows(row, table.rows)
            for source, target, relation in step.closing:
                if grown.rows:
                    buffers.reverse()
                    link = {"anchor": source, "other": target, "relation": relation}
                    grown, _, _ = self._run(Op.FILTER, grown, buffers[0], **link, **self._edges(False).operands)
            if grown.rows:
                yield grown
        self._device.free(*buffers)

    def _run(self, op: Op, x: View, out: View, **arguments: Any) -> tuple[View, int, int]:
        """The rows written, and the row and entry to go on from."""
        self._device.run(op, x=x, progress=self._progress, out=out, **arguments)
        written, row, entry = self._device.download(self._progress)[0].tolist()
        return out.between_rows(0, written), row, entry

    def _root_edges(self, node: int) -> _DeviceEdges:
        label = self._query.labels[node]
        if label not in self._from_root:
            self._from_root[label] = self._upload(*_root_edges(self._query, node))
        return self._from_root[label]

    def _edges(self, incoming: bool) -> _DeviceEdges:
        if incoming not in self._by_direction:
            sides = [pairs.T.tocsr() if incoming else pairs for pairs in self._query.pairs]
            stacked = sp.hstack(sides, format="csr")
            relations, targets = np.divmod(stacked.indices, self._query.nodes)
            edges = self._by_direction[incoming] = self._upload(stacked.indptr, targets)
            if len(sides) > 1:
                edges.operands["relations"] = self._device.upload_indices(relations)
        return self._by_direction[incoming]

    def _upload(self, indptr: Array, targets: Array) -> _DeviceEdges:
        operands = {"indptr": self._device.upload_indices(indptr), "indices": self._device.upload_indices(targets)}
        return _DeviceEdges(operands, targets, int(np.diff(indptr).max()))

    def _label_arguments(self, step: Step) -> dict[str, Any]:
        if not step.anchor or (label := self._query.labels[step.node]) is None:
            return {}
        labelling, code = label
        if (key := (step.incoming, labelling)) not in self._labels:
            codes = self._query.labellings[labelling][self._edges(step.incoming).targets]
            self._labels[key] = self._device.upload_indices(codes)
        return {"labels": self._labels[key], "label": code}


class _HostTables:
    """A table is stored transposed, so that each of its columns is contiguous."""

    def __init__(self, stats: Stats, query: Query) -> None:
        self._stats = stats
        self._query = query
        self._choices: dict[int, tuple[Array, Array]] = {}
        self._keys: dict[int, Array] = {}

    def root(self) -> Array:
        return np.array([[self._query.nodes]], np.int32)

    def download(self, table: Array) -> Array:
        return table.T

    def grow(self, table: Array, step: Step) -> Iterator[Array]:
        indptr, indices = self._edges(step)
        row_ends = indptr[table[step.anchor] + 1]
        # The candidates of all rows are numbered in one sequence, which is cut into pieces.
        ends = np.cumsum(row_ends - indptr[table[step.anchor]], dtype=np.int64)
        to_entry, capacity = row_ends - ends, _capacity(len(table) + 1)
        for begin in range(0, ends[-1], capacity):
            self._stats.host["extend"] += 1
            end = min(begin + capacity, ends[-1])
            first, last = np.searchsorted(ends, [begin + 1, end])
            rows = np.repeat(
                np.arange(first, last + 1), np.diff(np.minimum(ends[first : last + 1], end), prepend=begin)
            )
            nodes = indices[np.arange(begin, end) + to_entry[rows]]
            grown = np.vstack([table.take(rows, axis=1), nodes], dtype=np.int32)
            grown = grown.compress((grown[1:-1] != nodes).all(axis=0), axis=1)
            for source, target, relation in step.closing:
                self._stats.host["filter"] += 1
                grown = grown.compress(self._are_pairs(relation, grown[source], grown[target]), axis=1)
            if grown.size:
                yield grown

    def _edges(self, step: Step) -> tuple[Array, Array]:
        """The CSR pattern of just the edges that this step can follow."""
        if step.node not in self._choices and not step.anchor:
            self._choices[step.node] = _root_edges(self._query, step.node)
        elif step.node not in self._choices:
            pairs = self._query.pairs[step.relation]
            pairs = pairs.T.tocsr() if step.incoming else pairs
            fits = self._query.allowed(step.node)[pairs.indices]
            self._choices[step.node] = np.append(0, np.cumsum(fits))[pairs.indptr], pairs.indices[fits]
        return self._choices[step.node]

    def _are_pairs(self, relation: int, sources: Array, targets: Array) -> Array:
        if relation not in self._keys:
            pairs = self._query.pairs[relation]
            self._keys[relation] = entry_rows(pairs).astype(np.int64) << 32 | pairs.indices
        keys, wanted = self._keys[relation], sources.astype(np.int64) << 32 | targets
        return np.asarray(keys.take(np.searchsorted(keys, wanted), mode="clip") == wanted)
