"""The hypervector kernels are valid CUDA, down to the machine code of the GPUs that take each path."""

import pytest
from kernel_variants import compiler_errors

from smgp.hal.formats import Format
from smgp.hal.gpu.launcher import source_of

VARIANTS = [{"PACK": 4, "MINIMA": 1}, {"PACK": 1, "MINIMA": 0}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "defines", "architecture"),
    [
        ("bits", {}, 75),
        ("select", {}, 75),
        *(("hamming", defines | {"BATCH": batch}, 75) for defines in VARIANTS for batch in (1, 8)),
        *(("hamming", defines, architecture) for defines in VARIANTS for architecture in (80, 120)),
    ],
)
def test_kernels_compile(file, defines, architecture):
    assert compiler_errors(source_of(file, Format.BITS, **defines), f"--gpu-architecture=sm_{architecture}") is None
