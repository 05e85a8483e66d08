"""Running kernels in a child process, so that a crash or a hang can be reported."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeVar

from smgp.workbench.errors import STRAY_ACCESS, KernelError, NotStartedError

S = TypeVar("S")
T = TypeVar("T")
# Called with the name of each stage. It also gets `device` and `operator` once known, for the report of a failure.
Progress = Callable[..., None]


class OutOfTimeError(KernelError):
    """A call passed its time limit."""


class Isolated(Generic[S]):
    """An object that lives in a child process, as `make(argument, progress)` builds it. What it prints goes to stderr.

    A kernel that fails may have harmed the process, so the next call gets a new one.
    """

    def __init__(self, make: Callable[[Any, Progress], S], argument: Any, progress: Progress) -> None:
        self._recipe, self._progress = (make, argument), progress
        self._child: BaseProcess | None = None

    def __enter__(self) -> Isolated[S]:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def call(self, function: Callable[..., T], *arguments: object, seconds: float | None = None) -> T:
        """The result of `function(the object, *arguments)`, or its error. Building the object is not timed."""
        try:
            if self._child is None:
                self._start()
            self._pipe.send((function, arguments))
            result: T = self._answer(seconds)
        except (NotStartedError, ValueError):
            raise
        except BaseException:
            self._stop()
            raise
        return result

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._child, self._stage = context.Process(target=_serve, args=(*self._recipe, theirs)), "Starting"
        try:
            self._child.start()
            theirs.close()
            self._answer(None)
        except BaseException:
            self._stop()
            raise

    def _answer(self, seconds: float | None) -> Any:
        assert self._child is not None
        start = time.monotonic()
        try:
            while self._pipe.poll(None if seconds is None else max(start + seconds - time.monotonic(), 0)):
                kind, content = self._pipe.recv()
                if kind == "result":
                    return content
                if kind == "error":
                    error, trace = content
                    raise error from RuntimeError(trace)
                self._stage, news = content
                self._progress(self._stage, **news)
        except (EOFError, ConnectionResetError):
            self._child.join()
            raise KernelError(_explain(self._stage, self._child.exitcode or 0)) from None
        raise OutOfTimeError(f"it was stopped after {seconds:.0f} s, while {_lowered(self._stage)}")

    def _stop(self) -> None:
        if self._child is not None:
            child, self._child = self._child, None
            if child.pid is not None:
                child.kill()
                child.join()
            self._pipe.close()


def _serve(make: Callable[..., object], argument: Any, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and kills this process
    os.dup2(2, 1)
    made = []

    def answer(function: Callable[..., object], *arguments: object) -> None:
        try:
            message = "result", function(*arguments)
        except Exception as error:
            # A driver's own errors do not survive pickling.
            is_ours = type(error).__module__.partition(".")[0] in ("builtins", "smgp")
            message = "error", (error if is_ours else RuntimeError(str(error)), traceback.format_exc())
        sys.stdout.flush()
        pipe.send(message)

    try:
        answer(lambda: made.append(make(argument, lambda stage, **news: pipe.send(("stage", (stage, news))))))
        while True:
            function, arguments = pipe.recv()
            answer(function, *made, *arguments)
    finally:
        os._exit(0)  # an orderly exit would wait for the device


def _explain(stage: str, status: int) -> str:
    cause = f"{signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
    if status == -signal.SIGKILL:
        hint = "; the host may have run out of memory, so lower --size"
    else:
        hint = STRAY_ACCESS if stage.startswith(("Validating", "Timing")) else ""
    return f"the process ended ({cause}) while {_lowered(stage)}{hint}"


def _lowered(stage: str) -> str:
    return stage[0].lower() + stage[1:]
