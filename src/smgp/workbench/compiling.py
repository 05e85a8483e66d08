"""The text that a run-time compiler gets for a kernel file, and its complaints in the user's terms."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from smgp.hal.formats import Format
from smgp.hal.gpu.launcher import DIALECT, joined
from smgp.workbench.source import STD, Source, blank

_DEVICE_HEADERS = r"cuda_(?:fp|bf|pipeline)|cuda/|cub/|mma|cooperative_groups|hip/hip_(?:fp|bf)"
_HOST_HEADER = re.compile(rf"^[ \t]*#\s*include\s*[<\"](?!{_DEVICE_HEADERS})([^>\"\n]+)[>\"]", re.MULTILINE)
_HOST_LIBRARY = re.compile(r"(?<!::)\b(?:std|thrust|torch)\b|\b(?:cuda|hip|cublas)[A-Z]")
_TYPE_OR_CONSTANT = re.compile(
    r"\s*(?:(?:typedef|using|struct|class|union|enum|namespace|template)\b|(?:static\s+)?const\s[^*=]*=)"
)
_FUNCTION_HEAD = re.compile(r"[^{]*\)\s*(?:noexcept\s*|->[^{]*)?(?=\{)")
_SCOPE = re.compile(r"\s*(?:extern|namespace[\s\w:]*)\s*")  # string literals, such as "C", are blanked out
_UNCONDITIONAL_LINE = r"(?m)^(?!\s*#\s*(?:if|el|endif)).+"
# The file's standard headers are stripped, so define the names that kernels commonly use from them.
_STANDARD_NAMES = """#ifdef __CUDACC_RTC__
typedef int int32_t; typedef unsigned int uint32_t, uint;
typedef long long int64_t; typedef unsigned long long uint64_t;
#define FLT_MAX 3.402823466e+38f
#define INFINITY __int_as_float(0x7f800000)
#endif
"""


def portable_prelude(format: Format) -> str:
    """SMGP_NUMBER is for macros that paste the type's name."""
    number = "double" if format is Format.FLOAT64 else "float"
    return f"{DIALECT.read_text()}\n#define SMGP_NUMBER {number}\ntypedef {number} number;\n"


def for_compiler(source: Source, format: Format) -> str:
    return _prelude(source, format) + (_device_code(source) if source.language == "cuda" else source.text)


def complaints(source: Source, format: Format, message: str) -> str:
    """The compiler's messages, with the user's file name and line numbers and without pyopencl's additions."""
    noise = "clBuildProgram failed", "Build on <", "(options:", "(source saved as"
    lines = [line for line in message.splitlines() if line.strip() and not line.startswith(noise)]
    if source.language == "cuda" and (headers := _HOST_HEADER.findall(source.text)):
        lines.append(f"Host code and these headers were left out: {', '.join(headers)}")
    # NVIDIA's OpenCL ignores #line.
    added = _prelude(source, format).count("\n")

    def place(match: re.Match[str]) -> str:
        return f"{source.path.name}:{int(match[1]) - added}" if int(match[1]) > added else match[0]

    return re.sub(r"<kernel>:(\d+)", place, "\n".join(lines))


def _prelude(source: Source, format: Format) -> str:
    definitions = {None: portable_prelude(format), "cuda": _STANDARD_NAMES, "opencl": ""}[source.language]
    definitions += joined(source.added_macros)
    return f"{definitions}#line 1 {json.dumps(source.path.name, ensure_ascii=False)}\n"


def _device_code(source: Source) -> str:
    """Strip host code and give kernels C linkage, as run-time compilers require."""
    text = blank(STD, blank(_HOST_HEADER, source.text))
    for start, end in _host_code(source):
        text = text[:start] + blank(_UNCONDITIONAL_LINE, text[start:end]) + text[end:]
    for kernel in reversed(source.kernels.values()):
        if not source.before(kernel).endswith(("extern", ">")):
            text = f'{text[: kernel.start()]}extern "C" {text[kernel.start() :].removeprefix("static")}'
    return text


def _host_code(source: Source) -> Iterator[tuple[int, int]]:
    marks = ["__global__", "__device__", "constexpr", *re.findall(r"#\s*define\s+(\w+).*__device__", source.code)]
    for start, end in _outermost_declarations(source.declarations):
        declared = source.declarations[start:end]
        function = _FUNCTION_HEAD.match(declared)
        if any(mark in (function[0] if function else declared) for mark in marks):
            is_left_out = "__global__" in declared and not function  # a prototype would lack the kernel's C linkage
        else:
            is_left_out = bool(function or not _TYPE_OR_CONSTANT.match(declared) or _HOST_LIBRARY.search(declared))
        if is_left_out:
            yield end - len(declared.lstrip()), end


def _outermost_declarations(code: str) -> Iterator[tuple[int, int]]:
    """Find the top-level declarations, including those in namespaces and `extern "C"` blocks."""
    depth = start = 0
    for mark in re.finditer(r"[{};]", code):
        if not depth and (mark[0] == "}" or (mark[0] == "{" and _SCOPE.fullmatch(code, start, mark.start()))):
            start = mark.end()
            continue
        depth += (mark[0] == "{") - (mark[0] == "}")
        if not depth and (mark[0] == ";" or _FUNCTION_HEAD.match(code, start)):
            yield start, mark.end()
            start = mark.end()
