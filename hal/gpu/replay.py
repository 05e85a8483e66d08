"""Repeating an instruction from a recording of its launches. Planning them takes longer than most kernels run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from smgp.hal.buffer_cache import BufferCache
from smgp.hal.device import REMEMBERED
from smgp.hal.gpu.implementations import ReplayRule
from smgp.hal.gpu.launcher import Launcher, Recording
from smgp.hal.isa import Descriptor, Op

# A recording holds on to its scratch memory, and work that needs more than this is long enough to hide its planning.
_MOST_SCRATCH_BYTES = 8 << 20
_MOST_HELD_BYTES = 1 << 30  # by all recordings together


class Replays:
    """Recordings by descriptor. Call `forget` when a buffer is freed, or when the sparse matrix in it changes."""

    def __init__(self, launcher: Launcher, launch: Callable[[Op, Descriptor], None]) -> None:
        self._launcher = launcher
        self._launch = launch
        self._recordings: BufferCache[Recording] = BufferCache()
        self._count = self._held_bytes = 0

    def run(self, op: Op, descriptor: Descriptor, may_replay: ReplayRule | None) -> None:
        if (recorded := self._recordings.get((op, descriptor))) is not None:
            recorded.replay()
        elif may_replay is not None and may_replay(descriptor):
            recording = self._launcher.record(partial(self._launch, op, descriptor))
            if recording.scratch_bytes <= _MOST_SCRATCH_BYTES:
                self._keep(op, descriptor, recording)
        else:
            self._launch(op, descriptor)

    def forget(self, handle: int) -> None:
        """Drop the recordings that name this buffer."""
        for recording in self._recordings.forget(handle):
            self._count -= 1
            self._held_bytes -= recording.scratch_bytes

    def _keep(self, op: Op, descriptor: Descriptor, recording: Recording) -> None:
        if self._count >= REMEMBERED or self._held_bytes > _MOST_HELD_BYTES:
            self._recordings.clear()
            self._count = self._held_bytes = 0
        self._recordings.put((op, descriptor), descriptor.operands, recording)
        self._count += 1
        self._held_bytes += recording.scratch_bytes
