"""The rows of a block that a sparse product needs from other ranks, and their exchange."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from smgp.executors.arrays.base import Arrays, Block, Sparse
from smgp.executors.arrays.placement import CudaPlacement
from smgp.executors.ranks.mpi import MpiTeam
from smgp.executors.ranks.rows import Route, Rows
from smgp.hal.formats import Array


class Halo:
    """For the entries of a rank's rows that lie in other ranks' columns.

    It works on a short block of its own: first the rows that it sends, and then the ghost rows that it receives.
    With `direct`, that block is a CuPy array, which MPI reads and writes in the GPU's memory.
    """

    def __init__(
        self, local: Arrays, cols: Rows, entries: sp.csr_array, bound: float, direct: CudaPlacement | None
    ) -> None:
        assert isinstance(cols.team, MpiTeam)
        self._local, self._team, self._own = local, cols.team, cols.own
        self.entries, self._bound = entries, bound
        ghosts, places = cols.distinct(entries.indices)
        self._route = Route(cols, ghosts)
        self._sent = len(self._route.rows)
        self.size = self._sent + len(ghosts)
        self._direct = direct if self.size else None
        self._columns = (self._sent + places).astype(np.int32)
        self._packing = self._selecting(self._route.rows, self._own)
        self._key: object = None
        self._block: Block = None
        self._array: Any = None

    @cached_property
    def matrix(self) -> Sparse:
        """The entries, with the short block's rows for their columns."""
        shape = self.entries.shape[0], self.size
        return self._local.upload_sparse(
            sp.csr_array((self.entries.data, self._columns, self.entries.indptr), shape), self._bound
        )

    @cached_property
    def border(self) -> tuple[Sparse, Sparse, Sparse]:
        """For a symmetric matrix, in which each row that has such entries is also sent.

        The entries as a graph on the short block's rows; a matrix that picks a column's values for those rows; and one
        that takes results from them back to the rank's own.
        """
        rows, slots = np.unique(self._route.rows, return_index=True)
        slot_of = np.zeros(self._own, np.int32)
        slot_of[rows] = slots
        places = np.repeat(slot_of, np.diff(self.entries.indptr)), self._columns
        graph = sp.csr_array((self.entries.data, places), (self.size, self.size))
        back = sp.csr_array((np.ones(len(rows)), (rows, slots)), (self._own, self.size))
        # The ghost rows' results are dropped, so any row's value serves them.
        picking = self._selecting(np.pad(self._route.rows, (0, self.size - self._sent)), self._own)
        return self._local.upload_sparse(graph, 1.0), picking, self._local.upload_sparse(back, 1.0)

    @contextmanager
    def exchanging(self, x: Block) -> Iterator[Block]:
        """Gives the short block, which is complete when the context ends. Work within it overlaps the exchange."""
        local, route, block = self._local, self._route, self._block_like(x)
        sent, ghosts = local.between_rows(block, 0, self._sent), local.between_rows(block, self._sent, self.size)
        if self._sent:
            local.sparse_product(self._packing, sent, x)
        if self._direct is None:
            outgoing = np.ascontiguousarray(local.peek(sent))
            incoming = ghosts if local.is_host else np.empty(ghosts.shape, outgoing.dtype)
        else:
            self._direct.arrays.session.wait()
            outgoing, incoming = self._array[: self._sent], self._array[self._sent :]
        request = self._team.start_exchange(outgoing, route.received, incoming, route.sent)
        yield block
        local.flush()
        self._team.wait(request)
        if self._direct is None and incoming is not ghosts and len(incoming):
            local.store(ghosts, incoming)

    def _block_like(self, x: Block) -> Block:
        local, key = self._local, (x.shape[1], self._local.bound_of(x))
        if key == self._key:
            return self._block
        if self._direct is not None:
            if self._block is not None:
                self._direct.arrays.session.wait()  # its memory goes back to CuPy
                self._direct.arrays.session.free(self._block.view)
            self._array = self._direct.empty(self.size, x.shape[1])
            self._block = self._direct.block(self._array)
        else:
            if self._block is not None:
                local.free(self._block)
            self._block = local.empty(self.size, *key)
        self._key = key
        return self._block

    def _selecting(self, rows: Array, count: int) -> Sparse:
        matrix = sp.csr_array((np.ones(len(rows)), rows, np.arange(len(rows) + 1, dtype=np.int32)), (len(rows), count))
        return self._local.upload_sparse(matrix, 1.0)
