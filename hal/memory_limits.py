"""How much more memory this process may take, so that work that cannot fit is refused before it starts."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def available_bytes() -> int:
    """The least that physical memory, the process's control groups and its resource limits leave free."""
    return _tightest_limit()[0]


def require_memory(need: float, what: str, processes: int = 1) -> None:
    """Raise MemoryError, with the need and the limit, unless `need` more bytes fit. `what` starts the message.

    This many `processes` on the machine each need as much. Other limits are taken to be this one's own.
    """
    free, limit = _tightest_limit()
    if processes > 1:
        share = psutil.virtual_memory().available // processes
        free, limit = min((free, limit), (share, f"this machine, shared by {processes} ranks,"))
    if need > free:
        raise MemoryError(f"{what} needs about {_size(need)} of memory, but {limit} leaves only {_size(free)}")


def _tightest_limit() -> tuple[int, str]:
    free, limit = min([(psutil.virtual_memory().available, "this machine"), *_cgroup_room(), *_rlimit_room()])
    return max(free, 0), limit


def _cgroup_room() -> Iterator[tuple[int, str]]:
    """The room in each control group above this process. File caches count as free, as the kernel drops them."""
    for line in _read(_OWN_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2
            root, limit_file, counters = _CGROUP_ROOT, "memory.max", ("anon", "shmem")
        elif "memory" in controllers.split(","):
            root, limit_file, counters = _CGROUP_ROOT / "memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")
        else:
            continue
        own = PurePosixPath(group.lstrip("/"))
        for folder in (root / level for level in (own, *own.parents)):
            if (limit := _read(folder / limit_file).strip()).isdecimal():
                usage = dict(row.split() for row in _read(folder / "memory.stat").splitlines())
                yield int(limit) - sum(int(usage.get(name, 0)) for name in counters), "the control group's limit"


def _rlimit_room() -> Iterator[tuple[int, str]]:
    if not psutil.LINUX:
        return
    process = psutil.Process()
    used = process.memory_info()
    for resource, taken, flag in ((psutil.RLIMIT_AS, used.vms, "-v"), (psutil.RLIMIT_DATA, used.data, "-d")):
        if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
            yield limit - taken, f"the process's limit (ulimit {flag})"


def _read(path: Path) -> str:
    """The file's text, or none on a system that lacks it."""
    try:
        return path.read_text()
    except OSError:
        return ""


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
