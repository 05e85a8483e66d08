"""Asking the user's command for a kernel."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
from contextlib import suppress
from typing import Any

import psutil

from smgp.workbench.source import MAX_SOURCE_BYTES

_FENCED = re.compile(r"^```[\w+]*[ \t]*\r?\n(.*?)^```", re.MULTILINE | re.DOTALL)


class GeneratorError(RuntimeError):
    """The command failed."""


def ask(command: str, brief: dict[str, Any], seconds: float) -> str | None:
    """Run it in the shell with the brief on stdin. Returns the kernel that it prints, or None if time runs out."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
        given.write(json.dumps(brief, indent=1).encode())
        given.seek(0)
        with psutil.Popen(command, shell=True, stdin=given, stdout=printed) as process:
            try:
                status = process.wait(seconds)
            except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
                return None
            finally:
                _end(process)
        if status:
            raise GeneratorError(f"the command of --propose ended with status {int(status)}")
        printed.seek(0)
        text = printed.read(MAX_SOURCE_BYTES + 1).decode(errors="replace")
    # Language models wrap their code in Markdown.
    return str(max(_FENCED.findall(text), key=len, default=text))


def _end(process: psutil.Popen) -> None:
    """The shell may have started others."""
    with suppress(psutil.Error):
        for each in (*process.children(recursive=True), process):
            with suppress(psutil.Error):
                each.kill()
