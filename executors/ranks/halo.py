"""The rows of a block that a sparse product needs from other ranks, and their exchange."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from smgp.executors.arrays.base import Arrays, Block, Sparse
from smgp.executors.arrays.placement import CudaPlacement
from smgp.executors.ranks.mpi import MpiTeam
from smgp.executors.ranks.rows import Route, Rows, index_type
from smgp.hal.formats import Array

# Without locality a rank sends all its rows to every other, and gets all theirs. It then exchanges with a few ranks at
# a time, so that it holds about this many times its own rows. A smaller halo than the least is not worth more rounds.
_ROUND_GROWTH, _LEAST_ROUND_ROWS = 2, 100_000


def split_entries(matrix: sp.csr_array, cols: Rows) -> tuple[sp.csr_array, list[sp.csr_array]]:
    """The entries in this rank's columns, counted from its first, and the others by their round. Collective."""
    team, is_inner = cols.team, (matrix.indices >= cols.first) & (matrix.indices < cols.first + cols.own)
    inner, outer = _part(matrix, is_inner, cols.first, cols.own), _part(matrix, ~is_inner, 0, cols)
    sent_and_received = 2 * team.sum(len(cols.distinct(outer.indices)[0])) if team.size > 2 else 0
    count = math.ceil(sent_and_received / max(_ROUND_GROWTH * cols, _LEAST_ROUND_ROWS * team.size))
    if count <= 1:
        return inner, [outer]
    count = min(count + 1, team.size)  # a rank's turn with itself is empty
    # Two ranks get the same round for each other, and each round has about as many of a rank's partners.
    rounds = (np.arange(team.size) + team.rank) % team.size % count
    entry_rounds = rounds.astype(np.int16)[np.searchsorted(cols.starts[1:], outer.indices, "right")]
    return inner, [_part(outer, entry_rounds == turn, 0, cols) for turn in range(count)]


def halos_for(
    local: Arrays, cols: Rows, rounds: list[sp.csr_array], bound: float, direct: CudaPlacement | None
) -> list[Halo]:
    """One for each round's entries. They use the same memory in turn."""
    buffer = _Buffer(local, direct)
    return [Halo(local, cols, entries, bound, buffer) for entries in rounds]


class _Buffer:
    """A block that is kept between exchanges. With `direct` it is a CuPy array, which MPI reads and writes itself."""

    def __init__(self, local: Arrays, direct: CudaPlacement | None) -> None:
        self._local, self._direct, self.rows = local, direct, 0
        self._key: object = None
        self._block: Block = None
        self.array: Any = None

    @property
    def direct(self) -> CudaPlacement | None:
        return self._direct if self.rows else None

    def like(self, x: Block) -> Block:
        local, key = self._local, (x.shape[1], self._local.bound_of(x))
        if key == self._key:
            return self._block
        if self.direct is not None:
            if self._block is not None:
                self.direct.arrays.session.wait()  # its memory goes back to CuPy
                self.direct.arrays.session.free(self._block.view)
            self.array = self.direct.empty(self.rows, x.shape[1])
            self._block = self.direct.block(self.array)
        else:
            if self._block is not None:
                local.free(self._block)
            self._block = local.empty(self.rows, *key)
        self._key = key
        return self._block


class Halo:
    """For entries of a rank's rows that lie in other ranks' columns.

    It works on a short block: first the rows that it sends, and then the ghost rows that it receives.
    """

    def __init__(self, local: Arrays, cols: Rows, entries: sp.csr_array, bound: float, buffer: _Buffer) -> None:
        assert isinstance(cols.team, MpiTeam)
        self._local, self._team, self._own = local, cols.team, cols.own
        self._width, self._bound, self._buffer = int(cols), bound, buffer
        ghosts, places = cols.distinct(entries.indices)
        self._ghosts, self.is_empty = ghosts.astype(cols.index_type), not entries.nnz
        self._route = Route(cols, ghosts)
        self._sent = len(self._route.rows)
        self.size = self._sent + len(ghosts)
        buffer.rows = max(buffer.rows, self.size)
        columns = (self._sent + places).astype(np.int32, copy=False)
        self._short = sp.csr_array((entries.data, columns, entries.indptr), (entries.shape[0], self.size))
        self._packing = self._selecting(self._route.rows, self._own)

    @property
    def entries(self) -> sp.csr_array:
        """With the whole matrix's columns."""
        short = self._short
        columns = self._ghosts[short.indices - self._sent]
        return sp.csr_array((short.data, columns, short.indptr), (short.shape[0], self._width))

    @cached_property
    def matrix(self) -> Sparse:
        """The entries, with the short block's rows for their columns."""
        return self._local.upload_sparse(self._short, self._bound)

    @cached_property
    def border(self) -> tuple[Sparse, Sparse, Sparse]:
        """For a symmetric matrix, in which each row that has such entries is also sent.

        The entries as a graph on the short block's rows; a matrix that picks a column's values for those rows; and one
        that takes results from them back to the rank's own.
        """
        rows, slots = np.unique(self._route.rows, return_index=True)
        slot_of = np.zeros(self._own, np.int32)
        slot_of[rows] = slots
        places = np.repeat(slot_of, np.diff(self._short.indptr)), self._short.indices
        graph = sp.csr_array((self._short.data, places), (self.size, self.size))
        back = sp.csr_array((np.ones(len(rows)), (rows, slots)), (self._own, self.size))
        # The ghost rows' results are dropped, so any row's value serves them.
        picking = self._selecting(np.pad(self._route.rows, (0, self.size - self._sent)), self._own)
        return self._local.upload_sparse(graph, 1.0), picking, self._local.upload_sparse(back, 1.0)

    @contextmanager
    def exchanging(self, x: Block) -> Iterator[Block]:
        """Gives the short block, which is complete when the context ends. Work within it overlaps the exchange."""
        local, route, direct = self._local, self._route, self._buffer.direct
        block = local.between_rows(self._buffer.like(x), 0, self.size)
        sent, ghosts = local.between_rows(block, 0, self._sent), local.between_rows(block, self._sent, self.size)
        if self._sent:
            local.sparse_product(self._packing, sent, x)
        if direct is None:
            outgoing = np.ascontiguousarray(local.peek(sent))
            incoming = ghosts if local.is_host else np.empty(ghosts.shape, outgoing.dtype)
        else:
            direct.arrays.session.wait()
            outgoing, incoming = self._buffer.array[: self._sent], self._buffer.array[self._sent : self.size]
        request = self._team.start_exchange(outgoing, route.received, incoming, route.sent)
        yield block
        local.flush()
        self._team.wait(request)
        if direct is None and incoming is not ghosts and len(incoming):
            local.store(ghosts, incoming)

    def _selecting(self, rows: Array, count: int) -> Sparse:
        matrix = sp.csr_array((np.ones(len(rows)), rows, np.arange(len(rows) + 1, dtype=np.int32)), (len(rows), count))
        return self._local.upload_sparse(matrix, 1.0)


def _part(matrix: sp.csr_array, is_kept: Array, first: int, width: int) -> sp.csr_array:
    """Some of a matrix's entries, with their columns counted from `first`."""
    kept = np.flatnonzero(is_kept)
    columns = (matrix.indices[kept] - first).astype(index_type(width), copy=False)
    starts = kept.searchsorted(matrix.indptr).astype(np.int32)
    return sp.csr_array((matrix.data[kept], columns, starts), (matrix.shape[0], int(width)))
