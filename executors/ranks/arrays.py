"""The primitives across ranks, over each rank's own.

A tall block is shared out by its `Rows`. Every rank holds the whole of any other block, and computes it again. Small
results are taken from rank 0, so that devices whose last bits differ still take the same steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from smgp.executors.arrays.base import Arrays, Block, ClampedError, Coarsening, Network, Sparse, Step
from smgp.executors.arrays.coarsening import coarsen
from smgp.executors.arrays.device import DeviceArrays
from smgp.executors.arrays.placement import CudaPlacement, cuda_index
from smgp.executors.ranks.halo import Halo, halos_for, split_entries
from smgp.executors.ranks.mpi import MpiTeam
from smgp.executors.ranks.rows import Rows
from smgp.executors.ranks.team import Team
from smgp.golden_models.memory import uniform_numbers
from smgp.hal.formats import Array

_SEED_STRIDE = 0x9E3779B9  # between the ranks' seeds


class SharedBlock(NamedTuple):
    own: Block
    rows: Rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.own.shape[1]


@dataclass
class SharedSparse:
    """A matrix with shared columns. `inner` has the entries in this rank's, and `halos` the others."""

    rows: Rows
    cols: Rows
    inner: Sparse
    halos: list[Halo]  # none if every rank holds all rows, so that the ranks' products are added up


def across(team: Team, local: Arrays) -> Arrays:
    """The primitives for a whole team. Collective."""
    return MpiArrays(team, local) if isinstance(team, MpiTeam) else local


def _own(block: Block) -> Block:
    return block.own if isinstance(block, SharedBlock) else block


def _exchanges(matrix: SharedSparse, x: Block, inner_work: Callable[[], None]) -> Iterator[tuple[Halo, Block]]:
    """Each halo that has entries, with its short block. The inner work overlaps the first exchange."""
    for halo in matrix.halos:
        with halo.exchanging(x) as block:
            if halo is matrix.halos[0]:
                inner_work()
        if not halo.is_empty:
            yield halo, block


class MpiArrays(Arrays):
    most_whole_rows = 1024

    def __init__(self, team: MpiTeam, local: Arrays) -> None:
        super().__init__(local.format, local.stats)
        self.team, self.local = team, local
        team.agree(format=local.format.value)
        self.is_gpu, self.is_host = map(bool, team.min([local.is_gpu, local.is_host]))
        self._direct = None
        if isinstance(local, DeviceArrays) and (index := cuda_index(local)) is not None and team.takes_cuda_arrays:
            self._direct = CudaPlacement(local, index, results_stay=True)

    @property
    def memory_bytes(self) -> int:
        sharers = 1 if self.local.is_gpu else self.team.size_on_host
        return int(self.team.size * self.team.min(self.local.memory_bytes // sharers))

    def narrowed(self, matrix: SharedSparse) -> tuple[Arrays, Sparse] | None:
        if not self.is_host or (found := self.local.narrowed(matrix.inner)) is None:
            return None
        assert isinstance(self.team, MpiTeam)
        halos = halos_for(found[0], matrix.cols, [halo.entries for halo in matrix.halos], 1.0, None)
        return MpiArrays(self.team, found[0]), SharedSparse(matrix.rows, matrix.cols, found[1], halos)

    def upload_sparse(self, matrix: sp.csr_array, bound: float) -> Sparse:
        return self.local.upload_sparse(matrix, bound)

    def upload_sparse_share(self, rows: int, cols: int, matrix: sp.csr_array, bound: float) -> Sparse:
        rows, cols = Rows.of(rows), Rows.of(cols)
        if not cols.is_shared:
            assert rows.moved is None
            return self.upload_sparse(matrix, bound)
        if not rows.is_shared:
            if cols.moved is not None:
                matrix = cols.moved.forward_rows(matrix.T.tocsr()).T.tocsr()
            return SharedSparse(rows, cols.placed, self.upload_sparse(matrix, bound), [])
        assert rows.moved is cols.moved is None
        inner, rounds = split_entries(matrix, cols)
        halos = halos_for(self.local, cols, rounds, bound, self._direct)
        return SharedSparse(rows, cols, self.upload_sparse(inner, bound), halos)

    def download_sparse(self, matrix: Sparse) -> sp.csr_array:
        """Of a shared matrix, the rows that this rank holds, numbered as they are placed."""
        if not isinstance(matrix, SharedSparse):
            return self.local.download_sparse(matrix)
        inner, outer = self.local.download_sparse(matrix.inner), reduce(add, (halo.entries for halo in matrix.halos))
        columns = inner.indices.astype(matrix.cols.index_type) + matrix.cols.first
        # Both ends of an edge must see the same rounding.
        return sp.csr_array((inner.data, columns, inner.indptr), outer.shape) + outer.astype(self.format.storage)

    def zeros(self, rows: int, cols: int, bound: float) -> Block:
        return self._new(rows, lambda count: self.local.zeros(count, cols, bound))

    def empty(self, rows: int, cols: int, bound: float) -> Block:
        return self._new(rows, lambda count: self.local.empty(count, cols, bound))

    def full(self, rows: int, cols: int, value: float) -> Block:
        return self._new(rows, lambda count: self.local.full(count, cols, value))

    def upload(self, values: Array, bound: float) -> Block:
        return self.local.upload(self.team.of_first(values.astype(np.float64, copy=False)), bound)

    def upload_share(self, rows: int, values: Array, bound: float) -> Block:
        if (move := Rows.of(rows).moved) is not None:
            values = move.forward(values.astype(np.float64, copy=False))
        return self._new(rows, lambda _: self.local.upload(values, bound))

    def download(self, block: Block) -> Array:
        """Of a shared block, this rank's rows as the caller dealt them."""
        values = self.local.peek(_own(block))
        self._raise_if_clamped()
        if not isinstance(block, SharedBlock):
            return self.team.of_first(values)
        return values if block.rows.moved is None else block.rows.moved.back(values)

    def store(self, out: Block, values: Array) -> None:
        self.local.store(_own(out), values)

    def columns(self, block: Block, start: int, stop: int) -> Block:
        part = self.local.columns(_own(block), start, stop)
        return block._replace(own=part) if isinstance(block, SharedBlock) else part

    def between_rows(self, block: Block, start: int, stop: int) -> Block:
        assert not isinstance(block, SharedBlock)
        return self.local.between_rows(block, start, stop)

    def random(self, out: Block, amplitude: float, seed: int) -> None:
        rank = self.team.rank if isinstance(out, SharedBlock) else 0
        self.local.random(_own(out), amplitude, (seed + rank * _SEED_STRIDE) % 2**32)

    def portable_random(self, out: Block, amplitude: float, seed: int) -> None:
        self.stats.host["random"] += 1
        rows, cols = out.shape
        values = uniform_numbers(seed, (rows.own, cols), rows.first) * (amplitude / 2**23)
        self.store(out, rows.placed_values(values))

    def steps(self, matrix: Sparse, out: Block, x: Block, step: Step, count: int, on_step: Callable[[], None]) -> None:
        target, source = out.own, x.own
        for _ in range(count):
            inner = partial(self.local.steps, matrix.inner, target, source, step, 1, on_step)
            for halo, ghosts in _exchanges(matrix, source, inner):
                self.local.sparse_product(halo.matrix, target, ghosts, 1.0, step.alpha)
            target, source = source, target

    def sparse_product(self, matrix: Sparse, out: Block, x: Block, gamma: float = 0.0, alpha: float = 1.0) -> None:
        local = self.local
        if not isinstance(matrix, SharedSparse):
            local.sparse_product(matrix, _own(out), x, gamma, alpha)
        elif not matrix.halos:
            assert not gamma
            self._add_up(out, lambda part: local.sparse_product(matrix.inner, part, x.own, 0.0, alpha))
        else:
            inner = partial(local.sparse_product, matrix.inner, out.own, x.own, gamma, alpha)
            for halo, ghosts in _exchanges(matrix, x.own, inner):
                local.sparse_product(halo.matrix, out.own, ghosts, 1.0, alpha)

    def laplacian_step(
        self, network: Network, out: Block, x: Block, step: Step, z: Block | None = None, divisor: Block | None = None
    ) -> None:
        local, (edges, shunts) = self.local, network
        if not isinstance(edges, SharedSparse):
            local.laplacian_step(network, out, x, step, z, divisor)
            return
        within = Network(edges.inner, _own(shunts))
        inner = partial(local.laplacian_step, within, out.own, x.own, step, _own(z), _own(divisor))
        for halo, ends in _exchanges(edges, x.own, inner):
            # The edges to other ranks are taken as differences too. Their two halves would cancel in float32.
            graph, picking, back = halo.border
            flows, picked = local.empty(ends.shape[0], ends.shape[1], 1.0), None
            if divisor is not None:
                picked = local.empty(ends.shape[0], 1, 1.0)
                local.sparse_product(picking, picked, divisor.own)
            local.laplacian_step(Network(graph), flows, ends, Step(step.alpha, 0.0, 0.0), divisor=picked)
            local.sparse_product(back, out.own, flows, 1.0)
            local.free(flows, *([] if picked is None else [picked]))

    def scale_rows(self, out: Block, x: Block, scale: Block, alpha: float = 1.0, divide: bool = False) -> None:
        self.local.scale_rows(_own(out), _own(x), _own(scale), alpha, divide)

    def row_norms(self, out: Block, x: Block) -> None:
        self.local.row_norms(_own(out), _own(x))

    def hardmax(self, x: Block) -> None:
        self.local.hardmax(_own(x))

    def coarsen(self, edges: Sparse, seed: int) -> Coarsening:
        """On the host, also where every rank holds the graph: devices could round it differently."""
        nodes = edges.rows if isinstance(edges, SharedSparse) else None
        return coarsen(self, self.download_sparse(edges), seed, nodes)

    def axpby(self, out: Block, alpha: float, x: Block, beta: float = 0.0) -> None:
        self.local.axpby(_own(out), alpha, _own(x), beta)

    def matmul(self, out: Block, a: Block, b: Block, subtract: bool = False) -> None:
        self.local.matmul(_own(out), _own(a), b, subtract)

    def inner_products(self, out: Block, x: Block, y: Block) -> None:
        if isinstance(x, SharedBlock):
            self._add_up(out, lambda part: self.local.inner_products(part, x.own, y.own))
        else:
            self.local.inner_products(out, x, y)

    def scale_columns(self, out: Block, x: Block, scale: Block) -> None:
        self.local.scale_columns(_own(out), _own(x), scale)

    def column_norms(self, x: Block, bound: float) -> Array:
        try:
            norms = self.local.column_norms(_own(x), bound)
        except ClampedError:  # the device's flag stays set, so all ranks raise it together
            norms = np.zeros(x.shape[1])
        self._raise_if_clamped()
        with np.errstate(over="ignore"):
            return np.sqrt(self.team.sum(norms**2)) if isinstance(x, SharedBlock) else self.team.of_first(norms)

    def resolution(self, block: Block) -> float:
        return self.local.resolution(_own(block))

    def free(self, *blocks: Block) -> None:
        self.local.free(*map(_own, blocks))

    def forgive_clamping(self) -> bool:
        return self.format.is_fixed and bool(self.team.max(self.local.forgive_clamping()))

    def close(self) -> None:
        if self._direct is not None and self._direct.arrays.session.hal.back_end.is_open:
            self._direct.arrays.session.wait()  # the halos' memory goes back to CuPy
        self.local.close()

    def _new(self, rows: int, make: Callable[[int], Block]) -> Block:
        if isinstance(rows, Rows) and rows.is_shared:
            return SharedBlock(make(rows.placed.own), rows)
        return make(rows)

    def _add_up(self, out: Block, compute: Callable[[Block], None]) -> None:
        """out = the sum, in float64, of what each rank computes into a block like it."""
        if math.prod(out.shape):
            part = self.local.empty(out.shape[0], out.shape[1], self.local.bound_of(out))
            compute(part)
            self.local.store(out, self.team.sum(self.local.peek(part)))
            self.local.free(part)

    def _raise_if_clamped(self) -> None:
        if self.format.is_fixed and self.team.max(self.local.has_clamped()):
            raise ClampedError(f"a result outgrew the range of {self.format}")
