"""Eigenpairs and clusters across ranks are those of one process."""

import dataclasses
import os
import warnings
from unittest import mock

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hard_graphs import KINDS, RTOL, grid, hard_case, path, relative_errors, spectrum_of, symmetric
from mpi_ranks import own_rows
from sklearn.neighbors import kneighbors_graph
from support import CARDS, REAL_DEVICES, TOLERANCE, adjacency_of, with_weights

from smgp import AccuracyWarning, HWExecutor, SoftwareExecutor, SpectralMemoryGraph, SpectralMethods
from smgp.executors.operators.graphs import undirected

FAST = [name for name in REAL_DEVICES if name != "model"]
FLOATS = ["software", *FAST]
# `make hard-graphs` sets the number, and with it takes all numbers of ranks.
SEEDS = range(int(os.environ.get("SMGP_TEST_HARD_GRAPHS", len(KINDS))))
COUNTS = [1, 2, 3, 4] if "SMGP_TEST_HARD_GRAPHS" in os.environ else [3]
KARATE = sp.csr_array(adjacency_of(nx.karate_club_graph()))


def opened(name, comm=None, format=None):
    return SoftwareExecutor(comm=comm) if name == "software" else HWExecutor(name, format=format, comm=comm)


def shuffled(adjacency):
    order = np.random.default_rng(0).permutation(adjacency.shape[0])
    return sp.csr_array(adjacency)[order][:, order]


def solve(ranks, name, adjacency, k, format=None, cuts=None, v0=None, **options):
    """The pairs with all ranks' rows, and whether they came with a warning."""
    adjacency = sp.csr_array(adjacency)

    def job(comm):
        with opened(name, comm, format) as executor, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", AccuracyWarning)
            start = None if v0 is None else own_rows(v0, comm, cuts)
            return executor.eigenpairs(own_rows(adjacency, comm, cuts), k, v0=start, **options), bool(caught)

    results = ranks.run(job)
    pairs, warned = results[0]
    for other, other_warned in results:
        np.testing.assert_array_equal(other.values, pairs.values)
        assert (other.components, other.edges, other_warned) == (pairs.components, pairs.edges, warned)
    object.__setattr__(pairs, "vectors", np.concatenate([other.vectors for other, _ in results]))
    return pairs, warned


def assert_pairs_of(adjacency, pairs, normalized=True, tolerance=1e-5):
    laplacian = SoftwareExecutor().laplacian(sp.csr_array(adjacency), normalized)
    vectors, norm = pairs.vectors.astype(float), 1 if normalized else laplacian.diagonal().max()
    assert np.linalg.norm(laplacian @ vectors - vectors * pairs.values, axis=0).max() <= tolerance * norm
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(pairs.values)), rtol=0, atol=1e-5)


def clusters(ranks, name, adjacency, count, cuts=None, format=None):
    adjacency = sp.csr_array(adjacency)

    def job(comm):
        with opened(name, comm, format) as executor:
            return SpectralMethods(own_rows(adjacency, comm, cuts), executor=executor).spectral_clustering(count)

    return np.concatenate(ranks.run(job))


def mesh(side):
    return shuffled(with_weights(grid(side, side + 17), lambda rng, m: 1 + rng.random(m)))


def planted(sizes, seed=0):
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    starts, sources = np.r_[0, np.cumsum(sizes)], np.repeat(np.arange(len(groups)), 8)
    targets = starts[groups[sources]] + rng.integers(np.array(sizes)[groups[sources]])
    targets = np.where(rng.random(len(sources)) < 0.05, rng.integers(len(groups), size=len(sources)), targets)
    return shuffled(symmetric(sources[sources != targets], targets[sources != targets], 1, len(groups)))


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize(("count", "tcp"), [(1, False), (2, False), (3, False), (4, False), (2, True), (3, True)])
def test_the_vectors_signs_and_clusters_are_those_of_one_process(start_ranks, name, count, tcp):
    ranks = start_ranks(count, tcp)
    for adjacency, method in ((mesh(100), "multilevel"), (planted([1500, 900, 2000, 700]), "chebyshev")):
        alone, (pairs, warned) = SoftwareExecutor().eigenpairs(adjacency, 4), solve(ranks, name, adjacency, 4)
        assert not warned
        assert pairs.method == method or count == 1 or name not in ("software", "opencl")
        assert (pairs.components, pairs.edges) == (alone.components, alone.edges)
        np.testing.assert_allclose(pairs.values, alone.values, rtol=RTOL)
        assert np.einsum("ij,ij->j", pairs.vectors, alone.vectors).min() > 0.999
        assert_pairs_of(adjacency, pairs)
    expected = SpectralMethods(adjacency).spectral_clustering(4)
    np.testing.assert_array_equal(clusters(ranks, name, adjacency, 4), expected)


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("seed", SEEDS)
def test_no_hard_graph_is_wrong_in_silence(start_ranks, name, seed):
    adjacency, k, normalized = hard_case(seed)
    pairs, warned = solve(start_ranks(2 + seed % 3), name, adjacency, k, normalized=normalized)
    assert warned or relative_errors(pairs.values, spectrum_of(adjacency, normalized)).max() <= RTOL
    assert_pairs_of(adjacency, pairs, normalized)


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("count", COUNTS)
def test_tiny_eigenvalues(start_ranks, name, count):
    ranks = start_ranks(count)
    pairs, warned = solve(ranks, name, path(20_000), 2)
    assert (pairs.values[1], warned) == (pytest.approx(1.233824e-8, rel=RTOL), False)
    assert np.count_nonzero(np.diff(pairs.vectors[:, 1] > 0)) == 1
    broom = symmetric(np.r_[np.arange(299), np.zeros(5000, int)], np.arange(1, 5300), 1, 5300)
    assert solve(ranks, name, broom, 2, normalized=False)[0].values[1] == pytest.approx(2.882644e-5, rel=RTOL)
    assert np.count_nonzero(np.diff(clusters(ranks, name, path(10_000), 4))) == 3


@pytest.mark.parametrize(("k", "tol", "method"), [(6, 1e-5, "chebyshev"), (40, None, "lanczos")])
def test_the_hosts_other_strategies(start_ranks, k, tol, method):
    adjacency = planted([4000] * 6 if tol else [6000])
    pairs, _ = solve(start_ranks(2), "software", adjacency, k, tol=tol)
    assert pairs.method == method
    np.testing.assert_allclose(pairs.values, SoftwareExecutor().eigenpairs(adjacency, k).values, rtol=RTOL)
    assert_pairs_of(adjacency, pairs)


@pytest.mark.parametrize("name", FLOATS)
def test_a_run_repeats_its_bits(start_ranks, name):
    first, second = (solve(start_ranks(3), name, mesh(90), 5)[0] for _ in range(2))
    np.testing.assert_array_equal(first.vectors, second.vectors)
    np.testing.assert_array_equal(first.values, second.values)


@pytest.mark.parametrize(("name", "format"), [("software", None), ("model", "q8.24"), *((name, None) for name in FAST)])
@pytest.mark.parametrize(
    ("adjacency", "cuts"),
    [(KARATE, [0, 0, 34, 34, 34]), (KARATE, [0, 1, 1, 30, 34]), (path(3), None), (sp.csr_array((5, 5)), None)],
    ids=["all on one", "uneven", "fewer nodes than ranks", "no edges"],
)
def test_ranks_with_no_rows(start_ranks, name, format, adjacency, cuts):
    pairs, _ = solve(start_ranks(4), name, adjacency, 3, format, cuts)
    np.testing.assert_allclose(pairs.values, spectrum_of(adjacency, True)[:3], atol=1e-5)
    assert_pairs_of(adjacency, pairs)
    if adjacency is KARATE:
        expected = SpectralMethods(adjacency).spectral_clustering(2)
        np.testing.assert_array_equal(clusters(start_ranks(4), name, adjacency, 2, cuts, format), expected)


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("normalized", [True, False])
def test_components_loops_and_one_way_edges(start_ranks, name, normalized):
    pieces = [sp.triu(planted([900, 800])), *[path(2)] * 700, sp.eye_array(3), sp.csr_array((40, 40)), path(500)]
    adjacency = shuffled(sp.block_diag(pieces) + sp.eye_array(3643) * (np.arange(3643) % 7 == 0))
    alone = SoftwareExecutor().eigenpairs(adjacency, 5, normalized=normalized)
    pairs, _ = solve(start_ranks(3), name, adjacency, 5, normalized=normalized)
    assert (pairs.components, pairs.edges, pairs.method) == (745, alone.edges, "components")
    np.testing.assert_allclose(pairs.vectors, alone.vectors, atol=1e-6)
    expected = SpectralMethods(adjacency).spectral_clustering(4)
    np.testing.assert_array_equal(clusters(start_ranks(3), name, adjacency, 4), expected)


@pytest.mark.parametrize("name", FLOATS)
def test_several_components_by_the_multilevel_method(start_ranks, name):
    adjacency = shuffled(sp.block_diag([grid(80, 71), path(3000), sp.csr_array((2, 2)), grid(40, 50)]))
    pairs, _ = solve(start_ranks(3), name, adjacency, 9)
    np.testing.assert_allclose(pairs.values, SoftwareExecutor().eigenpairs(adjacency, 9).values, rtol=RTOL)
    assert_pairs_of(adjacency, pairs)


@pytest.mark.parametrize("format", ["q8.24", "q16.16"])
def test_fixed_point(start_ranks, format):
    adjacency = planted([150, 200, 120])
    pairs, _ = solve(start_ranks(3), "model", adjacency, 3, format)
    np.testing.assert_allclose(pairs.values, spectrum_of(adjacency, True)[:3], atol=TOLERANCE[format])
    assert_pairs_of(adjacency, pairs, tolerance=TOLERANCE[format])


@pytest.mark.parametrize("name", FAST[:1])
def test_clamping_on_one_rank_makes_all_start_again(start_ranks, name):
    """The second vector lies on two nodes, far above the bound that so large a graph starts with."""
    core = planted([80_000])
    adjacency = sp.block_diag([core, path(2)]) + symmetric([0], [80_000], 0.02, 80_002)
    pairs, _ = solve(start_ranks(2), name, adjacency, 2, "q8.24")
    np.testing.assert_allclose(pairs.values, SoftwareExecutor().eigenpairs(adjacency, 2).values, atol=1e-5)


@pytest.mark.skipif("sim" not in CARDS, reason="`sim` is not under test")
def test_two_simulated_cards(start_ranks, open_executor):
    open_executor("sim")  # builds it
    pairs, _ = solve(start_ranks(2), "sim", KARATE, 3)
    np.testing.assert_allclose(pairs.values, spectrum_of(KARATE, True)[:3], atol=1e-5)
    np.testing.assert_array_equal(pairs.vectors, solve(start_ranks(2), "model", KARATE, 3, "q8.24")[0].vectors)


@pytest.mark.parametrize("name", FAST)
def test_ranks_may_have_different_devices(start_ranks, name):
    adjacency = mesh(90)

    def job(comm):
        with opened(name if comm.rank else "software", comm, "float64") as executor:
            return executor.eigenpairs(own_rows(adjacency, comm), 4).values

    values = start_ranks(2).run(job)[0]
    np.testing.assert_allclose(values, SoftwareExecutor().eigenpairs(adjacency, 4).values, rtol=RTOL)


@pytest.mark.parametrize("name", FLOATS)
def test_a_warm_start_saves_steps(start_ranks, name):
    adjacency = mesh(100)
    start = 1e6 * SoftwareExecutor().eigenpairs(adjacency, 4).vectors

    def job(comm):
        steps = []
        with opened(name, comm) as executor:
            for v0 in (None, own_rows(start, comm)):
                seen = []
                pairs = executor.eigenpairs(own_rows(adjacency, comm), 4, v0=v0, progress=seen.append)
                steps.append(seen[-1].steps)
        return steps, pairs.values

    (cold, warm), values = start_ranks(2).run(job)[0]
    assert warm < cold
    np.testing.assert_allclose(values, SoftwareExecutor().eigenpairs(adjacency, 4).values, rtol=RTOL)


def test_the_embedding(start_ranks):
    adjacency = sp.csr_array(sp.triu(mesh(30)))

    def job(comm):
        methods = SpectralMethods(own_rows(adjacency, comm), executor=SoftwareExecutor(comm=comm))
        return methods.spectral_embedding(2, degree_scaled=True)

    expected = SpectralMethods(adjacency).spectral_embedding(2, degree_scaled=True)
    np.testing.assert_allclose(np.concatenate(start_ranks(3).run(job)), expected, atol=1e-6)


@pytest.mark.parametrize("count", [3, 4])
def test_neighbours_share_a_rank_however_the_ids_are_shuffled(start_ranks, count):
    adjacency = undirected(shuffled(kneighbors_graph(np.random.default_rng(0).random((30_000, 2)), 8)))

    def job(comm):
        from smgp.executors.operators.graphs import prepare

        team = SoftwareExecutor(comm=comm).team
        with team.together():
            move = prepare(own_rows(adjacency, comm), True, team)[1].nodes.moved
        return move.numbers, move.rows.starts

    numbers, starts = zip(*start_ranks(count).run(job), strict=True)
    numbers, entries = np.concatenate(numbers), adjacency.tocoo()
    owners = np.searchsorted(starts[0], numbers, "right")
    assert sorted(numbers) == list(range(30_000))
    assert np.mean(owners[entries.row] != owners[entries.col]) < 0.02
    np.testing.assert_allclose(np.diff(starts[0]), 30_000 / count, rtol=0.03)


@pytest.mark.parametrize(
    ("name", "format", "count", "tail"),
    [("software", None, 3, 0), ("model", "Q8.24", 4, 0), *((name, None, 4, 1000) for name in FLOATS)],
)
def test_without_locality_ranks_exchange_in_rounds(start_ranks, name, format, count, tail):
    """With a long tail the solve takes V-cycles, whose steps work on differences."""
    graph = nx.barabasi_albert_graph(5000, 8, seed=0)
    nx.add_path(graph, range(4999, 5000 + tail))
    adjacency = sp.csr_array(adjacency_of(graph))

    def job(comm):
        from smgp.executors.ranks import halo

        sizes, exchanging = [], halo.Halo.exchanging

        def noted(self, x):
            sizes.append(self.size)
            return exchanging(self, x)

        with (
            mock.patch.object(halo, "_LEAST_ROUND_ROWS", 1),
            mock.patch.object(halo.Halo, "exchanging", noted),
            opened(name, comm, format) as executor,
        ):
            return executor.eigenpairs(own_rows(adjacency, comm), 4), max(sizes)

    results, sizes = zip(*start_ranks(count).run(job), strict=True)
    pairs = dataclasses.replace(results[0], vectors=np.concatenate([each.vectors for each in results]))
    assert max(sizes) <= 2.4 * len(graph) / count  # all at once would be nearly 4 or 6 times a rank's rows
    assert pairs.method == ("multilevel" if tail else "chebyshev")
    assert_pairs_of(adjacency, pairs, tolerance=1e-4 if format else 1e-5)
    expected = SoftwareExecutor().eigenpairs(adjacency, 4).values
    np.testing.assert_allclose(pairs.values, expected, rtol=RTOL, atol=1e-12)


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("count", COUNTS)
def test_the_public_graphs(start_ranks, real_graphs, name, count):
    for file in ("karate.mtx", "facebook.txt", "powergrid.txt"):
        adjacency = SpectralMemoryGraph.from_file(real_graphs / file).shared_adjacency()
        pairs, warned = solve(start_ranks(count), name, adjacency, 8)
        assert not warned
        np.testing.assert_allclose(pairs.values, SoftwareExecutor().eigenpairs(adjacency, 8).values, rtol=RTOL)
        expected = SpectralMethods(adjacency).spectral_clustering(4)
        np.testing.assert_array_equal(clusters(start_ranks(count), name, adjacency, 4), expected)
