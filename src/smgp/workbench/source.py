"""What a kernel file says about itself: its language, its kernels and their parameters."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from smgp.hal.formats import Format
from smgp.workbench.description import read_text
from smgp.workbench.errors import KernelError

LANGUAGES = {"cuda": "CUDA C++", "opencl": "OpenCL C", "triton": "Triton"}
MAX_SOURCE_BYTES = 4 << 20

_NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_ATTRIBUTE = rf"\b(?:__launch_bounds__|__attribute__)\s*{BRACKETS}"
_KERNEL = re.compile(
    r"\b(?:(?P<portable>(?:PAIRED_)?KERNEL)(?:\s+[A-Z_]+\b)??"  # perhaps with a macro for its attributes
    r"|(?:static\s+)?(?:void\s+)?(?P<cuda>__global__)(?:\s+void)?|(?P<opencl>(?:__)?kernel)\s+void)"
    rf"\s+(?P<name>\w+)\s*(?P<parameters>{BRACKETS})\s*\{{"
)
_MACRO = re.compile(r"(?:#\s*define\s+(\w+)[ \t]+\(?(\d+)\)?[ \t]*$|^(?:static )?const\w* \w+ (\w+) *= *(\d+);)", re.M)
_LIST_MACRO = re.compile(r"^[ \t]*#\s*define\s+(\w+)[ \t]((?:\\\n|.)*,(?:\\\n|.)*)", re.M)
_TEMPLATE = re.compile(r"\btemplate\s*<([^;{}]*)>$")
STD = re.compile(r"(?<!::)\bstd::")
_QUALIFIERS = re.compile(r"\b(?:__)?(?:const|constant|restrict|volatile|global|GLOBAL)(?:__)?\b")
TYPES = {
    name: np.dtype(dtype)
    for dtype, names in {
        np.float32: "float",
        np.float64: "double",
        np.int32: "int, int32_t",
        np.uint32: "unsigned, unsigned int, uint, u32, uint32_t",
        np.int64: "long, long long, i64, int64_t",
        np.uint64: "size_t, ulong, unsigned long, unsigned long long, u64, uint64_t",
    }.items()
    for name in names.split(", ")
}


class Parameter(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    is_array: bool
    is_const: bool
    is_assigned: bool  # whether the source has `name[...] =`


class TemplateParameter(NamedTuple):
    name: str
    is_type: bool
    default: str  # empty if it has none


def read_source(path: Path) -> str:
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise ValueError(f"{path} is over {MAX_SOURCE_BYTES >> 20} MB, too large for a kernel's source")
    return read_text(path)


def one_kernel(path: Path, kernels: Collection[str], name: str | None) -> str:
    """The named one, or the only one."""
    if name is None and len(kernels) == 1:
        (name,) = kernels
    if name is None or name not in kernels:
        problem = "choose one with --kernel" if name is None else f"none is {name}"
        raise KernelError(f"the kernels of {path} are {', '.join(kernels)}; {problem}")
    return name


class Source:
    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path = path
        self.text = read_source(path) if text is None else text
        self.added_macros: dict[str, int] = {}  # for the compiler, ahead of the text
        # Non-code becomes blanks of the same length, so a position in `code` is also one in `text`.
        self.code = blank(_NOT_CODE, self.text)
        self.declarations = blank(_ATTRIBUTE, blank(_DIRECTIVE, self.code))
        self.kernels = {match["name"]: match for match in _KERNEL.finditer(self.declarations)}
        self.macros = {a or b: int(x or y) for a, x, b, y in _MACRO.findall(self.code)}
        self.uses_shared_memory = bool(re.search(r"\b(SHARED|__shared__|__local|local)\b", self.code))
        native = (language for language in ("cuda", "opencl") for match in self.kernels.values() if match[language])
        self.language = next(native, None)  # None for the portable dialect

    def with_macros(self, macros: Mapping[str, int]) -> Source:
        """With new values for its constants. A name that it has no other meaning for is defined ahead of it."""
        text = self.text
        for match in reversed(list(_MACRO.finditer(self.code))):
            if (name := match[1] or match[3]) in macros:
                start, end = match.span(2 if match[1] else 4)
                text = f"{text[:start]}{macros[name]}{text[end:]}"
        changed = Source(self.path, text)
        if others := set(re.findall(r"#\s*define\s+(\w+)", self.code)) & macros.keys() - self.macros.keys():
            raise KernelError(f"{self.path}: {min(others)} is under [tune], so its #define must be a plain integer")
        taken = {*self.macros, *(word for kernel in self.kernels for word in self.words_in(kernel))}
        taken |= {each.name for kernel in self.kernels for each in self.template_parameters(kernel)}
        changed.added_macros = {name: value for name, value in macros.items() if name not in taken}
        return changed

    def kernel_named(self, name: str | None) -> str:
        """The name may have template arguments, and the result has none."""
        if not self.kernels:
            raise KernelError(
                f"{self.path} has no kernel: none of `KERNEL f(`, `__global__ void f(`, `__kernel void f(`"
            )
        return one_kernel(self.path, self.kernels, name and name.partition("<")[0].strip())

    def template_parameters(self, kernel: str) -> list[TemplateParameter]:
        header = _TEMPLATE.search(self.before(self.kernels[kernel]))
        parts = (each.partition("=") for each in split_list(header[1] if header else ""))
        return [
            TemplateParameter(declared.split()[-1], declared.split()[0] in ("typename", "class"), default.strip())
            for declared, _, default in parts
        ]

    def declared(self, kernel: str) -> list[str]:
        """Its parameters as they are written, after expanding the macros that stand for several."""
        lists = {name: body.replace("\\\n", " ") for name, body in _LIST_MACRO.findall(self.code)}
        text = self.kernels[kernel]["parameters"][1:-1]
        for _ in range(2):  # such a macro may hold another
            text = re.sub(r"\w+", lambda word: lists.get(word[0], word[0]), text)
        if self.language is None:
            text = re.sub(r"\bARRAY\(([\w ]+), *(\w+)\)", r"\1 *\2, i64 \2_offset, i64 \2_stride", text)
        return split_list(text)

    def words_in(self, kernel: str) -> set[str]:
        return set(re.findall(r"\w+", " ".join(self.declared(kernel))))

    def parameters(
        self, kernel: str, format: Format, aliases: Mapping[str, str] = {}, untyped: Collection[str] = ()
    ) -> list[Parameter]:
        """`aliases` gives the template's types. The arrays in `untyped` are null, so their types do not matter."""
        types = TYPES | {"number": format.storage}
        typedefs = re.findall(r"\btypedef\s+([\w ]+?)\s+(\w+)\s*;", self.code)
        for aliased, alias in (*typedefs, *((aliased, alias) for alias, aliased in aliases.items())):
            types |= {alias: types[aliased]} if aliased in types else {}
        parameters = []
        for declared in self.declared(kernel):
            *words, name = re.findall(r"\w+", _QUALIFIERS.sub("", STD.sub("", declared.partition("[")[0]))) or [""]
            stars = declared.count("*") + declared.count("[")
            # An array of float4 and the like is the same memory as one of floats.
            element = re.sub(r"(?<=[a-z]{3})(?:2|4|8|16)$", "" if stars else r"\g<0>", " ".join(words))
            element = "float" if stars and name in untyped else element
            if element not in types or stars > 1:
                raise KernelError(
                    f"{self.path}: cannot pass `{' '.join(declared.split())}` to {kernel}; a parameter is a float, a "
                    "double or an integer of 32 or 64 bits, or a global array of one of them"
                )
            is_const = bool(re.search(r"\b(?:__)?const(?:ant)?\b", declared.partition("*")[0]))
            is_assigned = bool(re.search(rf"\b{name}\s*\[(?:[^][]|\[[^]]*])*]\s*\+?=(?!=)", self.code))
            parameters.append(Parameter(name, types[element], bool(stars), is_const, is_assigned))
        return parameters

    def before(self, kernel: re.Match[str]) -> str:
        return self.declarations[: kernel.start()].rstrip()


def split_list(text: str) -> list[str]:
    """The items between the commas that lie outside round brackets."""
    return [item.strip() for item in re.findall(rf"(?:{BRACKETS}|[^,()])+", text) if item.strip()]


def blank(pattern: str | re.Pattern[str], text: str) -> str:
    return re.sub(pattern, lambda match: re.sub(r"[^\n]", " ", match[0]), text)
