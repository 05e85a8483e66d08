"""CUDA kernels with template parameters or dynamic shared memory. Without a GPU, NVRTC still builds each instance."""

import re
from pathlib import Path

import pytest
from cuda.bindings import nvrtc
from recording_runtime import RecordingGpu

from smgp.hal.errors import CompileError
from smgp.workbench import user_kernel
from smgp.workbench.errors import KernelError
from smgp.workbench.request import Request
from smgp.workbench.subjects import Contender

KERNEL = """#include <cstdio>
template <typename T, const int THREADS, bool STAGED = true>
__global__ void __launch_bounds__(THREADS) vector_add(const T *a, const T *b, T *c, int n) {
    extern __shared__ double room[];
    T *staged = (T *)room;
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < n) staged[threadIdx.x] = a[i], c[i] = (STAGED ? staged[threadIdx.x] : a[i]) + b[i];
}
"""
HOST = """template __global__ void vector_add<float, 8, true>(const float *, const float *, float *, int);
void add(double *a, double *b, double *c, int count) {
    const int threads = 256 / 2;
    size_t bytes = 64 * threads * sizeof(double);
    vector_add<double, threads><<<(count + threads - 1) / threads, threads, bytes>>>(a, b, c, count);
}
"""
FOLDER = (
    "launch.toml",
    'source = "kernel.cl"',
    'source = "../mine.cu"\nkernel = "vector_add<float, THREADS, false>"\nshared_bytes = "4 * THREADS"',
    "BLOCK",
    "THREADS",
)


@pytest.fixture
def built(monkeypatch):
    """The last instance and size of shared memory that a program builds, and the program."""
    gpu, calls = RecordingGpu(), []

    def build(source, name, shared_bytes=0):
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"whole.cu", 0, [], [])
        nvrtc.nvrtcAddNameExpression(program, name.encode())
        if nvrtc.nvrtcCompileProgram(program, 0, [])[0] or nvrtc.nvrtcGetLoweredName(program, name.encode())[0]:
            raise CompileError("NVRTC refuses it")
        calls.append((name, shared_bytes))

    gpu.runtime.build = build
    monkeypatch.setattr(user_kernel, "open_device_for", lambda *_: gpu)

    def built_(target, knobs=None, **options):
        kernel = user_kernel.UserKernel(Request(target, sizes=("1000",), **options), lambda *_, **__: None)
        program = kernel.program(Contender(knobs), kernel.values)
        return *calls[-1], program.shape[:2], program.types["c"].name

    return built_


def test_a_program_gives_its_own_instance_and_shared_memory(built):
    Path("mine.cu").write_text(KERNEL + HOST)
    assert built("mine.cu") == ("vector_add<double, 128, true>", 65536, ((8,), (128,)), "float64")


def test_the_command_line_gives_them(built):
    Path("mine.cu").write_text(KERNEL)
    options = {"kernel": "vector_add<float, 2 * 32>", "block": "THREADS", "shared_bytes": "4 * THREADS"}
    assert built("mine.cu", **options) == ("vector_add<float, 64, true>", 256, ((16,), (64,)), "float32")


def test_a_template_argument_can_be_tuned(built, project):
    Path("mine.cu").write_text(KERNEL)
    project("vector_add", FOLDER)
    assert built("d") == ("vector_add<float, 32, false>", 128, ((32,), (32,)), "float32")
    assert built("d", {"THREADS": 512})[:2] == ("vector_add<float, 512, false>", 2048)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "the kernel is vector_add<T, THREADS, STAGED>; name it with a value for each"),
        ({"kernel": "vector_add<float, 8, true, 1>"}, "name it with a value for each"),
        ({"kernel": "vector_add<float, WIDE>"}, "template argument THREADS is 'WIDE'"),
        ({"kernel": "vector_add<char, 8>"}, "cannot pass `const T *a`"),
        ({"kernel": "vector_add<float, 8>"}, "give its size with --shared-bytes"),
        ({"kernel": "vector_add<float, 8>", "shared_bytes": "-4"}, "not a whole number from 0"),
    ],
)
def test_what_is_missing_is_said(built, options, message):
    Path("mine.cu").write_text(KERNEL)
    with pytest.raises((KernelError, ValueError), match=re.escape(message)):
        built("mine.cu", **options)


def test_on_a_device(run, gpu, project):
    Path("mine.cu").write_text(KERNEL + HOST)
    if gpu.startswith("opencl"):
        with pytest.raises(ValueError, match="dynamic shared memory is for CUDA"):
            run(project(), shared_bytes="4")
        return
    assert run("mine.cu").shape.block == (128,)
    assert run(project("vector_add", FOLDER)).shape.block == (32,)
    with pytest.raises(KernelError, match="cannot have 1,000,000 bytes"):
        run("mine.cu", shared_bytes="10**6")
