import os
from contextlib import ExitStack

import pytest
from ioctl_client import Client

BAD_NEWS = ("BUG", "WARNING", "Oops", "Poison", "Redzone", "blocked for more", "Call Trace", "did not finish")


@pytest.fixture
def open_client():
    with ExitStack() as files:
        yield lambda: files.enter_context(Client())


@pytest.fixture
def client(open_client):
    return open_client()


@pytest.fixture(autouse=True)
def _clean_kernel_log_and_no_leak():
    log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    os.lseek(log, 0, os.SEEK_END)
    yield
    with Client() as client:
        info = client.call("INFO")
    assert info.free_bytes == info.memory_mib << 20
    with os.fdopen(log, "rb", buffering=0) as records:
        lines = [record.decode() for record in iter(lambda: records.read(8192), None)]
    assert not [line for line in lines if any(word in line for word in BAD_NEWS)]
