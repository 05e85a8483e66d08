"""HyperdimensionalMemory on every executor, against plain NumPy on whole numbers."""

import copy
import hashlib
import pickle
import re
import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DEVICES, REAL_DEVICES, ROOT

from smgp.core.bipolar import pack, unpack
from smgp.core.hyperdim import HyperdimensionalMemory
from smgp.hal import DeviceError

DIMENSIONS = [1, 31, 64, 1001, 10_000]


@pytest.fixture(params=["software", *DEVICES])
def executor(request, open_executor):
    return open_executor(request.param)


@pytest.fixture
def hd(executor):
    return HyperdimensionalMemory(100, 0, executor)


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


def assert_ranked(found, scores, k):
    best = np.argsort(-scores, axis=-1, kind="stable")[..., :k]
    assert_same(found[0], best)
    np.testing.assert_allclose(found[1], np.take_along_axis(scores, best, axis=-1), rtol=0, atol=1e-15)


def cosines(queries, memory):
    queries, memory = np.asarray(queries, float), np.asarray(memory, float)
    return queries @ memory.T / np.multiply.outer(np.linalg.norm(queries, axis=-1), np.linalg.norm(memory, axis=1))


def defined_vector(seed, stream, number, dim):
    bits = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(stream, number)))
    return [1 - 2 * (int(word) >> bit & 1) for word in bits.random_raw(dim // 64 + 1) for bit in range(64)][:dim]


def test_seeded_vectors_never_change():
    hd = HyperdimensionalMemory(1001, seed=42)
    vectors = np.vstack([hd.generate(), hd.generate(20), hd.vector_for_node(7)])
    assert hashlib.sha256(vectors.tobytes()).hexdigest()[:16] == "14516a21832b87b8"


def test_the_seeded_ties_never_change():
    hd = HyperdimensionalMemory(100, seed=42)
    assert hd.bundle([np.ones(100), -np.ones(100)]).tolist() == defined_vector(42, 2, 0, 100)


@given(
    st.integers(0, 2**300) | st.lists(st.integers(0, 2**40), min_size=1, max_size=6),
    st.lists(st.integers(0, 2**32 - 1), min_size=8, max_size=12) | st.lists(st.integers(0, 2**40), max_size=12),
    st.integers(1, 200),
)
def test_vectors_made_in_bulk_are_those_that_numpy_seeds(seed, serials, dim):
    expected = np.array([defined_vector(seed, 1, serial, dim) for serial in serials]).reshape(-1, dim)
    assert_same(HyperdimensionalMemory(dim, seed).packed_for_nodes(serials), pack(expected))


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float32])
def test_packing(dtype):
    vectors = np.random.default_rng(0).choice([-1, 1], (3, 200, 1001)).astype(dtype)
    assert_same(unpack(pack(np.asfortranarray(vectors)), 1001), vectors.astype(np.int8))
    assert pack(np.array([1, -1, *[1] * 30, -1], dtype)).tolist() == [2, 1]
    for other in (0, 2, 3, -2, -3, 127, -127, -128):
        vectors[-1, -1, -1] = other
        assert pack(vectors) is None


def test_other_types_are_not_mistaken_for_bipolar():
    for vector in (np.array([1, 255], np.uint8), [True, False], [1, 1j], [1, np.nan], [1, 257], ["1", "-1"]):
        assert pack(np.array(vector)) is None


@pytest.mark.parametrize("dim", DIMENSIONS)
def test_the_algebra(executor, dim):
    hd = HyperdimensionalMemory(dim, 1, executor)
    vectors = hd.generate(601)
    a, b = vectors[:2]
    assert_same(hd.bind(a, b), a * b)
    assert_same(hd.unbind(hd.bind(a, b), b), a)
    assert_same(hd.bind(vectors[:3, None], vectors[3:5]), vectors[:3, None] * vectors[3:5])
    assert_same(hd.bind(vectors[:0], a), vectors[:0])
    assert hd.permute(a)[0] == a[-1]
    for shifts in (0, 33, -1, dim, np.int64(-70), 10**30 + 7):
        assert_same(hd.permute(vectors[:3], shifts), np.roll(vectors[:3], int(shifts) % dim, axis=1))
    ties = HyperdimensionalMemory(dim, 1).bundle([a, -a])
    for count in (1, 2, 5, 600, 601):
        sums = vectors[:count].sum(axis=0)
        assert_same(hd.bundle(vectors[:count]), np.where(sums, np.sign(sums), ties).astype(np.int8))
    assert_same(hd.bundle([a] * 300), a)
    assert (hd.similarity(a, a), hd.similarity(a, -a)) == (1.0, -1.0)
    assert type(hd.similarity(vectors[:1], b)) is float
    assert_same(hd.similarity(vectors, b), vectors.astype(int) @ b / dim)
    assert not (executor.stats.host if executor.hal else executor.stats.device)
    assert set(executor.stats.device or executor.stats.host) == {"bind", "permute", "bundle", "hamming"}


def test_bundling_is_not_pairwise(executor):
    assert HyperdimensionalMemory(1, 0, executor).bundle([[1], [1], [1], [-1], [-1]]).tolist() == [1]


@pytest.mark.parametrize("dim", DIMENSIONS)
def test_most_similar(executor, dim):
    hd = HyperdimensionalMemory(dim, 2, executor)
    vectors = hd.generate(400)
    queries = np.vstack([vectors[7], hd.generate(20)])
    scores = queries.astype(float) @ vectors.T / dim
    for memory in (vectors, hd.store(vectors)):
        assert_ranked(hd.most_similar(queries[0], memory), scores[0], 1)
        for k in (0, 2, 256, 257, 10**30):
            assert_ranked(hd.most_similar(queries, memory, k), scores, min(k, 400))
    assert set(executor.stats.host) == {"select" if executor.hal else "search"}


def test_nothing_to_search(hd):
    queries = hd.generate(2)
    for memory in ([], np.empty((0, 100)), hd.store()):
        for query in (queries, queries / 2):
            assert [part.shape for part in hd.most_similar(query, memory, 3)] == [(2, 0)] * 2
            assert [part.shape for part in hd.most_similar(query[0], memory, 3)] == [(0,)] * 2
    assert hd.most_similar(queries[:0], queries, 3)[0].shape == (0, 2)


def test_a_stored_memory_grows_and_does_not_follow_its_source(hd):
    vectors = hd.generate(3)
    stored = hd.store(vectors[:2])
    first, vectors[0] = vectors[0].copy(), vectors[1]
    assert hd.most_similar(first, stored)[1].tolist() == [1.0]
    stored.append(vectors[2])
    assert len(stored) == 3
    assert hd.most_similar(vectors[2], stored)[0].tolist() == [2]


def test_real_values_go_to_the_host(hd):
    a, b = np.random.default_rng(0).standard_normal((2, 100))
    v = hd.generate()[0]
    assert_same(hd.bind([a, b], v), np.array([a * v, b * v]))
    assert_same(hd.bind(100 * v, 100 * v), np.full(100, 10_000.0))
    assert_same(hd.permute(a, -3), np.roll(a, -3))
    assert_same(hd.bundle([a]), a)
    assert_same(hd.bundle([a, b, v]), np.sign(a + b + v).astype(np.int8))
    assert_same(hd.bundle([a, -a]), HyperdimensionalMemory(100, 0).bundle([v, -v]))
    assert_same(hd.bundle(np.outer([1e308, 1e308, -1e308, -1.5e308], v)), -v)
    assert hd.similarity(a, b) == pytest.approx(cosines(a, [b]).item(), abs=1e-15)
    assert hd.similarity(v, np.zeros(100)) == 0.0
    assert not hd.executor.stats.device
    assert hd.executor.stats.host == {"bind": 2, "permute": 1, "bundle": 4, "cosine": 2}


@pytest.mark.parametrize("dim", [3, 1001, 20_001])
@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
def test_a_real_vector_is_exactly_like_itself(dim, scale):
    hd, vectors = HyperdimensionalMemory(dim), np.random.default_rng(0).standard_normal((30, dim)) * scale
    assert (hd.similarity(vectors, np.asfortranarray(vectors)) == 1).all()
    rows, scores = hd.most_similar(vectors, np.vstack([vectors, vectors]), 2)
    assert rows.tolist() == [[row, row + 30] for row in range(30)]
    assert (scores == 1).all()
    assert hd.most_similar(vectors[5], vectors)[1] == 1


def test_searching_with_real_values(hd):
    vectors, real = hd.generate(6000), np.random.default_rng(0).standard_normal((6000, 100))
    assert_ranked(hd.most_similar(real[:3], hd.store(vectors), 300), cosines(real[:3], vectors), 300)
    assert_ranked(hd.most_similar(vectors[0], real, 5), cosines(vectors[0], real), 5)
    assert_ranked(hd.most_similar(np.zeros(100), vectors, 5), np.zeros(6000), 5)
    assert (hd.executor.stats.host, hd.executor.stats.device) == ({"cosine": 3}, {})


V = np.ones(100)
NAN = np.where(np.arange(100) == 4, np.nan, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda hd: HyperdimensionalMemory(0), "at least 1"),
        (lambda hd: HyperdimensionalMemory(2**31), "at most 2,147,483,646"),
        (lambda hd: hd.generate(-1), "cannot generate -1"),
        (lambda hd: hd.bind(V, V[1:]), r"b must be vectors of 100 elements, but its shape is \(99,\)"),
        (lambda hd: hd.bind([V] * 2, [V] * 3), r"a is \(2, 100\) and b is \(3, 100\)"),
        (lambda hd: hd.bind(V, V * 1j), "b must be a dense array of real numbers"),
        (lambda hd: hd.similarity(NAN, V), r"a\[4\] is NaN"),
        (lambda hd: hd.permute(1), "v must be vectors"),
        (lambda hd: hd.permute(V * np.inf), r"v\[0\] is infinite"),
        (lambda hd: hd.bundle([]), "at least one vector"),
        (lambda hd: hd.bundle([[V]]), r"vectors must have shape \(100,\) or \(n, 100\), not \(1, 1, 100\)"),
        (lambda hd: hd.bundle([V, NAN]), r"vectors\[1, 4\] is NaN"),
        (lambda hd: hd.store([V * 2]), r"only vectors of \+1 and -1"),
        (lambda hd: hd.most_similar(V[1:], [V]), "query must have shape"),
        (lambda hd: hd.most_similar(V, np.ones((100, 3))), "memory must have shape"),
        (lambda hd: hd.most_similar(NAN, [V]), r"query\[0, 4\] is NaN"),
        (lambda hd: hd.most_similar(V, [V, NAN]), r"memory\[1, 4\] is NaN"),
        (lambda hd: hd.most_similar(V * 2, [V], -1), "k must not be negative"),
        (lambda hd: hd.most_similar(V, HyperdimensionalMemory(99).store()), "vectors of 99 elements, not 100"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(HyperdimensionalMemory(100))


def test_a_closed_executor(hd):
    stored = hd.store(V)
    hd.most_similar(V, stored)
    hd.executor.close()
    for memory in (stored, [V]):
        with pytest.raises(DeviceError, match="is closed"):
            hd.most_similar(V, memory)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_go_on_where_the_original_was(clone):
    hd = HyperdimensionalMemory(100)
    vectors = hd.generate(5)
    twin, stored = clone((hd, hd.store(vectors)))
    assert_same(twin.generate(), hd.generate())
    assert twin.most_similar(vectors[3], stored)[0].tolist() == [3]


@pytest.mark.parametrize("name", REAL_DEVICES)
def test_the_example_and_the_manual_run(name, monkeypatch, capsys):
    monkeypatch.setenv("SMGP_DEVICE", name)
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(str(ROOT / "examples/hypervectors.py"))
    assert "is number 123 of 200" in capsys.readouterr().out
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/hypervectors.md").read_text(), re.DOTALL)
    exec(code, {})


def test_vectors_of_different_lengths_are_named():
    with pytest.raises(ValueError, match="vectors must be vectors of one length"):
        HyperdimensionalMemory(8).bundle([np.ones(8), np.ones(7)])
