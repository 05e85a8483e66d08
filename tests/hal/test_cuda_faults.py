"""A kernel's fault ends a wait at once, and no upload is left in flight where another library can see it."""

import importlib.util
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
from support import DEVICES, run_python

from smgp import DeviceError, DeviceNotFoundError

ILLEGAL_ADDRESS, NOT_READY, INITIALIZATION_ERROR = 700, 600, 3


@pytest.fixture
def cuda(monkeypatch):
    """The back end, over a stand-in for CuPy."""
    cupy, name = MagicMock(), "smgp.hal.gpu.runtimes.cuda"
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupy.cuda", cupy.cuda)
    spec = importlib.util.find_spec(name)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_an_event_tells_a_fault_from_unfinished_work(cuda):
    cuda.runtime.eventQuery.side_effect = NOT_READY, 0, ILLEGAL_ADDRESS
    cuda.runtime.CUDARuntimeError = "status {}".format
    finished = cuda.CudaRuntime(0).event()
    assert (finished(), finished()) == (False, True)
    with pytest.raises(DeviceError, match="status 700; only a new process"):
        finished()


def test_a_runtime_that_other_code_started_before_a_fork(cuda):
    error = RuntimeError("initialization error")
    error.status = INITIALIZATION_ERROR
    cuda.runtime.configure_mock(is_hip=False, **{"getDeviceCount.side_effect": error})
    with pytest.raises(DeviceNotFoundError, match="'spawn'"):
        cuda.CudaDevice.discover()


@pytest.mark.parametrize("name", [name for name in DEVICES if name == "cuda"])
def test_an_upload_into_a_shared_array_has_landed_when_it_returns(open_hal, name):
    import cupy

    device, array = open_hal(name).back_end, cupy.zeros(64, np.uint32)
    cupy.cuda.get_current_stream().synchronize()
    handle = device.share(array)
    source = """extern "C" __global__ void delay(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
    }"""
    device.runtime.build(source, "delay")((1,), (1,), [200_000_000])
    device.write(handle, 0, np.arange(64, dtype=np.uint32))
    assert array.get().tolist() == list(range(64))


@pytest.mark.parametrize("name", [name for name in DEVICES if name == "cuda"])
def test_on_a_gpu(name):
    program = """
    import sys
    from smgp import DeviceError, HWExecutor
    from smgp.hal import Flag, Op

    SOURCE = '''extern "C" __global__ void stray(long long address) {
        for (long long start = clock64(); clock64() - start < 500000000;) {}  // so that the wait has begun
        *(volatile int *)address = 1;
    }'''
    with HWExecutor(sys.argv[1]) as executor:
        hal = executor.hal
        hal.back_end.timeout = 20
        hal.back_end.runtime.build(SOURCE, "stray")((1,), (1,), [8])
        hal.execute(Op.NOP.opcode, Op.NOP.sub_opcode, Flag.START)
        for work in (hal.wait_done, lambda: executor.matmul([2], [3]), hal.reset):
            try:
                work()
            except DeviceError as error:
                print(error)
    """
    errors = run_python(program, name).splitlines()
    assert len(errors) == 3
    assert all("illegal" in error.lower() for error in errors), errors
