"""`smgp tune --propose`: generate, validate, time and keep."""

from __future__ import annotations

import os
import statistics
import tempfile
import time
from itertools import count
from pathlib import Path
from typing import Any

from smgp.hal.atomic import replacing
from smgp.hal.user_warnings import warn_user
from smgp.workbench.advice import advise
from smgp.workbench.description import read_text
from smgp.workbench.isolation import Isolated, Progress
from smgp.workbench.locating import KernelFile, is_built_in, locate
from smgp.workbench.request import Request
from smgp.workbench.roofline import Roofline
from smgp.workbench.source import LANGUAGES
from smgp.workbench.subjects import Contender
from smgp.workbench.tuning.generator import GeneratorError, ask
from smgp.workbench.tuning.search import FAILURES
from smgp.workbench.tuning.shapes import free_sizes, other_sizes
from smgp.workbench.tuning.trials import Trials
from smgp.workbench.tuning.verdict import Outcome, Rejection, beats, rounds_for

BRIEF_VERSION = 1
_TASK = (
    "Print a faster version of `kernel`, whole, and nothing else. It must give the answers of `reference` at any "
    "sizes, and take the same parameters. It is launched as `launch` says, with the constants that it defines itself."
)
_DIALECT = (
    "The portable dialect: C with KERNEL, FUNCTION, GLOBAL, SHARED, BARRIER(), THREAD (in the grid), GROUP, LANE (in "
    "the group), UNROLLED(i, count), i64 and `number`, compiled as OpenCL C or CUDA"
)
_LONE_LAUNCH = "Keep the kernel's grid and block, or in CUDA give new ones in a `<<<grid, block>>>` call."
_MOST_REPEATS = 3
# A run that takes this many times as long as the user's own counts as hung. The first may also compile.
_PATIENCE, _LEAST_PATIENCE_SECONDS = 20, 10.0
_COMPILING_SECONDS = 120.0


def propose(request: Request, command: str, seconds: float, progress: Progress) -> Outcome:
    if is_built_in(request.target):
        raise ValueError(f"--propose needs a kernel's source; write it out with `smgp init {request.target} --builtin`")
    file = locate(request)
    if not os.access(file.source.path.parent, os.W_OK):
        raise ValueError(f"a proposal is kept beside {file.source.path}, and that folder cannot be written")
    deadline = time.monotonic() + seconds
    with Isolated(Trials, request, progress) as trials, tempfile.TemporaryDirectory() as folder:
        contest = _Contest(request, file, trials, Path(folder))
        outcome, repeats = contest.outcome, 0
        while repeats < _MOST_REPEATS:
            progress(f"Proposal {outcome.tried + 1}", is_heading=True)
            progress("Waiting for the command")
            try:
                text = ask(command, contest.brief(), left) if (left := deadline - time.monotonic()) > 0 else None
            except GeneratorError as error:
                if not outcome.tried:
                    raise
                warn_user(f"{error}, after {outcome.tried} proposals")
                break
            if text is None and not outcome.tried:
                warn_user(f"no proposal came within {seconds:g} s; raise --seconds")
            if not (text and text.strip()):
                break
            repeats = repeats + 1 if text in contest.verdicts else 0
            contest.judge(text)
        contest.finish()
    return outcome


class _Contest:
    """The user's kernel, in its stored configuration, holds the title until a proposal beats it."""

    def __init__(self, request: Request, file: KernelFile, trials: Isolated[Trials], folder: Path) -> None:
        self._trials, self._folder, self._file = trials, folder, file
        self._own = self._holder = Contender()
        self._holder_text = self._file.source.text
        if not (timing := trials.call(Trials.timing, self._own)).times_ms:
            raise ValueError("--propose needs times, which Triton's interpreter does not give; use a GPU")
        self._roofline = trials.call(Trials.roofline, self._own)
        own_ms = timing.percentile(50)
        self._timeout = min(request.timeout, max(_PATIENCE * own_ms / 1e3, _LEAST_PATIENCE_SECONDS))
        self._shapes = list(filter(self._suits_own, other_sizes(self._file.description, timing.sizes)))
        if fixed := [name for name in free_sizes(self._file.description) if not any(name in s for s in self._shapes)]:
            warn_user(f"your kernel fails with other values of {', '.join(fixed)}, so proposals get only one")
        self.outcome = Outcome(timing, own_ms, own_ms, timing.configuration or {}, shapes=len(self._shapes) + 1)
        self.verdicts: dict[str, str | None] = {}
        self._last: str | None = None

    def brief(self) -> dict[str, Any]:
        (source, description, is_lone), roofline = self._file, self._roofline
        return {
            "version": BRIEF_VERSION,
            "task": _TASK,
            "round": self.outcome.tried + 1,
            "language": LANGUAGES.get(source.language or "", _DIALECT),
            "device": roofline.timing.device.description,
            "kernel": self._holder_text,
            "configuration": roofline.timing.configuration,
            "launch": _LONE_LAUNCH if is_lone else read_text(description.path),
            "launched_as": str(roofline.timing.shape),
            "reference": read_text(description.path.parent / description.reference),
            "sizes": roofline.timing.sizes,
            "best_ms": self.outcome.best_ms,
            "roofline": roofline.facts() | {"recommendations": advise(roofline)},
            "last_proposal": self._last,
            "last_error": self.verdicts.get(self._last or ""),
        }

    def judge(self, text: str) -> None:
        outcome, self._last = self.outcome, text
        outcome.tried += 1
        if text in self.verdicts:
            error: str | None = self.verdicts[text] or "it is the kernel that was kept already"
        else:
            error = self.verdicts[text] = self._error_of(text)
        if error:
            outcome.rejections.append(Rejection(outcome.tried, error))

    def finish(self) -> None:
        """Time the user's kernel and the one that is kept side by side, if they have not met."""
        outcome = self.outcome
        if outcome.tried - len(outcome.rejections) > 1:
            try:
                outcome.default_ms, outcome.best_ms = map(statistics.median, self._race(self._own, self._holder))
            except FAILURES as error:
                warn_user(f"{outcome.file} or your own kernel fails at times: {error}")

    def _error_of(self, text: str) -> str | None:
        own = self._file.source.path
        path = self._folder / str(self.outcome.tried) / own.name
        path.parent.mkdir()
        path.write_text(text, "utf-8")
        proposal = Contender({}, path)
        for sizes in ({}, *self._shapes):
            try:
                self._check(proposal, sizes)
            except FAILURES as error:
                place = f"with {', '.join(f'{name} = {size}' for name, size in sizes.items())}: " if sizes else ""
                return place + str(error).replace(str(path), own.name)
        try:
            held, proposed = self._race(self._holder, proposal)
            held_ms, proposed_ms = statistics.median(held), statistics.median(proposed)
            if not beats(proposed, held):
                return f"it is right, but not clearly faster: {proposed_ms:.4g} ms against {held_ms:.4g} ms"
            timing = self._trials.call(Trials.timing, proposal)
        except FAILURES as error:
            return str(error)
        self._keep(text)
        outcome, self._roofline = self.outcome, Roofline(timing, self._roofline.peaks)
        outcome.default_ms = held_ms if self._holder == self._own else outcome.default_ms
        outcome.best_ms, outcome.configuration = proposed_ms, timing.configuration or {}
        self._holder, self._holder_text = proposal, text
        return None

    def _suits_own(self, sizes: dict[str, float]) -> bool:
        try:
            self._check(Contender({}), sizes)
        except FAILURES:
            return False
        return True

    def _check(self, contender: Contender, sizes: dict[str, float]) -> None:
        limit = _COMPILING_SECONDS + 2 * self._timeout
        self._trials.call(Trials.check, contender, sizes, self._timeout, seconds=limit)

    def _race(self, *contenders: Contender) -> list[list[float]]:
        return self._trials.call(Trials.race, contenders, rounds_for(2 * self._roofline.timing.percentile(50)))

    def _keep(self, text: str) -> None:
        """Beside the user's file, under a name that was free. A better one of the same run takes its place."""
        own, outcome = self._file.source.path, self.outcome
        names = (own.with_stem(f"{own.stem}_proposed{f'_{number}' if number > 1 else ''}") for number in count(1))
        outcome.file = outcome.file or next(name for name in names if not os.path.lexists(name))
        with replacing(outcome.file) as stream:
            stream.write(text.encode())
        outcome.is_kept = True
