"""Buffers and transfers."""

import numpy as np
import pytest

from smgp.hal import DeviceError, DeviceMemoryError, Format, Op
from smgp.hal.descriptors import describe
from smgp.hal.isa import Batch, View


def random_words(count):
    return np.random.default_rng(count).integers(0, 2**32, count, np.uint32)


def fill(handle, count, value):
    return Batch().add(Op.FILL, describe(Op.FILL, out=View(handle, 0, 1, count, count, Format.Q16_16), alpha=value))


@pytest.mark.parametrize("offset", [0, 1, 3, 1023])
@pytest.mark.parametrize("count", [0, 1, 1023, 1024, 1025])
def test_round_trips_touch_only_their_words(device, count, offset):
    handle, expected = device.alloc(2100), np.zeros(2100, np.uint32)
    expected[offset : offset + count] = random_words(count)
    device.write(handle, offset, random_words(count))
    np.testing.assert_array_equal(device.read(handle, offset, count), random_words(count))
    np.testing.assert_array_equal(device.read(handle, 0, 2100), expected)


def test_a_large_round_trip(device, sized):
    data = random_words(sized(35_000_001, 70_001))
    handle = device.alloc(len(data) + 1)
    device.write(handle, 1, data)
    assert np.array_equal(device.read(handle, 1, len(data)), data)


@pytest.mark.parametrize("count", [10, 1_000_000])
def test_arrays_belong_to_the_caller(device, count, sized):
    count = sized(count, min(count, 3000))
    handle, data = device.alloc(count), random_words(count)
    device.write(handle, 0, data)
    data[:] = 0
    first = device.read(handle, 0, count)[1:]
    device.execute(fill(handle, count, 1))
    assert (device.read(handle, 0, count) == 1 << 16).all()
    device.close()
    np.testing.assert_array_equal(first, random_words(count)[1:])


def test_new_buffers_are_zero_even_in_reused_memory(device):
    for _ in range(3):
        handle = device.alloc(5000)
        assert not device.read(handle, 0, 5000).any()
        device.execute(fill(handle, 5000, -1))
        device.free(handle)


def test_reads_and_writes_keep_their_place_in_the_queue(device, sized):
    count = sized(100_000, 3000)
    handle = device.alloc(count)
    device.execute(fill(handle, count, 2))
    device.write(handle, 0, np.array([5], np.uint32))
    assert device.read(handle, 0, 2).tolist() == [5, 2 << 16]


@pytest.mark.parametrize(("offset", "count"), [(0, 9), (8, 1), (-1, 1), (2**40, 1)])
def test_transfers_outside_a_buffer_are_refused(device, offset, count):
    handle = device.alloc(8)
    with pytest.raises(ValueError, match="outside a buffer of 8 words"):
        device.write(handle, offset, random_words(count))
    with pytest.raises(ValueError, match="outside a buffer of 8 words"):
        device.read(handle, offset, count)
    assert not device.read(handle, 0, 8).any()


def test_malformed_requests_are_refused(device):
    with pytest.raises(ValueError, match="-1 words"):
        device.alloc(-1)
    with pytest.raises(ValueError, match="flat uint32"):
        device.write(device.alloc(8), 0, np.zeros(2))


def test_more_than_the_memory_is_refused_and_the_device_goes_on(device):
    with pytest.raises(DeviceMemoryError, match="out of memory"):
        device.alloc(device.info.memory_bytes // 4 + 1)
    assert device.read(device.alloc(1), 0, 1).tolist() == [0]


def test_use_after_free(device):
    handle = device.alloc(8)
    device.free(handle)
    device.alloc(8)
    for use in (
        lambda: device.read(handle, 0, 1),
        lambda: device.write(handle, 0, random_words(1)),
        lambda: device.execute(fill(handle, 8, 1)),
        lambda: device.free(handle),
    ):
        with pytest.raises(ValueError, match="freed"):
            use()


def test_use_after_close(device):
    handle = device.alloc(8)
    device.close()
    device.close()
    for use in (
        lambda: device.alloc(1),
        lambda: device.free(handle),
        lambda: device.read(handle, 0, 1),
        lambda: device.write(handle, 0, random_words(1)),
        lambda: device.execute(Batch().add(Op.NOP)),
        lambda: device.ack_irq(0),
        device.poll,
        device.wait,
        device.reset,
        device.counters,
    ):
        with pytest.raises(DeviceError, match="is closed"):
            use()
