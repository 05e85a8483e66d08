"""The kernel files as GPUs compile them: each branch of each file, for compilers that can check them without a GPU."""

from functools import cache

from cuda.bindings import nvrtc
from recording_runtime import RecordingGpu

from smgp.golden_models.cases import COMPUTING_OPS, cases_for, formats_of
from smgp.golden_models.diff import run_case
from smgp.hal.formats import Format
from smgp.hal.gpu.launcher import KERNEL_FILES, source_of
from smgp.hal.gpu.ops.conv import config as conv_config

F32, F64, FIXED, INDEX = Format.FLOAT32, Format.FLOAT64, Format.Q8_24, Format.INDEX
NUMBERS, FLOATS = (F32, F64, FIXED), (F32, F64)
CPU_FILES = {"conv_strips", "panels", "sparse_rows"}


def compiler_errors(source, *options):
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    # Not bytes: those of length one are shared by the whole interpreter, and NVRTC writes to this.
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    return log.decode() if status else None


def _variants():
    for format in NUMBERS:
        widest = 16 // format.storage.itemsize
        yield "elementwise", format, {"SOURCE": "double", "SOURCE_FIXED": 0, "PACK": 1}
        yield "elementwise", format, {"SOURCE": "int", "SOURCE_FIXED": 1, "PACK": 1}
        yield "elementwise", format, {"PACK": widest}
        yield from ((file, format, {}) for file in ("laplacian", "reduce", "conv_layout"))
        yield "matmul", format, {"CELLS": 4}
        for pack in (1, widest):
            step = {"PACK": pack, "LONG_ROW": 64, "ORDERED": int(pack > 1), "DIFFERENCES": 0, "RECTANGULAR": 0}
            step["IN_FLIGHT"] = 0 if pack > 1 else 2
            yield "sparse_step", format, step
            if format in FLOATS:
                yield from (("sparse_step", format, step | {kind: 1}) for kind in ("DIFFERENCES", "RECTANGULAR"))
            yield "relu", format, {"PACK": pack}
        yield "conv_columns", format, {"FILTERS": 4 if format is F32 else 1, "ROWS": 8}
        for number, tile in enumerate(conv_config.tiles_for(format)):
            yield "conv_tiles", format, tile.defines() | {"RUN": 8 if number else 1, "PACK": widest}
    for file in ("inspect_graph", "symmetrise", "aggregate", "contract"):
        yield from ((file, format, {"LONG_ROW": 64, "TEAM": 8, "BLOCK": 128}) for format in FLOATS)
    yield from (("sort_rows", INDEX, {"KEY": key}) for key in ("int", "u64"))
    yield from ((file, INDEX, {}) for file in ("matching", "ordering", "bits", "select"))
    yield from (("scan", INDEX, {"COUNT": integer, "CHUNK": 8}) for integer in ("int", "i64"))
    yield "spanning_tree", INDEX, {"WORKERS": 256, "BATCH": 8}
    yield "pattern", INDEX, {"LONG_ROW": 64, "RUN": 4}
    yield "sparse_step", F32, step | {"PACK": 2, "ORDERED": 0, "DIFFERENCES": 1}
    yield from (("reduce", F32, {"RELU": 1}), ("matmul", F64, {"CELLS": 1, "RELU": 1}))
    yield "limbs", FIXED, {"PACK": 4}
    for down, transposed, pack in ((16, 0, 4), (2, 1, 1)):
        tile = {"DOWN": down, "ROW_CELLS": 4, "ACROSS": 16, "COL_CELLS": 5, "DEPTH": 16, "RELU": transposed}
        yield (
            "float_tiles",
            F32,
            tile | {"TRANSPOSE_A": transposed, "TRANSPOSE_B": transposed, "A_PACK": pack, "B_PACK": pack},
        )
    # Without BATCH it is the kernel for NVIDIA's tensor cores, which has a test of its own.
    for batch in (1, 8):
        yield "hamming", INDEX, {"PACK": 4, "MINIMA": 1, "BATCH": batch}
        yield "hamming", INDEX, {"PACK": 1, "MINIMA": 0, "BATCH": batch}


VARIANTS = list(_variants())
GPU_FILES = sorted(KERNEL_FILES.keys() - CPU_FILES)


@cache
def sources_launched_by_cases():
    """By kernel file, what a GPU compiles for the diff's cases."""
    device = RecordingGpu()
    for op in set(COMPUTING_OPS) & set(device.info.ops):
        for format in formats_of(op):
            for case in cases_for(op, format):
                run_case(device, case)
    texts = {file: path.read_text() for file, path in KERNEL_FILES.items()}
    return {file: sorted({s for s in device.runtime.built if s.endswith(text)}) for file, text in texts.items()}


def sources_of(wanted):
    """The variants listed above, which include those that only large inputs take; else those that the cases launch."""
    listed = [source_of(file, format, **defines) for file, format, defines in VARIANTS if file == wanted]
    return listed or sources_launched_by_cases()[wanted]
