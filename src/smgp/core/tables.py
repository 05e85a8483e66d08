"""A graph's nodes and edges, in arrays. Both keep their number, or slot, for life."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from smgp.hal.formats import Array

_EDGE = np.dtype([("source", np.int32), ("target", np.int32), ("weight", np.float64), ("alive", np.bool_)])
# Edges added since the last sort are scanned instead, until there are this many.
_UNSORTED_EDGES = 2048


class NodeTable:
    """Nodes loaded in bulk cost nothing each until one is looked up by id."""

    def __init__(self, ids: Sequence[Hashable] = ()) -> None:
        self.ids = ids
        self.data: dict[int, dict[str, Any]] = {}
        self._removed: set[int] = set()
        self._serials: list[int] = []
        self._first_own_serial = 0

    def __len__(self) -> int:
        return len(self.ids) - len(self._removed)

    @cached_property
    def slot_of(self) -> dict[Hashable, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    def add(self, node_id: Hashable) -> int:
        if node_id not in self.slot_of:
            if not isinstance(self.ids, list):
                self.ids = list(self.ids)
            self.slot_of[node_id] = len(self.ids)
            self.ids.append(node_id)
        return self.slot_of[node_id]

    def remove(self, node_id: Hashable) -> None:
        slot = self.slot_of.pop(node_id)
        self._removed.add(slot)
        self.data.pop(slot, None)

    def living_ids(self) -> list[Hashable]:
        return list(self.slot_of if self._removed else self.ids)

    def serial(self, slot: int) -> int:
        """The number behind a node's vector: its slot in the graph that it was first added to."""
        inherited = len(self._serials)
        return self._serials[slot] if slot < inherited else self._first_own_serial + slot - inherited

    def subset(self, slots: list[int]) -> NodeTable:
        table = NodeTable([self.ids[slot] for slot in slots])
        table.data = _copied(self.data, slots)
        table._serials, table._first_own_serial = list(map(self.serial, slots)), self.serial(len(self.ids))
        return table

    def rows(self) -> Array:
        """Each slot's row in the graph's matrices."""
        alive = np.ones(len(self.ids), np.int32)
        alive[list(self._removed)] = 0
        return np.cumsum(alive, dtype=np.int32) - 1


class EdgeTable:
    def __init__(self, sources: Any = (), targets: Any = (), weights: Any = ()) -> None:
        self._storage = np.ones(len(sources), _EDGE)
        self._storage["source"], self._storage["target"], self._storage["weight"] = sources, targets, weights
        self._slots = self._living = len(sources)
        self.data: dict[int, dict[str, Any]] = {}
        self._sorted: dict[str, tuple[Array, Array]] = {}

    def __len__(self) -> int:
        return self._living

    def __contains__(self, slot: int) -> bool:
        return 0 <= slot < self._slots and bool(self._storage["alive"][slot])

    @property
    def records(self) -> Array:
        return self._storage[: self._slots]

    def living_slots(self) -> Array:
        return np.flatnonzero(self.records["alive"])

    def add(self, source: int, target: int, weight: float) -> int:
        if self._slots == len(self._storage):
            self._storage = np.concatenate([self._storage, np.zeros(max(16, self._slots // 2), _EDGE)])
        self._storage[self._slots] = source, target, weight, True
        self._slots += 1
        self._living += 1
        return self._slots - 1

    def remove(self, slots: Array) -> None:
        self._storage["alive"][slots] = False
        self._living -= len(slots)
        for slot in slots.tolist():
            self.data.pop(slot, None)

    def with_end(self, end: str, node: int) -> Array:
        """The living edges whose "source" or "target" is this node, oldest first."""
        ends = self.records[end]
        if end not in self._sorted or len(ends) - len(self._sorted[end][0]) > _UNSORTED_EDGES:
            order = np.argsort(ends, kind="stable")
            self._sorted[end] = order, ends[order]
        order, keys = self._sorted[end]
        start, stop = np.searchsorted(keys, np.array([node, node + 1], keys.dtype))
        slots = np.concatenate([order[start:stop], len(order) + np.flatnonzero(ends[len(order) :] == node)])
        return np.asarray(slots[self.records["alive"][slots]])

    def between(self, nodes: list[int]) -> EdgeTable:
        """The edges among these ascending node slots, renumbered by position."""
        records = self.records
        slots = np.flatnonzero(records["alive"] & np.isin(records["source"], nodes) & np.isin(records["target"], nodes))
        kept = records[slots]
        table = EdgeTable(
            np.searchsorted(nodes, kept["source"]), np.searchsorted(nodes, kept["target"]), kept["weight"]
        )
        table.data = _copied(self.data, slots.tolist()) if self.data else {}
        return table

    def matrix(self, rows: Array, n: int) -> sp.csr_array:
        """Of parallel edges the heaviest counts."""
        edges = self.records if self._living == self._slots else self.records[self.records["alive"]]
        sources, targets, weights = rows[edges["source"]], rows[edges["target"]], edges["weight"]
        summed = sp.csr_array((weights, (sources, targets)), shape=(n, n))
        # SciPy adds up parallel edges, so the rows that have any are done again.
        lengths = np.diff(summed.indptr)
        has_parallels = np.bincount(sources, minlength=n) > lengths
        if (redone := has_parallels[sources]).any():
            places = sources[redone].astype(np.int64) * n + targets[redone]
            order = np.argsort(places)
            firsts = np.flatnonzero(np.diff(places[order], prepend=-1))
            summed.data[np.repeat(has_parallels, lengths)] = np.maximum.reduceat(weights[redone][order], firsts)
        return summed


def _copied(data: dict[int, dict[str, Any]], slots: list[int]) -> dict[int, dict[str, Any]]:
    """The data of these slots, by position, with properties of its own."""
    return {
        position: {**data[slot], "properties": dict(data[slot]["properties"])}
        for position, slot in enumerate(slots)
        if slot in data
    }
