"""`smgp vm`."""

from __future__ import annotations

import signal
import sys
from io import BytesIO

from smgp.cli.output import Report, check_destination
from smgp.sim.vm import machine


def run(command: list[str], options: machine.Options, as_json: bool) -> int:
    check_destination("--log", options.log, (".log",))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that QEMU is stopped too
    if not as_json:
        return machine.run(command, options, sys.stdout.buffer, sys.stderr.buffer)
    stdout = BytesIO()
    status = machine.run(command, options, stdout, sys.stderr.buffer)
    Report({"status": status, "stdout": stdout.getvalue().decode(errors="replace")}, []).show(as_json)
    return status
