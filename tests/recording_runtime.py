"""A GPU that runs nothing and lists what it is asked to launch."""

from types import SimpleNamespace

import numpy as np

from smgp.hal.device import DeviceInfo
from smgp.hal.formats import NUMERIC, Format
from smgp.hal.gpu.device import GpuDevice, gpu_ops


class RecordingRuntime:
    """All of its memory reads as zeros."""

    language, on_cpu, group_size, cache_bytes = "cuda", False, 256, 0
    multiplies_bits = multiplies_bytes = False
    gemm = upload_inline = None

    def __init__(self):
        self.built, self.launched = [], []

    def build(self, source, name, shared_bytes=0):
        self.built.append(source)

        def start(grid, block, arguments):
            def launch():
                self.launched.append(name)

            launch()
            return launch

        return start

    def allocate(self, size, zeroed):
        return SimpleNamespace(size=size)

    def allocate_pinned(self, size):
        return np.zeros(size, np.uint8)

    def upload(self, memory, offset, pinned):
        return self.event()

    def download(self, memory, offset, pinned):
        pinned[:] = 0
        return self.event()

    def event(self):
        return lambda: True

    def close(self):
        pass


class RecordingGpu(GpuDevice):
    @classmethod
    def discover(cls):
        return [DeviceInfo("recorder", "runs nothing", "gpu", Format.FLOAT32, NUMERIC, 2**40, ops=gpu_ops())]

    def __init__(self):
        super().__init__(self.discover()[0], RecordingRuntime())
