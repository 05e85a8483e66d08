"""Ranks under `mpiexec` that stay up between tests, and run the functions that they are sent."""

import os
import pickle
import shutil
import subprocess
import sys
import sysconfig
import traceback
import warnings
from multiprocessing.connection import Client, Listener
from pathlib import Path

import cloudpickle

MPIEXEC = shutil.which("mpiexec", path=f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}")
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "POCL_MAX_PTHREAD_COUNT": "1"}
# MPICH then takes each rank for a machine of its own, and uses TCP on the loopback address.
OVER_TCP = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
_SECONDS = 300


class Ranks:
    def __init__(self, count, folder, **environment):
        self.count = count
        path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
        with Listener(str(folder / "socket"), backlog=count) as listener:
            listener._listener._socket.settimeout(60)
            command = [MPIEXEC, "-n", str(count), sys.executable, __file__, listener.address]
            self._process = subprocess.Popen(
                command, env=os.environ | ONE_THREAD | environment | {"PYTHONPATH": path}, stdin=subprocess.DEVNULL
            )
            links = [listener.accept() for _ in range(count)]
        self._links = sorted(links, key=lambda link: link.recv())

    @property
    def is_up(self):
        return self._process.poll() is None

    def outcomes(self, job):
        """What `job(comm)` returns or raises on each rank. Warnings are errors there too."""
        cloudpickle.register_pickle_by_value(sys.modules[job.__module__])
        message = cloudpickle.dumps(job)
        for link in self._links:
            link.send_bytes(message)
        if not all(link.poll(_SECONDS) for link in self._links):
            self._process.terminate()
            raise TimeoutError("a rank hangs")
        return [link.recv() for link in self._links]

    def run(self, job):
        results = self.outcomes(job)
        for rank, result in enumerate(results):
            if isinstance(result, BaseException):
                raise AssertionError(f"rank {rank} raised\n{result.trace}")
        return results

    def close(self):
        """MPI must also shut down cleanly, whatever has failed before."""
        for link in self._links:
            link.close()
        try:
            assert self._process.wait(30) == 0
        finally:
            self._process.terminate()


def own_rows(matrix, comm, cuts=None):
    cuts = cuts or [matrix.shape[0] * rank // comm.size for rank in range(comm.size + 1)]
    return matrix[cuts[comm.rank] : cuts[comm.rank + 1]]


def serve(address):
    from mpi4py import MPI

    with Client(address) as link:
        link.send(MPI.COMM_WORLD.rank)
        while True:
            try:
                job = link.recv_bytes()
            except EOFError:
                return
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("error")
                    result = pickle.loads(job)(MPI.COMM_WORLD)
            except BaseException as error:
                result = error
                result.trace = traceback.format_exc()
            link.send(result)


if __name__ == "__main__":
    serve(sys.argv[1])
