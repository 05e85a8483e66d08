"""A pytest plugin that decides which tests `make quick` runs, and what happens where the guest cannot run."""

import os
import sys
import sysconfig
from collections import Counter

import pytest
from support import QUICK, ROOT

# `make quick` does not even import these: they need MPI, a simulator build, PyTorch or the public graphs throughout.
NOT_QUICK = (
    "tests/ranks",
    "tests/rtl",
    "tests/sim",
    "tests/dispatch/test_arrays.py",
    "tests/cli/test_real_graphs.py",
    "tests/executors/test_interchange.py",
)
NOT_QUICK_MARKERS = ("guest", "slow", "system")
NO_GUEST = "the driver's tests need the kernels that `make test` unpacks, and it does so only on Debian 12 for x86-64"


def pytest_configure():
    """Hide what `make quick` must do without, so that a test that lacks its marker fails on every machine."""
    if QUICK:
        hidden = str(ROOT / "tests/hidden")
        sys.path.insert(0, hidden)
        os.environ.pop("CXX", None)
        # OpenCL finds no vendor's file in that folder.
        os.environ.update(PATH=sysconfig.get_path("scripts"), OCL_ICD_VENDORS=hidden, CUDA_VISIBLE_DEVICES="")
        # Otherwise joblib counts the cores with programs that are now off the PATH, and warns.
        os.environ["LOKY_MAX_CPU_COUNT"] = "1"


def pytest_ignore_collect(collection_path):
    return True if QUICK and collection_path in [ROOT / path for path in NOT_QUICK] else None


def pytest_collection_modifyitems(config, items):
    def is_quick(item):
        # pytest marks a test `skip` when none of the devices under test suits it.
        return not any(item.get_closest_marker(name) for name in (*NOT_QUICK_MARKERS, "skip"))

    if QUICK:
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)


def pytest_runtest_setup(item):
    if item.get_closest_marker("guest"):
        from smgp.sim.vm import guest  # reads $SMGP_KERNEL_ROOT, which conftest.py sets

        if not guest.installed_kernels():
            if os.environ.get("CI"):
                pytest.fail(f"CI is set, and {NO_GUEST}", pytrace=False)
            pytest.skip(NO_GUEST)


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    left_out = Counter(report.fspath for report in skipped if NO_GUEST in report.longrepr[-1])
    if left_out:
        terminalreporter.write_sep("!", "THE LINUX DRIVER WAS NOT TESTED", red=True, bold=True)
        terminalreporter.write_line(f"Reason: {NO_GUEST}.")
        for path, count in sorted(left_out.items()):
            terminalreporter.write_line(f"Left out: {count} in {path}")
        terminalreporter.write_line("To run them, use a Debian 12 container. With CI set, this is a failure.")
        terminalreporter.write_sep("!", red=True, bold=True)
