"""What a Triton file says about itself, without running it: its kernels and their parameters."""

from __future__ import annotations

import ast
from pathlib import Path

from smgp.workbench.errors import KernelError, NotStartedError
from smgp.workbench.source import one_kernel, read_source

LAUNCH_OPTIONS = {"num_warps": 4, "num_stages": 3}  # with Triton's defaults on NVIDIA's GPUs


class TritonSource:
    language = "triton"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = self.code = read_source(path)
        try:
            tree = ast.parse(self.text, str(path))
        except (SyntaxError, ValueError) as error:
            raise NotStartedError(f"{path} does not compile: {error}") from None
        jitted = [node for node in tree.body if isinstance(node, ast.FunctionDef) and "jit" in _decorators(node)]
        used = {name for node in jitted for name in _names_in(node) - {node.name}}
        self.kernels = {node.name: node for node in jitted if node.name not in used}  # the others are their helpers
        self.macros = dict(LAUNCH_OPTIONS)
        for node in self.kernels.values():
            for parameter, default in zip(node.args.args[::-1], node.args.defaults[::-1], strict=False):
                if isinstance(default, ast.Constant) and isinstance(default.value, int):
                    self.macros[parameter.arg] = default.value

    def kernel_named(self, name: str | None) -> str:
        if not self.kernels:
            raise KernelError(f"{self.path} has no kernel: no function with @triton.jit")
        name = one_kernel(self.path, self.kernels, name)
        if wrappers := _decorators(self.kernels[name]) & {"autotune", "heuristics"}:
            raise KernelError(
                f"{self.path}: remove @triton.{min(wrappers)} from {name}, and list its constants in launch.toml, "
                "under [tune] or [arguments]"
            )
        return name

    def parameters(self, kernel: str) -> dict[str, bool]:
        """Whether each has a default."""
        arguments = self.kernels[kernel].args
        required = len(arguments.args) - len(arguments.defaults)
        return {parameter.arg: place >= required for place, parameter in enumerate(arguments.args)}

    def words_in(self, kernel: str) -> set[str]:
        return set(self.parameters(kernel))


def _names_in(function: ast.FunctionDef) -> set[str]:
    return {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}


def _decorators(function: ast.FunctionDef) -> set[str]:
    return {ast.unparse(each).partition("(")[0].rpartition(".")[2] for each in function.decorator_list}
