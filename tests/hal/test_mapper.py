import numpy as np
import pytest

from smgp.hal import ClampWarning, MemoryMapper, Op


@pytest.fixture
def mapper(hal):
    return MemoryMapper(hal)


def stored_words(mapper, data, count=None, **options):
    address = mapper.allocate("data", 1)
    mapper.to_device(address, data, **options)
    return mapper.hal.read_buffer(address, count or np.size(data)).tolist()


def test_clamping(mapper):
    with pytest.warns(ClampWarning, match="3 of 5 values"):
        words = stored_words(mapper, np.float32([127.5, 128, -128, -129, 1e30]))
    assert words == [0x7F800000, 0x7FFFFFFF, 0x80000000, 0x80000000, 0x7FFFFFFF]


def test_rounding_does_not_depend_on_the_neighbours(mapper):
    with pytest.warns(ClampWarning, match="1 of 3"):
        assert stored_words(mapper, np.float32([2**-25, 3 * 2**-25, 1e30])) == [0, 2, 0x7FFFFFFF]


def test_infinities_clamp_and_nan_changes_nothing(mapper):
    with pytest.warns(ClampWarning, match="2 of 2"):
        stored_words(mapper, [np.inf, -np.inf])
    with pytest.raises(ValueError, match=r"NaN at index \[0, 1\]"):
        stored_words(mapper, [[1, np.nan]])
    assert mapper.hal.read_buffer(mapper.allocate("data", 1), 2).tolist() == [0x7FFFFFFF, 0x80000000]


@pytest.mark.parametrize(("dtype", "unit"), [(np.int32, 1), (np.int64, 1), (np.float32, 2**24), (">f8", 2**16)])
def test_words_are_in_row_order_whatever_the_arrays_own(mapper, dtype, unit):
    data = np.asfortranarray(np.array([[0, 1, 2], [3, 4, 5]], dtype))
    assert stored_words(mapper, data) == [value * unit for value in range(6)]
    np.testing.assert_array_equal(mapper.from_device(mapper.allocate("data", 1)), data)


def test_precision_overrides_the_dtype_but_not_what_is_stored(mapper):
    mapper.to_device(0, np.float32([1.5, -2.25]))
    mapper.set_precision(frac_bits=16)
    assert stored_words(mapper, np.float32([1.5])) == [0x18000]
    assert mapper.from_device(0, size=2, dtype=np.float64).tolist() == [1.5, -2.25]
    assert mapper.from_device(1).tolist() == [-2.25]
    with pytest.raises(ValueError, match="must be 24"):
        mapper.set_precision(12)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_bipolar_bits(mapper, dtype):
    bits = np.zeros(35, dtype)
    bits[[0, 2, 33]] = 1
    assert stored_words(mapper, bits, 2) == [0b101, 0b10]
    address = mapper.allocate("data", 1)
    np.testing.assert_array_equal(mapper.from_device(address, dtype=dtype), bits)
    assert mapper.from_device(address, 3, np.int8).tolist() == [-1, 1, -1]


@pytest.mark.parametrize(
    ("data", "format", "message"),
    [
        (np.uint8([2]), None, "bipolar bits"),
        ([2**31], None, "whole numbers"),
        ([1.5], "index", "whole numbers"),
        ([1e300], "float32", "range of float32"),
        ([1j], None, "real numbers"),
        ([1.0], "q1.31", "unknown format 'q1.31'"),
    ],
)
def test_data_that_a_format_cannot_hold(mapper, data, format, message):
    with pytest.raises(ValueError, match=message):
        mapper.to_device(0, data, format)


def test_regions_have_fixed_addresses_and_other_names_lie_above(mapper):
    names = "graph", "hd", "spectral", "topology", "rewrite"
    assert [mapper.allocate(name, 16) for name in names] == [0, 0x2000, 0x4000, 0x6000, 0x8000]
    assert mapper.allocate("mine", 1) == mapper.allocate("mine", 1) >= 0xA000


def test_growing_keeps_contents_and_descriptors_and_spares_the_neighbour(mapper, hal):
    graph, hd = mapper.allocate("graph", 4), mapper.allocate("hd", 4)
    mapper.to_device(graph, np.float32([1, 2]))
    operand = hal.describe("axpby", x=mapper.view(graph), out=mapper.view(graph), alpha=3)
    mapper.to_device(graph + 2, np.ones(3 * 0x2000, np.float32))
    hal.execute(Op.AXPBY.opcode, Op.AXPBY.sub_opcode, operand=operand)
    assert mapper.from_device(graph, 4).tolist() == [3, 6, 1, 1]
    assert not hal.read_buffer(hd, 4).any()


def test_the_latest_format_counts_for_every_mapper(mapper, hal):
    mapper.to_device(2, np.float32([1, 1]))
    mapper.to_device(0, np.float64([1, 2, 3, 4, 5]))
    assert MemoryMapper(hal).from_device(2, 2).tolist() == [3, 4]


def test_raw_writes_stop_at_the_end(mapper, hal):
    address = mapper.allocate("spectral", 4)
    with pytest.raises(ValueError, match="outside a buffer of 4 words"):
        hal.write_buffer(address + 3, [1, 2])
    with pytest.raises(ValueError, match="outside a buffer of 8192 words"):
        hal.write_buffer(0x1FFF, [1, 2])


def test_freed_buffers(mapper):
    address = mapper.allocate("mine", 4)
    mapper.to_device(address, [1.0])
    with pytest.raises(ValueError, match="buffer's start"):
        mapper.free(address + 1)
    mapper.free(address)
    with pytest.raises(ValueError, match="freed"):
        mapper.from_device(address)
    assert mapper.from_device(mapper.allocate("mine", 4)).tolist() == [0] * 4


def test_impossible_sizes(mapper):
    for misuse, message in (
        (lambda: mapper.allocate("graph", -1), "-1 words"),
        (lambda: mapper.from_device(0, -1), "-1 values"),
        (lambda: mapper.view(0, (2, 2, 2)), "vector or a matrix"),
    ):
        with pytest.raises(ValueError, match=message):
            misuse()
