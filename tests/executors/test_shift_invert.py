"""Lanczos's method on a factorisation: where it is chosen, and that it hands over whatever it cannot settle."""

import os

import numpy as np
import pytest
import scipy.sparse as sp
from hard_graphs import (
    KINDS,
    RTOL,
    grid,
    hard_case,
    path,
    relative_errors,
    solve_noting_warnings,
    spectrum_of,
    symmetric,
)

from smgp import SoftwareExecutor
from smgp.executors.arrays import host_threads
from smgp.executors.arrays.host import HostArrays
from smgp.executors.solvers import dense, factorisation, lowest, shift_invert
from smgp.linalg import eigsh


@pytest.fixture(autouse=True)
def as_if_too_large_for_lapack(monkeypatch):
    monkeypatch.setattr(dense, "_MAX_ROWS", 0)


def spider(legs, length, spread=0.0):
    """Its second eigenvalue occurs once for each leg but one. `spread` sets the copies apart."""
    weights = 1 + spread * np.random.default_rng(legs).random(legs)
    spokes = symmetric(np.arange(legs) * length, np.full(legs, legs * length), weights, legs * length + 1)
    return sp.block_diag([path(length)] * legs + [sp.csr_array((1, 1))], format="csr") + spokes


def method_of_right_answer(adjacency, k, **options):
    pairs = SoftwareExecutor().eigenpairs(adjacency, k, **options)
    assert relative_errors(pairs.values, spectrum_of(adjacency, True)).max() <= RTOL
    np.testing.assert_allclose(pairs.vectors.T @ pairs.vectors, np.eye(k), rtol=0, atol=1e-12)
    return pairs.method


@pytest.mark.parametrize(
    ("adjacency", "k"),
    [
        (grid(20, 20), 12),
        (spider(4, 60), 9),
        (sp.block_diag([grid(9, 14), path(70), sp.csr_array((1, 1))]), 8),
        (sp.block_diag([path(50), path(60), path(70)]) + symmetric([9, 70], [60, 150], [1e-9, 3e-9], 180), 8),
        (path(11), 11),
    ],
    ids=["double eigenvalues", "triple ones", "components", "weak bridges", "the whole spectrum"],
)
def test_sparse_factors_are_used(adjacency, k):
    assert method_of_right_answer(adjacency, k) == "shift-invert"


def test_more_copies_than_the_block_holds_go_to_another_strategy():
    assert method_of_right_answer(spider(9, 20), 12) != "shift-invert"


@pytest.mark.parametrize("spread", [1e-3, 3e-2, 0.3])
@pytest.mark.parametrize("k", [3, 6])
def test_a_tight_cluster_is_resolved_or_handed_over(spread, k):
    adjacency = spider(12, 20, spread)
    values = SoftwareExecutor().eigenpairs(adjacency, k, tol=1e-5).values
    assert relative_errors(values, spectrum_of(adjacency, True)).max() <= RTOL


def test_values_too_tiny_to_resolve_get_a_second_try():
    adjacency, k, normalized = hard_case(270, 900)
    assert not solve_noting_warnings(SoftwareExecutor(), adjacency, k, normalized=normalized, tol=1e-5)[1]


def test_a_full_basis_hands_over(monkeypatch):
    monkeypatch.setattr(shift_invert, "_SPARE_BASIS", 0)
    assert method_of_right_answer(grid(12, 15), 3) != "shift-invert"


def test_inexact_solves_are_noticed(monkeypatch):
    monkeypatch.setattr(
        lowest, "Factorisation", lambda matrix, stats: factorisation.Factorisation(1.01 * matrix, stats)
    )
    assert method_of_right_answer(grid(12, 15), 4) != "shift-invert"


def test_nothing_is_factorised_without_room(monkeypatch):
    monkeypatch.setattr(shift_invert, "_UNCHECKED_ELEMENTS", 0)
    monkeypatch.setattr(HostArrays, "memory_bytes", 200_000)
    assert method_of_right_answer(grid(12, 15), 4) != "shift-invert"


def test_hubs_and_expanders_are_not_cheap_to_factorise():
    expander = symmetric(np.repeat(np.arange(3000), 4), np.random.default_rng(0).integers(3000, size=12_000), 1, 3000)
    verdicts = [factorisation.is_cheap_to_factorise(graph, 16) for graph in (grid(60, 50), spider(3000, 1), expander)]
    assert verdicts == [True, False, False]


def test_the_number_of_cores_changes_no_bit(monkeypatch):
    results = []
    for workers in (1, 3):
        monkeypatch.setattr(host_threads, "worker_count", lambda *_, workers=workers: workers)
        results.append(SoftwareExecutor().eigenpairs(path(9000), 4))
    assert results[0].method == "shift-invert"
    np.testing.assert_array_equal(results[0].vectors, results[1].vectors)
    np.testing.assert_allclose(results[0].values, 1 - np.cos(np.arange(4) * np.pi / 8999), rtol=RTOL)


def test_a_null_vector_that_is_not_known_in_advance_is_locked(caplog):
    n, angles = 400, np.arange(5) * np.pi / 399
    degrees = sp.diags_array(path(n).sum(axis=1))
    with caplog.at_level("INFO", "smgp"):
        values, _ = eigsh(degrees - path(n), 5, M=2 * degrees + path(n), sigma=0)
    assert "shift-invert" in caplog.text
    np.testing.assert_allclose(values, (1 - np.cos(angles)) / (2 + np.cos(angles)), rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SMGP_TEST_HARD_GRAPHS", 2 * len(KINDS)))))
@pytest.mark.slow
def test_no_hard_graph_is_wrong_in_silence(monkeypatch, seed):
    monkeypatch.setattr(lowest, "is_cheap_to_factorise", lambda *_: True)
    adjacency, k, normalized = hard_case(seed, 700)
    tol = 1e-5 if seed // len(KINDS) % 2 else None
    pairs, warned = solve_noting_warnings(SoftwareExecutor(), adjacency, k, normalized=normalized, tol=tol)
    assert warned or relative_errors(pairs.values, spectrum_of(adjacency, normalized)).max() <= RTOL
