import pytest
from support import REAL_DEVICES

from smgp import optimize
from smgp.executors.dispatch import decisions, devices


@pytest.fixture(autouse=True)
def _no_warning_was_given():
    decisions.warn_once.cache_clear()


@pytest.fixture(params=REAL_DEVICES)
def name(request):
    return request.param


@pytest.fixture
def forced():
    """`optimize`, with a device that is used whenever it agrees."""

    def wrap(operation, function, device="model", **options):
        return optimize(operation, policy="order_probe", prefer=device, **options)(function)

    return wrap


@pytest.fixture
def instructions():
    """How many instructions a device has run for dispatch."""

    def count(device="model", format=None):
        with devices.using(device, format) as executor:
            return executor.hal.read_perf_counters().instructions

    return count
