"""Launches for `row_norms` and `hardmax`, with a thread for each row."""

from __future__ import annotations

from smgp.hal.gpu.call import Call
from smgp.hal.gpu.implementations import in_floats, launches
from smgp.hal.gpu.launcher import Launcher
from smgp.hal.gpu.runtimes.base import usual_pack
from smgp.hal.isa import Op


@launches(Op.ROW_NORMS, replay=in_floats)
def row_norms(launcher: Launcher, call: Call) -> None:
    x = call.views[0]
    pack = usual_pack(call.format, launcher.aligned_pack(call.format, x.cols, call.arrays[0]), launcher.runtime)
    launcher.launch("rows.row_norms", call.format, x.rows, *call.arrays, x.rows, x.cols, PACK=pack)


@launches(Op.HARDMAX, replay=in_floats)
def hardmax(launcher: Launcher, call: Call) -> None:
    x = call.views[0]
    pack = usual_pack(call.format, launcher.aligned_pack(call.format, x.cols, *call.arrays), launcher.runtime)
    launcher.launch("rows.hardmax", call.format, x.cols and x.rows, *call.arrays, x.rows, x.cols, PACK=pack)
