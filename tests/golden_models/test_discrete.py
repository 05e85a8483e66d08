"""The instructions on bits and indices, against Python's integers and against SciPy."""

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree

from smgp.golden_models.cases import cases_for, formats_of
from smgp.golden_models.device import ModelDevice
from smgp.golden_models.diff import run_case
from smgp.golden_models.discrete_cases import random_case
from smgp.hal import Op


def outcomes(op):
    for case in cases_for(op, *formats_of(op)):
        yield case, run_case(ModelDevice(), case).outputs


def numbers(words, bits=None):
    whole = [int.from_bytes(row.tobytes(), "little") for row in words]
    return whole if bits is None else [number % 2**bits for number in whole]


def given(case, name):
    return numbers(case.arrays[name], case.bits[name])


def test_bind():
    for case, got in outcomes(Op.BIND):
        assert numbers(got["out"]) == [x ^ z for x, z in zip(given(case, "x"), given(case, "z"), strict=True)]


def test_permute():
    for case, got in outcomes(Op.PERMUTE):
        d, (amount,) = case.bits["x"], case.scalars
        assert numbers(got["out"]) == [(x << amount | x >> d - amount) % 2**d for x in given(case, "x")]


def test_bundle():
    for case, got in outcomes(Op.BUNDLE):
        voters = given(case, "x")
        voters += given(case, "ties") * (len(voters) % 2 == 0)
        ones = [sum(voter >> j & 1 for voter in voters) for j in range(case.bits["x"])]
        assert numbers(got["out"]) == [sum(1 << j for j, count in enumerate(ones) if 2 * count > len(voters))]


@pytest.mark.parametrize(("op", "left", "right"), [(Op.HAMMING, "queries", "memory"), (Op.DISTANCES, "x", "x")])
def test_distances(op, left, right):
    for case, got in outcomes(op):
        rows = given(case, right)
        assert got["out"].tolist() == [[(a ^ b).bit_count() for b in rows] for a in given(case, left)]


def test_search():
    for case, got in outcomes(Op.SEARCH):
        (skip,) = given(case, "skip") if "skip" in case.arrays else [0]
        rows, k = [(j, row) for j, row in enumerate(given(case, "memory")) if not skip >> j & 1], got["out"].shape[1]
        for query, distances, nearest in zip(given(case, "queries"), got["distances"], got["out"], strict=True):
            ranked = sorted(((query ^ row).bit_count(), j) for j, row in rows) + [(2**31 - 1, -1)] * k
            assert list(zip(distances, nearest, strict=True)) == ranked[:k]


def test_the_spanning_tree_is_one_and_is_minimal():
    for case, got in outcomes(Op.SPANNING_TREE):
        x, (parents,), (lengths,) = case.arrays["x"], got["parents"], got["out"]
        assert lengths.tolist() == [x[parent, node] * (node > 0) for node, parent in enumerate(parents)]
        ancestors = parents
        for _ in parents:
            ancestors = parents[ancestors]
        assert not ancestors.any()
        if len(x) and (x == x.T).all():
            lift = 2.0**32  # SciPy takes 0 for no edge
            assert sorted(minimum_spanning_tree(x + lift).data - lift) == sorted(lengths[1:])


@pytest.mark.parametrize("op", [Op.EXTEND, Op.FILTER], ids=lambda op: op.label)
def test_matching(op):
    stops = 0
    for case, got in outcomes(op):
        arrays, (anchor, relation, third, *start) = case.arrays, case.scalars
        (indptr,), (targets,), x = arrays["indptr"], arrays["indices"], arrays["x"]
        sources = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
        places = np.arange(len(targets)) - indptr[sources]
        fits = (x[:, [anchor]] == sources) & (arrays.get("relations", relation) == relation)
        if op is Op.EXTEND:
            fits &= (arrays.get("labels", third) == third) & (x[:, :, None] != targets).all(axis=1)
            fits[:1] &= places >= start[0]
            rows, entries = np.nonzero(fits)
            results, resume_at = np.c_[x[rows], targets[entries]], np.c_[rows, places[entries]]
        else:
            (rows,) = np.nonzero((fits & (x[:, [third]] == targets)).any(axis=1))
            results, resume_at = x[rows], np.c_[rows, 0 * rows]
        written = min(len(results), len(got["out"]))
        assert got["progress"].tolist() == [[written, *[*resume_at.tolist(), (len(x), 0)][written]]]
        np.testing.assert_array_equal(got["out"], np.r_[results[:written], arrays["out"][written:]])
        stops += written < len(results)
    assert stops


def test_ties_in_a_spanning_tree_go_to_the_lowest_node_and_the_earliest_parent():
    x = np.array([[0, 5, 5, 9], [5, 0, 1, 3], [5, 1, 0, 3], [9, 3, 3, 0]])
    got = run_case(ModelDevice(), random_case(Op.SPANNING_TREE, np.random.default_rng(0), {"n": 4}, x=x)).outputs
    assert (got["parents"].tolist(), got["out"].tolist()) == ([[0, 0, 1, 1]], [[0, 5, 1, 3]])
