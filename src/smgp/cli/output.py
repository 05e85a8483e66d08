"""What commands share in showing progress and results."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from smgp.cli.warned import shown_warnings

_QUIET_SECONDS = 2.0
_LOG_EVERY_SECONDS = 5.0


class Report(NamedTuple):
    facts: dict[str, Any]
    lines: list[str]

    def show(self, as_json: bool) -> None:
        facts = self.facts | {"warnings": shown_warnings} if shown_warnings else self.facts
        print(json.dumps(facts) if as_json else "\n".join(self.lines))


class Activity:
    """Shows `message` on stderr: a live line on a terminal, and otherwise a line now and then if it takes long."""

    def __init__(self, message: str) -> None:
        self.message = message
        self._start = time.monotonic()
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._animate if sys.stderr.isatty() else self._log)

    def __enter__(self) -> Activity:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._thread.join()

    def _line(self) -> str:
        return f"{self.message} ({time.monotonic() - self._start:.0f} s)"

    def _animate(self) -> None:
        spinner = Spinner("dots")
        with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False):
            while not self._finished.wait(0.1):
                spinner.update(text=Text(self._line()))

    def _log(self) -> None:
        pause = _QUIET_SECONDS
        while not self._finished.wait(pause):
            print(self._line(), file=sys.stderr)
            pause = _LOG_EVERY_SECONDS


def check_destination(option: str, path: Path | None, suffixes: Sequence[str], *inputs: Path) -> None:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{option} must name a {' or '.join(suffixes)} file, not {path}")
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise ValueError(f"{option} {path} must be a file in a folder that exists and can be written")
    if any(path.resolve() == source.resolve() for source in inputs):
        raise ValueError(f"{option} {path} would overwrite the input")


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def assignments(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def figure(value: float) -> str:
    """Three significant digits or all before the point, never with an exponent for large values."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
