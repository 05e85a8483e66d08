"""The words that a card sees. Cards and drivers already built depend on every one of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smgp.hal import DeviceMemoryError, Format, Op
from smgp.hal.card.commands import execute_command, transfer_command
from smgp.hal.card.heap import Heap
from smgp.hal.card.layout import Counter, Fault, Kind, Register, Slot
from smgp.hal.descriptors import describe
from smgp.hal.isa import Instruction, View


def nonzero(words):
    assert len(words) == 64
    return {number: int(word) for number, word in enumerate(words) if word}


def test_a_matmul_command():
    a, b, out = View(1, 3, 5, 2, 7, Format.Q8_24), View(2, 0, 5, 4, 4, Format.Q8_24), View(3, 1, 2, 4, 6, Format.Q8_24)
    descriptor = describe(Op.MATMUL, a=a, b=b, out=out, transpose_a=True, subtract=True)
    assert nonzero(execute_command(Instruction(8, 0, 1, 9), descriptor, lambda handle: handle << 8)) == {
        **{0: 0x534D0001, 2: 0x80010009, 3: 0b101, 4: 24},
        **{40: 0x103, 42: 5, 43: 2, 44: 7, 45: 1},
        **{46: 0x200, 48: 5, 49: 4, 50: 4, 51: 1},
        **{58: 0x301, 60: 2, 61: 4, 62: 6, 63: 1},
    }


def test_a_sparse_step_command():
    names = "indptr", "indices", "values", "diagonal", "x", "z", "out"
    views = {name: View(n + 1, 0, 0, 0, 0, Format.INDEX if n < 2 else Format.Q16_16) for n, name in enumerate(names)}
    descriptor = describe(Op.SPARSE_STEP, **views, beta=-1, gamma=2)
    assert nonzero(execute_command(Instruction(2), descriptor, int)) == {
        **{0: 0x534D0001, 2: 0x20000000, 4: 16, 5: 16, 7: 0x10000, 8: 0xFFFF0000, 9: 0x20000},
        **{16: 1, 21: 3, 22: 2, 27: 3, 28: 3, 33: 2, 34: 4, 39: 2, 40: 5, 45: 2, 52: 6, 57: 2, 58: 7, 63: 2},
    }


def test_a_search_command():
    bits = {"queries": (1, 70, 70), "memory": (40, 70, 128), "skip": (1, 40, 40)}
    views = {name: View(n + 1, 0, *shape, Format.BITS) for n, (name, shape) in enumerate(bits.items())}
    views |= {name: View(n + 4, 0, 1, 5, 5, Format.INDEX) for n, name in enumerate(("distances", "out"))}
    assert nonzero(execute_command(Instruction(3, 4), describe(Op.SEARCH, **views), int)) == {
        **{0: 0x534D0001, 2: 0x34000000},
        **{28: 3, 30: 1, 31: 40, 32: 2, 33: 4},
        **{40: 1, 42: 1, 43: 70, 44: 3, 45: 4},
        **{46: 2, 48: 40, 49: 70, 50: 4, 51: 4},
        **{52: 4, 54: 1, 55: 5, 56: 5, 57: 3},
        **{58: 5, 60: 1, 61: 5, 62: 5, 63: 3},
    }


def test_an_extend_command():
    names = "indptr", "indices", "relations", "labels", "x", "progress", "out"
    views = {name: View(n + 1, 0, 0, 0, 0, Format.INDEX) for n, name in enumerate(names)}
    descriptor = describe(Op.EXTEND, **views, anchor=11, relation=12, label=13, start=14)
    assert nonzero(execute_command(Instruction(5), descriptor, int)) == {
        **{0: 0x534D0001, 2: 0x50000000, 7: 11, 8: 12, 9: 13, 12: 14},
        **{16: 1, 21: 3, 22: 2, 27: 3, 28: 3, 33: 3, 34: 4, 39: 3, 40: 5, 45: 3, 52: 6, 57: 3, 58: 7, 63: 3},
    }
    assert Slot.TIES is Slot.PARENTS is Slot.Z


def test_transfer_commands():
    header = {10: 0x200, 11: 5}
    to_device, to_host = (transfer_command(kind, 0x5_0000_0200, 9, 70) for kind in (Kind.TO_DEVICE, Kind.TO_HOST))
    assert nonzero(to_device) == header | {0: 0x534D0002, 58: 9, 60: 1, 61: 70, 62: 70, 63: 3}
    assert nonzero(to_host) == header | {0: 0x534D0003, 40: 9, 42: 1, 43: 70, 44: 70, 45: 3}


def test_register_offsets_and_fault_codes():
    registers = (
        "IDENTITY VERSION SCRATCH LANES MEMORY_BITS MEMORY_MIB CLOCK_MHZ ENGINES RING_LOW RING_HIGH DOORBELL FENCE "
        "STATE BUSY RESET INSTRUCTION FAULT IRQ_PENDING IRQ_MASK"
    )
    faults = (
        "NONE BAD_COMMAND UNKNOWN_OPCODE RESERVED_FLAGS RESERVED_OPERAND UNSUPPORTED ROW_POINTERS COLUMN_INDEX "
        "MEMORY_BUS HOST_BUS"
    )
    assert [Register[name] for name in registers.split()] == list(range(0, 0x4C, 4))
    counters = "CYCLES", "HBM_READS", "HBM_WRITES", "NOC_FLITS", "STALLS"
    assert [Counter[name] for name in counters] == list(range(0x80, 0xA8, 8))
    assert [Fault[name] for name in faults.split()] == list(range(10))


@given(st.lists(st.integers(-20, 100), max_size=40))
def test_the_heap_never_overlaps_blocks_and_becomes_whole_again(requests):
    heap, held = Heap(4096, 4), []
    for words in requests:
        if words >= 0:
            block = heap.take(words)
            assert (block.start % 4, len(block) >= words) == (0, True)
            assert not any(set(block) & set(other) for other in held)
            held.append(block)
        elif held:
            heap.give_back(held.pop(words % len(held)))
    for block in held:
        heap.give_back(block)
    assert heap.take(4096) == range(4096)


def test_a_fragmented_heap_says_so():
    heap = Heap(12, 4)
    first, _, last = (heap.take(4) for _ in range(3))
    heap.give_back(first)
    heap.give_back(last)
    with pytest.raises(DeviceMemoryError, match="in one piece"):
        heap.take(8)
