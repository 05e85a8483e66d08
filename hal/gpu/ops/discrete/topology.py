"""The launch of spanning_tree. That of distances is with the other Hamming kernels."""

from __future__ import annotations

from smgp.hal.formats import Format
from smgp.hal.gpu.call import Call
from smgp.hal.gpu.implementations import launches
from smgp.hal.gpu.launcher import Launcher
from smgp.hal.gpu.ops.discrete.config import choose_tree
from smgp.hal.isa import Op

_KEY_BYTES = 8


@launches(Op.SPANNING_TREE)
def spanning_tree(launcher: Launcher, call: Call) -> None:
    n = call.views[0].rows
    workers, batch = choose_tree(launcher.runtime)
    arguments = *call.arrays, launcher.scratch(n, _KEY_BYTES), n
    defines = {"WORKERS": workers, "BATCH": batch}
    launcher.launch("spanning_tree.spanning_tree", Format.INDEX, min(n, 1), *arguments, group=workers, **defines)
