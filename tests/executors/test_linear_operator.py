import gc

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import linalg
from support import REAL_DEVICES

from smgp.hal import DeviceError

ERROR = {"float64": 1e-14, "float32": 1e-6, "q8.24": 1e-6, "q16.16": 1e-6}
KINDS = pytest.mark.parametrize("kind", [np.array, sp.coo_matrix], ids=["dense", "sparse"])


@KINDS
@pytest.mark.parametrize(("shape", "scale"), [((9, 9), 1), ((90, 4), 1e20), ((4, 90), 1e-20)])
def test_products_on_both_sides(executor, kind, shape, scale):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal(shape).clip(0) * scale
    operator = executor.as_linear_operator(kind(matrix))
    assert (operator.shape, operator.dtype) == (shape, np.float32 if executor.format == "float32" else np.float64)
    for ours, theirs in ((operator, matrix), (operator.T, matrix.T)):
        x = rng.standard_normal((theirs.shape[1], 3)) * [1e-9, 1, 1e9]
        for columns in (x, x[:, 1], x[:, 1] + 1j * x[::-1, 1], np.ones(len(x), int)):
            bound = ERROR[executor.format] * abs(theirs).sum(axis=1).max() * abs(columns).max(axis=0)
            assert (ours @ columns).shape == (theirs @ columns).shape
            assert (abs(ours @ columns - theirs @ columns) <= bound).all()


@KINDS
@pytest.mark.parametrize("name", ["software", *REAL_DEVICES])
def test_scipys_solvers(open_executor, name, kind):
    executor, n = open_executor(name), 40
    matrix = np.diag(np.arange(2.0, n + 2)) - np.eye(n, k=1) - np.eye(n, k=-1)
    operator, spectrum = executor.as_linear_operator(kind(matrix)), np.linalg.eigvalsh(matrix)
    start = np.random.default_rng(0).standard_normal((n, 2))
    np.testing.assert_allclose(linalg.eigsh(operator, 2, v0=start[:, 0], tol=1e-6)[0], spectrum[-2:], rtol=1e-5)
    np.testing.assert_allclose(linalg.lobpcg(operator, start, tol=1e-2, maxiter=99)[0], spectrum[:-3:-1], rtol=1e-5)
    solution, failed = linalg.cg(operator, start[:, 0], rtol=1e-6)
    assert not failed
    np.testing.assert_allclose(matrix @ solution, start[:, 0], atol=1e-4)
    assert bool(executor.stats.host) == (name == "software") != bool(executor.stats.device)


@KINDS
def test_the_matrix_is_sent_once_and_freed_with_the_operator(open_executor, kind):
    executor, matrix = open_executor("model"), kind(np.ones((50, 50)))
    operator = executor.as_linear_operator(matrix)
    matrix *= 2
    before = executor.hal.read_perf_counters().bytes_to_device
    assert operator.matvec(np.ones(50)).tolist() == [50] * 50
    assert executor.hal.read_perf_counters().bytes_to_device - before == 50 * 4
    assert operator.rmatvec(np.ones(50)).tolist() == [50] * 50
    del operator
    gc.collect()
    executor.matmul([1], [1])
    assert not executor.hal.back_end._buffer_words


@KINDS
@pytest.mark.parametrize("shape", [(3, 2), (0, 2), (3, 0)])
def test_a_matrix_of_nothing(executor, kind, shape):
    operator = executor.as_linear_operator(kind(np.zeros(shape)))
    assert operator.matvec(np.ones(shape[1])).tolist() == [0] * shape[0]
    assert operator.rmatvec(np.ones(shape[0])).tolist() == [0] * shape[1]


def test_bad_input(open_executor):
    executor = open_executor("model", "float32")
    for matrix, cause in (
        (np.ones(3), "needs a matrix"),
        ([[1, np.nan]], r"matrix\[0, 1\] is NaN"),
        (sp.csr_array([[np.inf]]), "is infinite"),
        (sp.csr_array([[1j]]), "real numbers"),
        (sp.coo_array((2**31, 1)), "at most"),
        (sp.csr_array(([1.0], [5], [0, 1]), shape=(1, 2)), "indices must be"),
    ):
        with pytest.raises(ValueError, match=cause):
            executor.as_linear_operator(matrix)
    operator = executor.as_linear_operator([[1e30]])
    for x, cause in (([np.nan], "is NaN"), ([1e30], "too large for float32")):
        with pytest.raises(ValueError, match=cause):
            operator @ x
    executor.close()
    with pytest.raises(DeviceError, match="closed"):
        operator @ [1]
