import re
from pathlib import Path

import pytest
from kernel_variants import compiler_errors
from support import REAL_DEVICES

from smgp.hal.formats import NUMERIC, Format
from smgp.workbench import clocks, formulas, locating, lone, peaks
from smgp.workbench.compiling import complaints, for_compiler
from smgp.workbench.description import OPERATORS, TEMPLATES
from smgp.workbench.errors import KernelError
from smgp.workbench.host_launch import HostCode
from smgp.workbench.source import Source

OPENCL_GEMM = """
__kernel void sgemm(int M, int N, int K, float alpha, __global float *C, __global const float *restrict A,
                    __global const float *restrict B /* , int unused */) {
    int col = get_global_id(0), row = get_global_id(1);
    if (row >= M || col >= N) return;
    float sum = 0;
    for (int t = 0; t < K; t++) sum += A[row * K + t] * B[t * N + col];
    C[row * N + col] = alpha * sum;
}
"""
CUDA_PROGRAM = """#include <stdio.h>
#include <cuda_runtime.h>
#define THREADS 128
#define INLINE __device__ __forceinline__
struct Pair { float x, y; };
INLINE float plus(float x, float y) { return x + y; }
static void complain(const char *what) { printf("} %s", what); }

static __global__ void __launch_bounds__(THREADS) vecAdd(const float4 *x, const float4 *y, float4 *z, size_t count) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (4 * i < count) z[i] = make_float4(plus(x[i].x, y[i].x), x[i].y + y[i].y, x[i].z + y[i].z, x[i].w + y[i].w);
}

int main(int argc, char **argv) {
    int N = atoi(argv[1]), packs = N / 4;
    dim3 block(THREADS), grid((packs + block.x - 1) / block.x);
    for (int i = 0; i < 3; i++) { vecAdd<<<grid, block>>>(d_x, d_y, d_z, N); }
}
"""
CPP_PROGRAM = """#include <cstdint>
#include <cfloat>
#include <cublas_v2.h>
#include "helper_cuda.h"
using namespace std;
typedef struct { cudaEvent_t start; } Timer;
static std::mt19937 generator(0);
float *host_copy;
const char *title = "relu";
enum { UNUSED, ZERO = 0 };
struct __align__(8) Limits { float low, high; };
void check(float *x);
namespace ops {
const int BLOCK = 128;
__global__ void relu(const float *x, float *y, std::size_t n);
extern "C" {
__global__ void relu(const float *x, float *y, std::size_t n) {
    const Limits limits = {ZERO, FLT_MAX};
    int64_t i = blockIdx.x * BLOCK + uint(threadIdx.x);
    if (i < n) y[i] = std::fminf(fmaxf(x[i], limits.low), limits.high);
}
auto run(float *x, float *y, int n) -> void { constexpr int t = BLOCK; relu<<<CEIL_DIV(n, t), t>>>(x, y, n); }
}
}
"""
ADD = "KERNEL {}(GLOBAL number *a, GLOBAL number *b, GLOBAL number *c, {}) {{ c[THREAD] = a[THREAD] + b[THREAD]; }}"


def source(text, name="kernel.cu"):
    Path(name).write_text(text)
    return Source(Path(name))


@pytest.mark.skipif("opencl" not in REAL_DEVICES, reason="SMGP_TEST_DEVICES leaves out opencl")
def test_an_opencl_file(run):
    path = source(OPENCL_GEMM, "mine.cl").path
    timing = run(path, "40", "M=70", "k=9", device=None)
    assert (timing.device.name, timing.operator, *timing.shape[:2]) == ("opencl", "matmul", (3, 5), (16, 16))
    assert run(path, "40", device=None, block="8,4", grid="ceil(N/8), m//4").shape[:2] == ((5, 10), (8, 4))
    with pytest.raises(KernelError, match=r"c\[0, 16\] was never written.*1 x 3 groups of 16 x 16 threads$"):
        run(path, "40", device=None, grid="1,3")
    with pytest.raises(KernelError, match="a guess: if that is wrong, give"):
        run(path, "40", device=None, block="64")
    with pytest.raises(ValueError, match="arrays are of another type"):
        run(path, device=None, format="float64")


def test_a_cuda_program(run, gpu):
    path = source(CUDA_PROGRAM).path
    if gpu.startswith("opencl"):
        with pytest.raises(ValueError, match=f"is CUDA C\\+\\+, which {gpu} does not compile"):
            run(path)
    else:
        assert run(path, "4096").shape[:2] == ((8,), (128,))


def test_with_no_device_for_its_language(monkeypatch):
    monkeypatch.setattr(locating, "survey", lambda: ([], {"cuda": "CuPy is not installed"}))
    with pytest.raises(ValueError, match=r"no device here compiles that \(cuda: CuPy is not installed\)"):
        locating.open_device_for(source(CUDA_PROGRAM), None)


def test_host_code_is_left_out_and_lines_keep_their_numbers():
    text = for_compiler(source(CUDA_PROGRAM), Format.FLOAT32)
    assert compiler_errors(text) is None
    assert re.search(r'extern "C" +__global__', text)
    assert "kernel.cu(11): error" in compiler_errors(text.replace("4 * i", "oops"))


def test_a_cpp_program_keeps_its_types_and_constants(run, gpu):
    program = source(CPP_PROGRAM)
    assert compiler_errors(for_compiler(program, Format.FLOAT32)) is None
    assert [each.dtype.name for each in program.parameters("relu", Format.FLOAT32)] == ["float32", "float32", "uint64"]
    assert complaints(program, Format.FLOAT32, "no").endswith("left out: cstdint, cfloat, cublas_v2.h, helper_cuda.h")
    assert "<cuda_fp16.h>" in for_compiler(source("#include <cuda_fp16.h>\n" + CPP_PROGRAM), Format.FLOAT32)
    if not gpu.startswith("opencl"):
        assert run(program.path).shape[:2] == ((8,), (128,))


@pytest.mark.parametrize("text", [ADD.format("f", "int oops"), "__kernel void f(int oops) {}"], ids=["dialect", "own"])
def test_lines_are_the_users_where_the_compiler_counts_from_the_top(text):
    program = source("\n\n" + text, "mine.cl")
    line = len(for_compiler(program, Format.FLOAT32).partition("oops")[0].splitlines())
    assert complaints(program, Format.FLOAT32, f"<kernel>:{line}:9: error: no") == "mine.cl:3:9: error: no"


def test_the_output_is_the_array_that_is_written_and_a_fixed_size_is_kept(run):
    text = "#define N 512\nKERNEL add(GLOBAL float *c, GLOBAL float *a, GLOBAL float *b) {"
    path = source(text + "if (a[THREAD] == a[THREAD]) c[THREAD] = a[THREAD] + b[THREAD]; }", "mine.cl").path
    assert run(path, "n=size").sizes == {"size": 512, "n": 512}


@pytest.mark.parametrize(
    ("start", "block"),
    [("#define TS 32\n", (32, 32)), ("__attribute__((reqd_work_group_size(8, 4, 1)))", (8, 4)), ("", (16, 16))],
)
def test_the_block_that_an_opencl_file_asks_for(start, block):
    program = source(start + OPENCL_GEMM.replace("sgemm", "mmul"), "mine.cl")
    description = lone.description_for(program, "mmul", None)
    assert tuple(formulas.count(axis, program.macros, "") for axis in description.block) == block


def test_templates_and_probes_are_valid_cuda():
    texts = [for_compiler(Source(TEMPLATES / name / "kernel.cl"), Format.FLOAT32) for name in OPERATORS]
    for text in (
        *texts,
        clocks.probe_source(False),
        *(peaks.arithmetic_source(format, 1, 2) for format in NUMERIC[:3]),
    ):
        assert compiler_errors(text) is None


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("dim3 t(32, 8); dim3 g((W + t.x - 1) / t.x, (W + 7) / t.y); f<<<g, t, 0, s>>>(p, W);", [[4, 13], [32, 8]]),
        ("dim3 g = dim3(W / 10, 2); f <<< g, dim3(10, 1) >>> (p, W);", [[10, 2], [10, 1]]),
        (
            "const int threads = 64; int blocks = (W + threads - 1) / threads; f<<<blocks, threads>>>(p, W);",
            [[2], [64]],
        ),
        ("f<<<ceil(W / 64.0), 64>>>(at(p, 0), W);", [[2], [64]]),
        ("f<<<(int)occupancy(W, 2), 64>>>(p, W);", [None, [64]]),
        ("f<<<2, most()>>>(p, W);", [None, None]),
        ("int g = g + 1; f<<<g, 64>>>(p, W);", [None, [64]]),
        ("", [None, None]),
    ],
)
def test_the_launch_in_host_code(host, expected):
    program = source(f"__global__ void f(float *x, int n) {{}}\nint main() {{ {host} }}")
    found = HostCode(program, "f").launch(["a", "n"], {"n": 100})[:2]
    assert expected == [axes and [formulas.count(axis, {"n": 100}, "") for axis in axes] for axes in found]


def test_a_file_in_a_folder_is_a_variant_of_its_kernel_or_stands_alone(project, run):
    folder = project("vector_add", ("launch.toml", 'flops = "n"', 'flops = "7 * n"'))
    (folder / "second.cl").write_text("#define BLOCK 64\n" + ADD.format("f", "int n"))
    assert run(folder / "second.cl", "1024").flops == 7 * 1024
    assert run(folder / "second.cl", "1024", operator="vector_add").flops == 1024
    (folder / "relu.cl").write_text((TEMPLATES / "relu/kernel.cl").read_text())
    assert run(folder / "relu.cl").operator == "relu"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (ADD.format("f", "int n"), {}, "say what it computes. Either give --op"),
        (ADD.format("f", "int n"), {"operator": "relu"}, "takes 2 arrays (x, y), and this one takes 3"),
        (ADD.format("f", "int n") + ADD.format("g", "int n"), {}, "are f, g; choose one with --kernel"),
        (ADD.format("add", "float gain"), {}, "add takes gain, but the sizes of vector_add are"),
        (ADD.format("add", "char n"), {}, "cannot pass `char n`"),
        (ADD.format("f", "int n"), {"operator": "vector_add", "format": "q8.24"}, "for built-in operations"),
        (ADD.format("f", "int n"), {"operator": "vector_add", "device": "model"}, "which model does not compile"),
        (ADD.format("f", "int n"), {"operator": "vector_add", "block": "16x16"}, "part the axes with commas"),
        pytest.param(" " * 5_000_000, {}, "over 4 MB", id="huge"),
    ],
)
def test_what_a_file_needs_is_said(run, text, options, message):
    Path("mine.cl").write_text(text)
    with pytest.raises((KernelError, ValueError), match=re.escape(message)):
        run("mine.cl", **options)


def test_targets_that_hold_no_kernel(project, run):
    folder = project()
    for target, options, message in [
        (".", {}, "has no launch.toml"),
        (folder / "reference.py", {}, "is not a folder from"),
        (folder, {"operator": "relu"}, "--op is for a lone kernel file"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(target, **options)
