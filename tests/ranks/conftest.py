import tempfile
from pathlib import Path

import pytest
from mpi_ranks import OVER_TCP, Ranks


@pytest.fixture(scope="module")
def start_ranks():
    """Gives this many ranks, which later tests of the module use again."""
    started = {}

    def start(count, tcp=False):
        if (count, tcp) not in started or not started[count, tcp].is_up:
            with tempfile.TemporaryDirectory() as folder:  # pytest's own paths are too long for a socket
                started[count, tcp] = Ranks(count, Path(folder), **(OVER_TCP if tcp else {}))
        return started[count, tcp]

    yield start
    for ranks in started.values():
        ranks.close()
