"""Devices under test are named in $SMGP_TEST_DEVICES. One that cannot be opened fails; it is never skipped."""

import os
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings
from support import CARD_VARIANTS, CARDS, DEVICES, GPU_STYLE, ROOT, TEST_EXECUTORS, take_gpu_paths

from smgp.cli import output
from smgp.executors import HWExecutor, SoftwareExecutor
from smgp.executors.operators.laplacian import Laplacian
from smgp.executors.solvers import dense, lowest
from smgp.hal import SMGPU_HAL

pytest_plugins = ["selection"]

# Where `make test` puts Verilator, if the system has none new enough, and the guest's kernels.
os.environ["PATH"] = f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}"
os.environ.setdefault("SMGP_KERNEL_ROOT", str(ROOT / ".tools/kernels"))

# Simulators take minutes to build, so they are kept between runs, but not among the user's own.
os.environ.setdefault("SMGP_CACHE", str(ROOT / ".tools/cache"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """A test with a time limit of its own is a long one, and should not be left to run alone at the end."""
    items.sort(key=lambda item: item.get_closest_marker("timeout") is None)


@pytest.fixture(autouse=True)
def _no_device_settings(monkeypatch, decisions_folder):
    prefixes = "SMGP_DEVICE", "SMGP_EMULATE", "SMGP_SIM_", "SMGP_POLICY", "SMGP_PREFER"
    for variable in [name for name in os.environ if name.startswith(prefixes)]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("SMGP_DECISIONS", str(decisions_folder / f"{uuid.uuid4().hex}.json"))
    monkeypatch.setenv("SMGP_WINNERS", str(decisions_folder / f"{uuid.uuid4().hex}.json"))


@pytest.fixture(autouse=True)
def _no_progress_lines(monkeypatch):
    """On a busy machine they would get into the stderr that tests compare."""
    monkeypatch.setattr(output, "_QUIET_SECONDS", 3600)


@pytest.fixture(scope="session")
def decisions_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("decisions")


@pytest.fixture
def open_hal(monkeypatch):
    with ExitStack() as opened:

        def open_(name):
            for variable, value in CARD_VARIANTS.get(name, {}).items():
                monkeypatch.setenv(variable, value)
            # A simulator counts its own time: a second is a hundred million cycles.
            is_simulator = name in CARDS and "/dev/" not in name
            hal = SMGPU_HAL(name.partition("+")[0], timeout_ms=500 if is_simulator else 120_000)
            if name.endswith(GPU_STYLE):
                take_gpu_paths(hal.back_end)
            return opened.enter_context(hal)

        yield open_


@pytest.fixture(params=DEVICES)
def hal(request, open_hal):
    return open_hal(request.param)


@pytest.fixture
def device(hal):
    return hal.back_end


@pytest.fixture
def open_executor():
    opened = []

    def open_(name, format=None):
        opened.append(
            SoftwareExecutor() if name == "software" else HWExecutor(name.removesuffix(GPU_STYLE), format=format)
        )
        if name.endswith(GPU_STYLE):
            take_gpu_paths(opened[-1].hal.back_end)
        return opened[-1]

    yield open_
    for executor in opened:
        executor.close()


@pytest.fixture(params=TEST_EXECUTORS, ids=" ".join)
def executor(request, open_executor):
    return open_executor(*request.param)


@pytest.fixture
def without_factorising(monkeypatch):
    """Makes the software executor treat every graph as one whose factors would fill in."""
    monkeypatch.setattr(lowest, "is_cheap_to_factorise", lambda *_: False)


@pytest.fixture
def without_lapack(monkeypatch, without_factorising):
    """Makes the software executor iterate on small graphs, as it does on large ones."""
    monkeypatch.setattr(dense, "_MAX_ROWS", 0)


@pytest.fixture
def filter_alone(monkeypatch, without_lapack):
    """Keeps every solve on the Chebyshev filter."""
    monkeypatch.setattr(lowest, "_ON_CPU", lowest._ON_CPU._replace(large_rows=2**31))
    monkeypatch.setattr(Laplacian, "has_pencil", property(lambda _: False, lambda *_: None))


@pytest.fixture
def real_graphs():
    if not os.environ.get("SMGP_TEST_GRAPHS"):
        pytest.skip("SMGP_TEST_GRAPHS does not name a folder of public graphs")
    return Path(os.environ["SMGP_TEST_GRAPHS"])
