"""An error on one rank is raised on all, and leaves none waiting."""

import pickle
import time

import numpy as np
import pytest
import scipy.sparse as sp
from hard_graphs import grid
from mpi_ranks import own_rows

from smgp import ConvergenceError, DeviceNotFoundError, HWExecutor, SoftwareExecutor, SpectralMethods
from smgp.executors.ranks.mpi import team_of
from smgp.hal import registry
from smgp.hal.device import DeviceInfo
from smgp.linalg import eigsh, svds

GRAPH = sp.csr_array(grid(40, 50), dtype=float)


def assert_all_raise(ranks, job, kind, message):
    errors = ranks.outcomes(job)
    assert [type(error) for error in errors] == [kind] * ranks.count, errors
    assert len(set(map(str, errors))) == 1
    assert message in str(errors[0])
    assert ranks.run(lambda comm: SoftwareExecutor(comm=comm).eigenpairs(own_rows(GRAPH, comm), 1).components)[0] == 1


def test_a_bad_weight_is_named_by_its_row_in_the_whole_matrix(start_ranks):
    bad = GRAPH.copy()
    bad[1500, 1501] = -2

    def job(comm):
        SoftwareExecutor(comm=comm).eigenpairs(own_rows(bad, comm), 3)

    assert_all_raise(start_ranks(3), job, ValueError, "the weight -2 is negative at row 1500, column 1501")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda comm: {"adjacency": GRAPH}, "each rank must pass its own rows"),
        (lambda comm: {"adjacency": own_rows(GRAPH, comm)[:, comm.rank :]}, "(667, 1999)"),
        (lambda comm: {"adjacency": 3.0} if comm.rank else {}, "(666, 2000), (), ()"),
        (lambda comm: {"k": 3 + (comm.rank == 2)}, "the same k, but rank 0 has 3 and rank 2 has 4"),
        (lambda comm: {"k": 3 * (comm.rank != 1)}, "from 1 to 10,000, not 0"),
        (lambda comm: {"normalized": bool(comm.rank)}, "the same normalized"),
        (lambda comm: {"v0": np.ones(666)} if not comm.rank else {}, "the same v0"),
        (lambda comm: {"v0": np.ones(2000)}, "it needs 666 rows"),
        (lambda comm: {"v0": own_rows(np.ones((2000, 1 + comm.rank)), comm)}, "the same number of columns in v0"),
        (lambda comm: {"v0": own_rows(np.r_[np.ones(1999), np.nan], comm)}, "is NaN"),
    ],
)
def test_bad_arguments(start_ranks, arguments, message):
    def job(comm):
        SoftwareExecutor(comm=comm).eigenpairs(**{"adjacency": own_rows(GRAPH, comm), "k": 3} | arguments(comm))

    assert_all_raise(start_ranks(3), job, ValueError, message)


@pytest.mark.parametrize("tcp", [False, True])
@pytest.mark.parametrize(("failing", "step"), [({0}, 1), ({2}, 7), ({1, 2}, 20)])
def test_a_lack_of_memory_in_the_middle_of_a_solve(start_ranks, failing, step, tcp):
    def job(comm):
        def progress(progress):
            if comm.rank in failing and progress.steps == step:
                raise MemoryError("no room")

        SoftwareExecutor(comm=comm).eigenpairs(own_rows(GRAPH, comm), 3, progress=progress)

    assert_all_raise(start_ranks(3, tcp), job, MemoryError, "no room")


@pytest.mark.parametrize("late", [0, 1, 2])
@pytest.mark.parametrize(("sums", "first"), [((2, 2, 2), 0), ((3, 2, 2), 1), ((3, 3, 2), 2)])
def test_which_error_is_raised_does_not_depend_on_timing(start_ranks, late, sums, first):
    def job(comm):
        team = team_of(comm)
        with team.together():
            for _ in range(sums[comm.rank]):
                time.sleep(0.02 * (comm.rank == late))
                team.of_first(np.zeros(100_000 if late else 1))
            raise ValueError(f"from rank {comm.rank}")

    assert_all_raise(start_ranks(3), job, ValueError, f"from rank {first}")


def test_an_error_that_cannot_be_pickled(start_ranks):
    def job(comm):
        def progress(_):
            if comm.rank == 1:
                raise LookupError(lambda: None)

        try:
            SoftwareExecutor(comm=comm).eigenpairs(own_rows(GRAPH, comm), 3, progress=progress)
        except Exception as error:
            return type(error), str(error)[:11]

    assert start_ranks(2).run(job)[0] == (RuntimeError, "LookupError")


def test_a_solve_that_cannot_fit_is_refused_for_each_ranks_share(start_ranks):
    def job(comm):
        SoftwareExecutor(comm=comm).eigenpairs(sp.csr_array((5_000_000, 10_000_000)), 10_000)

    errors = start_ranks(2).outcomes(job)
    assert all(isinstance(error, MemoryError) for error in errors)
    assert "of 10,000,000 rows on 2 ranks, each needs about 1,200.0 GB" in str(errors[1])


def test_each_rank_has_its_own_rows_of_a_partial_result(start_ranks):
    def job(comm):
        SoftwareExecutor(comm=comm).eigenpairs(own_rows(GRAPH, comm, [0, 300, 2000]), 3, tol=1e-15)

    errors = start_ranks(2).outcomes(job)
    assert [type(error) for error in errors] == [ConvergenceError] * 2
    assert [error.partial.vectors.shape for error in errors] == [(300, 3), (1700, 3)]


def test_devices(start_ranks):
    def missing(comm):
        HWExecutor("model:3" if comm.rank else "model", comm=comm)

    def two_formats(comm):
        executor = HWExecutor("model", format="float32" if comm.rank else "float64", comm=comm)
        executor.eigenpairs(own_rows(GRAPH, comm), 2)

    assert_all_raise(start_ranks(2), missing, DeviceNotFoundError, "'model:3' is not available")
    assert_all_raise(start_ranks(2), two_formats, ValueError, "the same format")


@pytest.mark.parametrize(
    "work",
    [
        lambda executor, rows: svds(rows, 2, executor=executor),
        lambda executor, rows: eigsh(GRAPH, 2, executor=executor),
        lambda executor, rows: executor.eigenpairs_batch([GRAPH], 2),
        lambda executor, rows: SpectralMethods(rows, 2, executor).compute_laplacian(),
        lambda executor, rows: SpectralMethods(rows, 2, executor).graph_fourier_transform(np.ones(1000)),
        lambda executor, rows: SpectralMethods(rows, 2, executor).inverse_graph_fourier_transform(np.ones(2)),
        lambda executor, rows: SpectralMethods(rows, 2, executor).graph_wavelet_transform(np.ones(1000)),
    ],
)
def test_work_that_would_take_a_ranks_rows_for_the_whole_is_refused(start_ranks, work):
    def job(comm):
        work(SoftwareExecutor(comm=comm), own_rows(GRAPH, comm))

    assert_all_raise(start_ranks(2), job, ValueError, "use an executor without `comm`")


def test_what_is_no_communicator_or_block(start_ranks):
    with pytest.raises(TypeError, match="must be an mpi4py communicator"):
        SoftwareExecutor(comm=4)
    for job, message in (
        (lambda comm: SpectralMethods("graph", 2, SoftwareExecutor(comm=comm)), "its own rows"),
        (lambda comm: pickle.dumps(SoftwareExecutor(comm=comm)), "cannot be pickled"),
        (lambda comm: pickle.dumps(HWExecutor("model", comm=comm)), "cannot be pickled"),
    ):
        assert_all_raise(start_ranks(2), job, TypeError, message)


def test_a_part_of_the_world_solves_by_itself(start_ranks):
    def job(comm):
        part = comm.Split(comm.rank % 2)
        return SoftwareExecutor(comm=part).eigenpairs(own_rows(GRAPH, part), 2 + comm.rank % 2).values

    values = start_ranks(3).run(job)
    assert list(map(len, values)) == [2, 3, 2]
    np.testing.assert_allclose(values[0], values[1][:2], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cuda", ["cuda", "cuda:1", "cuda"]),
        (None, ["cuda", "cuda:1", "cuda"]),
        ("cuda:1", ["cuda:1"] * 3),
        ("opencl", ["opencl", "opencl:2", "opencl"]),
        ("model", ["model"] * 3),
        ("card", ["/dev/smgpu0", "/dev/smgpu1", "/dev/smgpu0"]),
    ],
)
def test_ranks_take_a_hosts_devices_in_turn(monkeypatch, name, expected):
    kinds = {"cuda": "gpu", "cuda:1": "gpu", "opencl": "gpu", "opencl:1": "cpu", "opencl:2": "gpu", "model": "model"}
    kinds |= dict.fromkeys(["/dev/smgpu0", "/dev/smgpu1"] if name == "card" else [], "card")
    present = [DeviceInfo(device, "", kind, None, (), 0, 0) for device, kind in kinds.items()]

    class BackEnd(str):
        def discover(self):
            return [info for info in present if info.name.startswith(self) or info.kind == self]

    monkeypatch.setattr(registry, "_load", BackEnd)
    assert [registry.device_in_turn(name, turn) for turn in range(3)] == expected
