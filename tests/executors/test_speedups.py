"""What makes large solves quick must not change their answers."""

from contextlib import closing

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial import cKDTree
from support import DEVICES, adjacency_of, assert_eigenpairs

from smgp.executors import SoftwareExecutor, host_sparse
from smgp.executors.subspace import Subspace
from smgp.golden_models.cases import Case
from smgp.golden_models.device import ModelDevice
from smgp.golden_models.diff import compare
from smgp.hal import Format, MemoryMapper, Op
from smgp.hal.gpu import ordering

N = 6000


def pattern_of(kind):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(N), 8)
    points, order = rng.random((N, 2)), rng.permutation(N)
    cols = {
        "shuffled mesh": cKDTree(points).query(points, 8)[1].ravel(),
        "communities": order[np.argsort(order)[rows] // 100 * 100 + rng.integers(100, size=8 * N)],
        "band": (rows + rng.integers(9, size=8 * N)) % N,
        "random": rng.integers(N, size=8 * N),
    }[kind]
    matrix = sp.csr_array((rng.random(8 * N), (rows, cols)), shape=(N, N))
    return sp.csr_array(matrix + matrix.T)


PATTERNS = pytest.mark.parametrize(
    ("kind", "gains"), [("shuffled mesh", True), ("communities", True), ("band", False), ("random", False)]
)


@PATTERNS
@pytest.mark.parametrize("name", [name for name in DEVICES if name != "model"])
def test_a_gpu_reorders_the_rows_where_that_helps(open_hal, monkeypatch, name, kind, gains):
    orders, local_order = [], ordering.local_order
    monkeypatch.setattr(ordering, "local_order", lambda *given: orders.append(local_order(*given)) or orders[-1])
    for constant, value in {"CACHE_BYTES": 1000, "_CELL": 64, "_REACH": 256}.items():
        monkeypatch.setattr(ordering, constant, value)
    matrix, rng, device = pattern_of(kind), np.random.default_rng(0), open_hal(name).back_end
    pattern = {"indptr": matrix.indptr[None].astype(np.int32), "indices": matrix.indices[None].astype(np.int32)}
    shapes = {"values": (1, matrix.nnz), "x": (N, 8), "z": (N, 8), "out": (N, 8)}
    arrays = pattern | {name: rng.integers(-999, 999, shape, np.int32) for name, shape in shapes.items()}
    formats = dict.fromkeys(pattern, Format.INDEX)
    case = Case(Op.SPARSE_STEP, Format.Q8_24, arrays, (1, 2, 3), formats=formats, in_place="z")
    assert compare(device, ModelDevice(), case)[1] is None
    assert [order.memory is not None for order in orders] == [gains] * (device.info.kind == "gpu")


@PATTERNS
def test_the_hosts_bands_change_no_bit(monkeypatch, kind, gains):
    monkeypatch.setattr(host_sparse, "_NEAR_ROWS", 300)
    matrix = pattern_of(kind)
    x, z = np.random.default_rng(0).random((2, N, 50))
    expected, banded = (matrix @ x) * 2 + 5 * z + 3 * x, host_sparse.BandedMatrix(matrix)
    with host_sparse.new_threads() as threads:
        banded.step(threads, z, 2, 3, x, 5)
    np.testing.assert_array_equal(z, expected)
    assert isinstance(banded._bands[-1][0], slice) != gains


@pytest.mark.parametrize("format", [Format.FLOAT32, Format.FLOAT64])
@pytest.mark.parametrize("columns", [8, 24, 96, 104, 200])
def test_a_step_on_a_wide_block(device, format, columns):
    matrix, rng = pattern_of("random")[:300, :300], np.random.default_rng(0)
    pattern = {"indptr": matrix.indptr[None].astype(np.int32), "indices": matrix.indices[None].astype(np.int32)}
    shapes = {"values": (1, matrix.nnz), "diagonal": (1, 300), **dict.fromkeys(("x", "z", "out"), (300, columns))}
    arrays = pattern | {name: rng.standard_normal(shape).astype(format.storage) for name, shape in shapes.items()}
    case = Case(Op.SPARSE_STEP, format, arrays, (1, 2, 3), formats=dict.fromkeys(pattern, Format.INDEX), in_place="z")
    assert compare(device, ModelDevice(), case)[1] is None


def test_a_repeated_step_follows_its_changing_operands(hal):
    mapper = MemoryMapper(hal)
    addresses = {name: mapper.allocate(name, 1) for name in ("indptr", "indices", "values", "x", "out")}
    given = {
        "indptr": [0, 100, 100],
        "indices": [0] * 100,
        "values": [1.0] * 100,
        "x": [[1.0], [2.0]],
        "out": [[0.0]] * 2,
    }

    def send(**arrays):
        for name, values in arrays.items():
            mapper.to_device(addresses[name], values, "index" if name.startswith("ind") else "float32")

    send(**given)
    operand = hal.describe(Op.SPARSE_STEP, **{name: mapper.view(address) for name, address in addresses.items()})
    for change, expected in [({}, [100, 0]), ({"x": [[3.0], [5.0]]}, [300, 0]), ({"indptr": [0, 1, 100]}, [3, 297])]:
        send(**change)
        for _ in range(2):
            hal.execute(Op.SPARSE_STEP.opcode, Op.SPARSE_STEP.sub_opcode, operand=operand)
            assert mapper.from_device(addresses["out"]).ravel().tolist() == expected
    mapper.free(addresses["x"])
    with pytest.raises(ValueError, match="freed"):
        hal.execute(Op.SPARSE_STEP.opcode, Op.SPARSE_STEP.sub_opcode, operand=operand)


@pytest.mark.parametrize(("communities", "widens"), [(44, True), (20, False)])
def test_the_block_takes_in_a_cluster_that_it_nearly_holds(monkeypatch, communities, widens):
    widths, widen = [], Subspace.widen
    monkeypatch.setattr(Subspace, "widen", lambda self, width: (widths.append(width), widen(self, width)))
    graph = nx.planted_partition_graph(communities, 60, 0.9, 0.0005, seed=0)
    with closing(SoftwareExecutor()) as executor:
        assert_eigenpairs(executor, adjacency_of(graph), 32 if widens else 20)
    assert len(widths) == 1 + widens
    assert widths[-1] >= communities
