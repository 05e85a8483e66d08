"""Without a GPU, CUDA's run-time compiler can still check that the shared kernels are valid CUDA."""

import pytest
from kernel_variants import CPU_FILES, GPU_FILES, compiler_errors, sources_of
from support import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("file", GPU_FILES)
def test_kernels_compile(file):
    for source in sources_of(file):
        assert compiler_errors(source) is None


def test_a_broken_kernel_does_not():
    assert "missing" in compiler_errors(sources_of("reduce")[0] + "KERNEL broken() { missing(); }")


def test_no_file_is_left_out():
    assert {path.stem for path in (ROOT / "hal/gpu/ops").rglob("*.cl")} == {*GPU_FILES, *CPU_FILES}
    assert all(map(sources_of, GPU_FILES))
    assert len(list((ROOT / "hal/gpu/ops").rglob("*.cl"))) == len(GPU_FILES) + len(CPU_FILES), "two files share a name"
