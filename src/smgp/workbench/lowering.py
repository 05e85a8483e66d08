"""`smgp init --builtin`: the source that an instruction and its configuration lower to, as a kernel folder.

Each template's lowered.toml says how the launch functions under hal/gpu/ops call their kernels, as formulas.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from smgp.hal.gpu.launcher import HEADERS, KERNEL_FILES, Variant, joined
from smgp.hal.registry import open_device
from smgp.hal.tuning import winners
from smgp.hal.tuning.winners import Knobs
from smgp.workbench import formulas
from smgp.workbench.built_in import BuiltIn
from smgp.workbench.isolation import Progress
from smgp.workbench.request import Request
from smgp.workbench.scaffold import Files, settings, with_another_kernel
from smgp.workbench.source import Source
from smgp.workbench.subjects import Contender


class Lowered(NamedTuple):
    files: Files
    configuration: Knobs
    notes: list[str]  # how it differs from what executors run


def lowered(request: Request, progress: Progress) -> Lowered:
    with closing(open_device(request.device)) as device:
        subject = BuiltIn(request, progress, device)
        group_size = subject.gpu.runtime.group_size
        if subject.format.is_fixed:
            raise ValueError(f"a kernel folder is for float32 or float64, not for {subject.format}")
        knobs, variants = _run(subject, {})
        key, candidates = subject.space()
        if (winner := winners.configurations().get(key)) in candidates[1:]:
            knobs, variants = _run(subject, winner or {})
        notes = []
        if knobs.get("method") == "blas":
            knobs, variants = _run(subject, next(each for each in candidates if each["method"] != "blas"))
            notes.append("Executors call the vendor's BLAS here, which has no source; this is our own kernel.")

    table = settings(request.target, "lowered")
    steps = {variant.kernel: variant for variant in variants if variant.kernel in table}
    *earlier, main = steps
    own = {name: value for name, value in knobs.items() if name.isupper()}
    defines: dict[str, object] = own | {name: value for each in variants for name, value in each.defines.items()}
    fixed = {
        name: formulas.evaluate(formula, {**subject.values, **defines}, name)  # type: ignore[dict-item]
        for name, formula in table[main].get("defines", {}).items()
    }
    if len(variants) > len(steps) or any(defines.get(name) != fixed[name] for name in fixed.keys() & own.keys()):
        notes.append("Executors split this work over more launches; here one kernel does each whole sum.")
    defines |= fixed | {"GROUP_THREADS": group_size, "NUMBER": "SMGP_NUMBER", "FIXED": 0}
    files = dict.fromkeys(KERNEL_FILES[kernel.partition(".")[0]] for kernel in steps)
    text = f"// What {request.target} lowers to. The kernel is {main.partition('.')[2]}, below the shared helpers.\n"
    text += joined(defines, [*HEADERS, *files]).replace("typedef NUMBER number;\n", "")

    siblings = [each for each in candidates if each.keys() >= own.keys() and each.get("method") == knobs.get("method")]
    lists = {name: sorted({defines[name], *(each[name] for each in siblings)}) for name in own}  # type: ignore[type-var]
    given = {name if name in subject.description.sizes else name.lower() for name in request.given_sizes()}
    sizes = {name: subject.values[name] for name in given} | table.get("sizes", {})
    source, known = Source(Path("kernel.cl"), text), {*subject.description.sizes, *sizes, *subject.description.arrays}
    launch = _launch(source, main, table, known) | {"restrictions": table[main].get("restrictions", []), "sizes": sizes}
    launch |= {"tune": {name: values for name, values in lists.items() if len(values) > 1}}
    if earlier:
        launch |= {
            "scratch": table[main]["scratch"],
            "before": [_launch(source, each, table, known) for each in earlier],
        }
    return Lowered(with_another_kernel(request.target, text, launch), knobs, notes)


def _run(subject: BuiltIn, knobs: Knobs) -> tuple[Knobs, list[Variant]]:
    program = subject.program(Contender(knobs), subject.values)
    subject.validated(program, subject.pose(program, subject.values, 0)).buffers.free()
    assert program.configuration is not None
    assert program.recording is not None
    return program.configuration, program.recording.variants


def _launch(source: Source, kernel: str, table: Mapping[str, Any], known: set[str]) -> dict[str, Any]:
    """A parameter that is not in the table, nor a size or an array, gets 0: an offset, an option or no array."""
    name, stated = kernel.partition(".")[2], {**table["arguments"], **table[kernel].get("arguments", {})}
    parameters = (each.replace("*", " ").split()[-1] for each in source.declared(name))
    arguments = {each: stated.get(each, 0) for each in parameters if each not in known}
    return {"kernel": name, "grid": [table[kernel]["grid"]], "block": [table[kernel]["block"]], "arguments": arguments}
