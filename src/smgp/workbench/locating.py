"""Finding a user's kernel in a folder or file, and a device for it."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from smgp.hal.device import Device
from smgp.hal.registry import open_device, survey
from smgp.workbench import lone
from smgp.workbench.description import FILE_NAME, OPERATORS, Description, load
from smgp.workbench.request import Request
from smgp.workbench.source import LANGUAGES, Source
from smgp.workbench.triton_source import TritonSource

SUFFIXES = (".cl", ".cu", ".hip", ".py")
INTERPRETER = "interpreter"
_BACK_ENDS = {
    "cuda": ["cuda", "hip"],
    "opencl": ["opencl"],
    "triton": ["cuda", "hip", INTERPRETER],
    None: ["cuda", "hip", "opencl"],
}


class KernelFile(NamedTuple):
    source: Source | TritonSource
    description: Description
    is_lone: bool = False  # whether it has no launch.toml, and takes a built-in operation's

    @property
    def defaults(self) -> dict[str, int]:
        """Each tuned parameter as the source has it, or else the first of its list."""
        return {name: self.source.macros.get(name, values[0]) for name, values in self.description.tune.items()}


def is_built_in(target: str) -> bool:
    """Whether the target names a built-in operation. A kernel folder of the same name takes precedence."""
    if target in OPERATORS:
        return not Path(target, FILE_NAME).exists()
    if not Path(target).exists():
        raise ValueError(
            f"{target} is no file, folder or built-in operation; the operations are {', '.join(OPERATORS)}"
        )
    return False


def source_at(path: Path) -> Source | TritonSource:
    return TritonSource(path) if path.suffix.lower() == ".py" else Source(path)


def locate(request: Request) -> KernelFile:
    path = Path(request.target)
    if path.suffix.lower() in SUFFIXES and not path.is_dir():
        return _in_file(source_at(path), request)
    if path.is_dir() and not (path / FILE_NAME).is_file():
        raise ValueError(f"{path} has no {FILE_NAME}; name a kernel file in it, or make one with `smgp init`")
    if not path.is_dir() and path.suffix.lower() != ".toml":
        raise ValueError(f"{path} is not a folder from `smgp init`, a {FILE_NAME} or a {', '.join(SUFFIXES)} file")
    if request.operator:
        raise ValueError(f"--op is for a lone kernel file; {path} says itself what it computes")
    description = load(path / FILE_NAME if path.is_dir() else path)
    return KernelFile(source_at(description.path.parent / description.source), description)


def variant(source: Source | TritonSource, description: Description) -> KernelFile:
    """Another source under the same description. Its kernel may have another name."""
    is_named = description.kernel and description.kernel.partition("<")[0] in source.kernels
    return KernelFile(source, description if is_named else replace(description, kernel=None))


def _in_file(source: Source | TritonSource, request: Request) -> KernelFile:
    beside, is_triton = source.path.with_name(FILE_NAME), isinstance(source, TritonSource)
    if beside.is_file() and not request.operator:
        description = load(beside)
        if (beside.parent / description.source).resolve() == source.path.resolve():
            return KernelFile(source, description)
        # Another file of the folder is a variant of its kernel if it names the same arrays.
        arguments = description.arguments
        by_name = description.arrays.keys() - {name for step in description.steps for name in step.arguments.values()}
        wanted = set(arguments) if description.before else by_name | set(arguments)
        is_variant = any(wanted <= source.words_in(kernel) for kernel in source.kernels)
        if is_variant and is_triton != bool(description.block):
            return variant(source, description)
    if isinstance(source, TritonSource):
        if not source.kernels:
            raise ValueError(f"{source.path} is not a folder from `smgp init`, and has no function with @triton.jit")
        raise ValueError(
            f"{source.path}: a Triton kernel needs its own {FILE_NAME} and a reference.py beside it; "
            "`smgp init matmul --triton` writes a pair to start from"
        )
    return KernelFile(source, lone.description_for(source, source.kernel_named(request.kernel), request.operator), True)


def open_device_for(source: Source | TritonSource, name: str | None) -> Device:
    """Open the named device, or else the best one that compiles the source. Triton's interpreter uses `model`."""
    name = name or os.environ.get("SMGP_DEVICE") or "auto"
    wanted, back_ends = LANGUAGES.get(source.language or "", "in the portable dialect"), _BACK_ENDS[source.language]
    if name.strip().lower() == "auto":
        present, missing = survey()
        names = [each for each in back_ends if each == INTERPRETER or any(info.name == each for info in present)]
        if not names:
            reasons = "; ".join(f"{back_end}: {missing[back_end]}" for back_end in back_ends if back_end in missing)
            raise ValueError(f"{source.path} is {wanted}, and no device here compiles that ({reasons})")
        name = names[0]
    if (back_end := name.strip().lower().partition(":")[0]) not in back_ends:
        raise ValueError(
            f"{source.path} is {wanted}, which {name} does not compile; use --device {' or '.join(back_ends)}, with :N "
            "for device number N"
        )
    return open_device("model" if back_end == INTERPRETER else name)
