"""Each operation on each device, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.signal import correlate
from support import CARDS

from smgp import optimize
from smgp.hal import Format

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def normal(*shapes, dtype=np.float32):
    rng = np.random.default_rng(1)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def product(a, b):
    return a @ b


def convolve(x, weights, stride=1, padding=0):
    (down, across), (top, left) = np.broadcast_to(stride, 2), np.broadcast_to(padding, 2)
    x = np.pad(x, ((0, 0), (0, 0), (top, top), (left, left)))
    planes = [[correlate(image, kernel, "valid", "direct")[0] for kernel in weights] for image in x]
    return np.array(planes)[..., ::down, ::across]


def convolve_and_rectify(x, weights, padding=1, *, stride=2):
    return np.maximum(convolve(x, weights, stride, padding), 0)


@pytest.fixture
def check(forced, instructions):
    """The device computes a cached call with one instruction, and gives what the function gives."""

    def check_(device, operation, function, *args, **kwargs):
        ours, expected = forced(operation, function, device), function(*args, **kwargs)
        decision = ours.explain(*args, **kwargs)
        assert decision.device == device, decision
        before = instructions(device)
        result = ours(*args, **kwargs)
        assert instructions(device) == before + 1
        assert (type(result), result.dtype, result.shape) == (type(expected), expected.dtype, expected.shape)
        assert result.flags.writeable
        np.testing.assert_allclose(result, expected, rtol=0, atol=100 * np.finfo(result.dtype).eps)

    return check_


@FLOATS
def test_matmul_and_relu(check, name, dtype):
    a, b = normal((21, 30), (9, 60), dtype=dtype)
    check(name, "matmul", product, a[::-1], b=b.T[::2])
    check(name, "relu", lambda x: np.maximum(x, 0), a.reshape(3, 7, 30).T)


@FLOATS
@pytest.mark.parametrize("shape", [(30, 30), (40, 7), (7, 40)])
def test_spmm(check, name, shape, dtype):
    matrix = sp.csr_array(normal(shape, dtype=dtype)[0].clip(0.5) - 0.5)
    check(name, "spmm", product, matrix, *normal((shape[1], 11), dtype=dtype))
    check(name, "spmm", product, matrix, *normal(shape[1], dtype=dtype))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
def test_every_sparse_format(check, format, kind):
    dense, x = normal((8, 6), (6, 3))
    check("model", "spmm", product, getattr(sp, f"{format}_{kind}")(dense.clip(0)), x)


def test_repeated_and_unsorted_entries_add_up_and_stay_as_they_are(check):
    matrix = sp.csr_array((np.float32([1, 2, 3, 4]), [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    check("model", "spmm", product, matrix, *normal((3, 2)))
    assert matrix.indices.tolist() == [2, 0, 2, 1]


@FLOATS
def test_convolutions(check, name, dtype):
    x, weights = normal((2, 3, 9, 8), (5, 3, 3, 2), dtype=dtype)
    check(name, "conv2d", convolve, x, weights, (2, 1), padding=(0, 1))
    check(name, "conv2d_relu", convolve_and_rectify, x, weights)


def test_each_stride_and_padding_has_its_own_answer(forced):
    x, weights = normal((1, 2, 6, 6), (2, 2, 3, 3))
    ours = forced("conv2d_relu", convolve_and_rectify)
    for args, kwargs in (((), {}), ((2,), {}), ((), {"stride": 1}), (([1, 0],), {}), ((np.int64(0),), {"stride": 3})):
        expected = convolve_and_rectify(x, weights, *args, **kwargs)
        np.testing.assert_allclose(ours(x, weights, *args, **kwargs), expected, atol=1e-5, strict=True)


def test_a_wider_result_is_computed_in_its_own_precision(check):
    a, b = normal((5, 7), (7, 3))
    check("model", "matmul", product, a, b.astype(float) / 3)
    check("model", "matmul", lambda a, b: a.astype(float) @ b, a, b)


@pytest.mark.parametrize(
    ("format", "least", "most"), [(None, 0, 1e-14), ("float32", 1e-8, 1e-5), ("q8.24", 1e-10, 1e-5)]
)
@pytest.mark.parametrize("operation", ["matmul", "spmm"])
def test_precision_is_lowered_only_when_asked(forced, operation, format, least, most):
    a, b = normal((12, 20), (20, 5), dtype=float)
    a = sp.csr_array(a * 1000) if operation == "spmm" else a * 1000
    ours = forced(operation, product, format=format)
    assert (ours.explain(a, b).device, ours(a, b).dtype) == ("model", np.float64)
    assert least <= np.abs(ours(a, b) - a @ b).max() / 1000 <= most
    b[0, 0] = np.nan
    np.testing.assert_array_equal(ours(a, b), a @ b)
    with np.errstate(over="ignore", invalid="ignore"):
        b = np.full_like(b, 1e306)
        np.testing.assert_array_equal(ours(a, b), a @ b)


@pytest.mark.parametrize("card", {"sim"} & {*CARDS})
def test_the_card_says_what_it_supports(forced, instructions, card):
    a, b = normal((4, 6), (6, 3))
    assert "float32 is needed" in forced("matmul", product, card).explain(a, b).candidates[0].note
    assert "float32 is needed" in forced("relu", lambda x: x.clip(0), card).explain(a).candidates[0].note
    for operation, left in (("matmul", a), ("spmm", sp.csr_array(a))):
        ours = forced(operation, product, card, format="q8.24")
        assert ours.explain(left, b).device == card
        before = instructions(card, Format.Q8_24)
        np.testing.assert_allclose(ours(left, b), a @ b, atol=1e-6)
        assert instructions(card, Format.Q8_24) > before


def test_the_simplest_version_works_as_written():
    @optimize("matmul")
    def my_matmul(a, b):
        """Its own words."""
        import numpy as np

        return np.array(a) @ np.array(b)

    assert (my_matmul.__name__, my_matmul.__doc__) == ("my_matmul", "Its own words.")
    assert my_matmul([[1, 2]], [[3], [4]]).tolist() == [[11]]
    assert my_matmul(np.eye(2), np.full((2, 2), 3.0)).tolist() == [[3, 3], [3, 3]]


@FLOATS
@pytest.mark.parametrize(("rows", "terms", "cols"), [(33, 20, 16), (9, 700, 5)])
def test_matmul_relu(check, name, dtype, rows, terms, cols):
    a, b = normal((rows, terms), (terms, cols), dtype=dtype)
    check(name, "matmul_relu", lambda a, b: np.maximum(a @ b, 0), a / terms, b)


def test_matmul_relu_leaves_a_plain_product_to_the_function(forced, name):
    a, b = normal((8, 8), (8, 8))
    assert forced("matmul_relu", product, name).explain(a, b).device == "function"
