"""Fences, interrupts, faults, timeouts and reset."""

import numpy as np
import pytest

from smgp.hal import DeviceError, DeviceFaultError, DeviceTimeoutError, Engine, Flag, Irq, MemoryMapper, Op, Opcode

HALT = Opcode.SYSTEM, Op.HALT.sub_opcode, Flag.START, 0
NOP = Opcode.NOP, 0, Flag.START, 0


class Program:
    """Named arrays and instructions over them."""

    def __init__(self, hal):
        self.hal, self.mapper = hal, MemoryMapper(hal)

    def put(self, name, values, format="q8.24"):
        address = self.mapper.allocate(name, 1)
        self.mapper.to_device(address, values, format)
        return self.mapper.view(address)

    def get(self, name):
        return self.mapper.from_device(self.mapper.allocate(name, 1)).ravel().tolist()

    def instruction(self, op, flags=Flag.START, **arguments):
        return op.opcode, op.sub_opcode, flags, self.hal.describe(op, **arguments)

    def doubling(self, flags=Flag.START, start=1.0):
        x = self.put("x", [start])
        return self.instruction(Op.AXPBY, flags, x=x, out=x, alpha=2)

    def sparse(self, op, indptr, indices):
        arguments = {"indptr": self.put("indptr", indptr, "index"), "indices": self.put("indices", indices, "index")}
        values = self.put("values", [1.0, 1.0])
        if op is Op.SPARSE_STEP:
            arguments |= {"values": values, "x": self.put("v", [[3.0], [5.0]]), "out": self.put("y", [[0.0], [0.0]])}
        else:
            arguments |= {"weights": values, "out": self.put("y", [0.0, 0.0]), "diagonal": self.put("d", [0.0, 0.0])}
        if op is Op.DEGREE_SCALE:
            del arguments["indices"], arguments["diagonal"]
        return self.instruction(op, **arguments)


@pytest.fixture
def program(hal):
    return Program(hal)


def test_every_engine_is_present(hal):
    assert hal.engine_mask == 0x1F


def test_bits_by_hand(hal, program):
    bits = np.random.default_rng(0).integers(2, size=(3, 64), dtype=np.uint8)
    x, out = (program.put(name, bits, "bits").columns(0, 45) for name in ("x", "y"))
    hal.execute(*program.instruction(Op.PERMUTE, x=x, out=out, amount=np.int64(7)))
    assert program.get("y") == np.pad(np.roll(bits[:, :45], 7, axis=1), ((0, 0), (0, 19))).ravel().tolist()


def test_fences_rise_and_can_be_awaited_again(hal, program):
    double = program.doubling()
    fences = [hal.execute(*double), hal.execute_chain([]), hal.execute_chain([double, NOP, double])]
    assert fences == sorted(set(fences))
    for fence in (*reversed(fences), 0):
        assert hal.wait_done(fence=fence)
    status = hal.poll_status()
    assert (status.completed, status.done, int(status)) == (fences[-1], True, 0)
    assert program.get("x") == [8]


def test_waiting_for_a_fence_never_issued(hal):
    with pytest.raises(ValueError, match="never issued"):
        hal.wait_done(fence=1)


def test_the_done_interrupt_is_pending_until_acknowledged(hal, program):
    hal.execute(*program.doubling())
    hal.wait_done()
    assert hal.poll_status().irqs == 0
    hal.execute(*program.doubling(Flag.START | Flag.DONE_IRQ))
    hal.wait_done()
    assert hal.poll_status().irqs == hal.poll_status().irqs == 1 << Irq.DONE
    hal.ack_irq(Irq.DONE)
    assert hal.poll_status().irqs == 0
    with pytest.raises(ValueError, match="no interrupt 9"):
        hal.ack_irq(9)


def test_the_clamp_flag_is_sticky(hal, program):
    hal.execute(*program.doubling(start=100.0))
    hal.execute(*program.doubling())
    hal.wait_done()
    assert hal.poll_status().clamped
    hal.ack_irq(Irq.CLAMPED)
    hal.execute(*program.doubling())
    hal.wait_done()
    assert not hal.poll_status().clamped


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        (0xF0010000, "unknown opcode 15"),
        (0x8F010000, "sub-opcode 15"),
        (0x00810000, "reserved flag bits 0x80"),
        (0x00010001, "operand field is reserved"),
    ],
)
def test_the_first_fault_stops_the_queue_until_reset(hal, program, word, cause):
    double = program.doubling()
    fence = hal.execute_chain([double, word, double])
    hal.execute_chain([double, 0xE0000000])
    for wait in (hal.wait_done, hal.wait_done, lambda: program.get("x")):
        with pytest.raises(DeviceFaultError, match=f"{word:#010x}.*{cause}"):
            wait()
    status = hal.poll_status()
    assert cause in status.fault
    assert status.irqs == 1 << Irq.FAULT
    assert status.completed < fence

    hal.reset()
    assert hal.wait_done()
    assert (hal.poll_status().fault, hal.poll_status().irqs) == (None, 0)
    with pytest.raises(DeviceError, match="discarded"):
        hal.wait_done(fence=fence)
    assert program.get("x") == [2]
    hal.execute(*double)
    assert program.get("x") == [4]


@pytest.mark.parametrize("op", [Op.DEGREE_SCALE, Op.LAPLACIAN, Op.SPARSE_STEP])
@pytest.mark.parametrize("indptr", [[1, 1, 2], [0, 1, 1], [0, 3, 2], [0, -5, 2], [0, 1, 2**31 - 1]])
def test_bad_row_pointers_fault(hal, program, op, indptr):
    hal.execute(*program.sparse(op, indptr, [1, 0]))
    with pytest.raises(DeviceFaultError, match=f"{op.label}.*indptr must rise"):
        hal.wait_done()


@pytest.mark.parametrize("op", [Op.LAPLACIAN, Op.SPARSE_STEP])
@pytest.mark.parametrize("index", [2, -1, 2**31 - 1])
def test_bad_column_indices_fault(hal, program, op, index):
    hal.execute(*program.sparse(op, [0, 1, 2], [1, index]))
    with pytest.raises(DeviceFaultError, match=f"{op.label}.*column index"):
        hal.wait_done()


@pytest.mark.parametrize("by_instruction", [False, True])
def test_a_pattern_is_checked_again_after_it_changes(hal, program, by_instruction):
    step = program.sparse(Op.SPARSE_STEP, [0, 1, 2], [1, 0])
    hal.execute(*step)
    assert program.get("y") == [5, 3]
    if by_instruction:
        indices = program.mapper.view(program.mapper.allocate("indices", 1))
        hal.execute(*program.instruction(Op.COPY, x=program.put("bad", [1, 7], "index"), out=indices))
    else:
        program.put("indices", [1, 7], "index")
    hal.execute(*step)
    with pytest.raises(DeviceFaultError, match="column index"):
        hal.wait_done()


@pytest.mark.parametrize("format", ["float32"])
def test_converting_nan_to_fixed_point_faults(hal, program, format):
    x = program.put("x", [1.0, np.nan], format)
    hal.execute(*program.instruction(Op.CONVERT, x=x, out=program.put("y", [0.0, 0.0])))
    with pytest.raises(DeviceFaultError, match=r"convert.*NaN"):
        hal.wait_done()


def test_reset_reaches_only_the_engines_in_its_mask(hal, program):
    hal.execute(*program.sparse(Op.SPARSE_STEP, [0, 1, 2], [1, 9]))
    hal.reset(Engine.DENSE)
    with pytest.raises(DeviceFaultError):
        hal.wait_done()
    hal.reset(Engine.SPECTRAL)
    assert program.get("v") == [3, 5]
    with pytest.raises(ValueError, match="must select an engine"):
        hal.reset(0)


def test_a_hung_device_times_out_and_works_after_reset(hal, program):
    double = program.doubling()
    hal.wait_done(fence=hal.execute(*double))
    hal.execute(*HALT)
    hal.execute(*double)
    with pytest.raises(DeviceTimeoutError, match=r"halt \(0x70010000\) did not finish in 50 ms"):
        hal.wait_done(50)
    assert not hal.poll_status().done
    hal.back_end.timeout = 0.02
    with pytest.raises(DeviceTimeoutError, match="20 ms"):
        program.get("x")
    hal.back_end.timeout = 60
    hal.reset()
    hal.execute(*double)
    assert program.get("x") == [4]


def test_a_hung_device_can_be_closed(hal, program):
    program.doubling()
    hal.execute(*HALT)
    hal.close()
    with pytest.raises(DeviceError, match="closed"):
        hal.poll_status()


def test_a_refused_batch_runs_none_of_its_instructions(hal, program):
    double = program.doubling()
    stale = program.instruction(Op.FILL, out=program.put("y", [0.0]))
    program.mapper.free(program.mapper.allocate("y", 1))
    with pytest.raises(ValueError, match="freed"):
        hal.execute_chain([double, stale])
    assert program.get("x") == [1]


def test_counters(hal, program):
    x, y = program.put("x", np.ones((4, 8))), program.put("y", np.ones((4, 8)))
    before = hal.read_perf_counters()
    hal.execute(*program.instruction(Op.AXPBY, x=x, z=y, out=y))
    program.get("y")
    after = hal.read_perf_counters()
    assert after.instructions == before.instructions + 1
    assert after.hbm_reads >= before.hbm_reads + 64
    assert after.hbm_writes >= before.hbm_writes + 32
    assert (after.bytes_to_device, after.bytes_to_host) == (256, 128)
