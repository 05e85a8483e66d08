"""Describes the public surface of the installed smgp, and compares two such descriptions.

To pin a release, run this file with that release installed: it writes `surface.json`.
"""

import contextlib
import dataclasses
import enum
import importlib
import inspect
import io
import json
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import typer

import smgp
from smgp.cli.app import app, main
from smgp.core.category import GraphRewriter
from smgp.core.graph import SpectralMemoryGraph
from smgp.executors import HWExecutor
from smgp.hal import SMGPU_HAL, MemoryMapper, isa
from smgp.workbench import clocks, peaks

PINNED = Path(__file__).with_name("surface.json")

_ERRORS = "ClampWarning DeviceError DeviceFaultError DeviceMemoryError DeviceNotFoundError DeviceTimeoutError"
PUBLIC = {
    "smgp": "optimize",
    "smgp.core.category": "GraphRewriter",
    "smgp.core.graph": "SpectralMemoryGraph",
    "smgp.core.hyperdim": "HyperdimensionalMemory",
    "smgp.core.spectral": "ConvergenceError SpectralMethods",
    "smgp.core.topology": "TopologicalAnalyzer",
    "smgp.executors": "ConvergenceError Eigenpairs Executor HWExecutor SoftwareExecutor",
    "smgp.hal": f"Engine Flag Format Irq MemoryMapper Op Opcode SMGPU_HAL {_ERRORS}",
    "smgp.hw.executor": "HWExecutor SoftwareExecutor",
    "smgp.hw.hal": "SMGPU_HAL",
    "smgp.hw.memory_mapper": "MemoryMapper",
    "smgp.utils.io": "load_graph save_graph",
    "smgp.torch_shim": "matmul relu",
}

# Members that have no underscore, but that the docs do not list.
INTERNAL = {
    "chebyshev_series",
    "download",
    "edge_arrays",
    "edge_key",
    "from_tables",
    "graph_arrays",
    "heat_kernel",
    "require_one_rank",
    "offload",
    "packed_for_nodes",
    "packed_vectors",
    "position",
    "resume",
    "shared_adjacency",
    "submit",
    "tables",
    "upload",
    "vector_for_node",
}

_KERNEL = "kernel --device opencl --size 1000 --runs 1"
# Each runs in a folder that `prepare_folder` has filled.
COMMAND_LINES = [
    "spectral path.txt -k 2 --clusters 2 --device model",
    "spectral path.txt -k 2 --device sim",
    "matmul a.npy a.npy --out c.npy --device model",
    "matmul a.npy a.npy --out c.npy --device sim",
    "diff --device model --op fill",
    "info",
    "doctor --device model",
    "init relu",
    f"bench {_KERNEL}",
    f"bench {_KERNEL} --grid 1",
    "bench vector_add --device sim --size 64",
    "profile relu --device model --size 1000 --runs 1",
    "policy explain matmul --arg-shape 8x8 --arg-shape 8x8 --prefer model",
    "cache list",
    "cache clear",
    "config list",
    "kpi",
    "rtl verilog --lanes 2 --engines none",
]
# The keys of these objects are data, such as the names of this machine's devices.
_KEYED_BY_DATA = {"unavailable", "selections", "rejections"}


def signature_of(function):
    """One string for each parameter: its kind, name and default."""
    return [
        f"{p.kind.name.lower()} {p.name}" + ("" if p.default is p.empty else f"={_plain(p.default)!r}")
        for p in inspect.signature(function).parameters.values()
    ]


def _plain(value):
    return value.value if isinstance(value, enum.Enum) else value


def signature_breaks(old, new):
    """Why a call written for `old` could fail, or mean something else, under `new`."""

    def positional(parameters):
        return [p.partition(" ")[2].partition("=")[0] for p in parameters if p.startswith("positional")]

    def satisfies(now, then):
        (kind, rest), (old_kind, old_rest) = now.split(" ", 1), then.split(" ", 1)
        is_as_free = kind == old_kind or (kind == "positional_or_keyword" and not old_kind.startswith("var"))
        return is_as_free and old_rest in (rest, rest.partition("=")[0])

    breaks = [f"{then} is gone or changed" for then in old if not any(satisfies(now, then) for now in new)]
    added = [now for now in new if not any(satisfies(now, then) for then in old)]
    breaks += [f"{now} is newly required" for now in added if "=" not in now and not now.startswith("var")]
    if positional(new)[: len(positional(old))] != positional(old):
        breaks.append(f"the order {positional(old)} became {positional(new)}")
    return breaks


def differences(old, new, place=""):
    """What `new` has lost or changed. Dictionaries may gain keys, and signatures optional parameters."""
    if place.endswith("/signature"):
        return [f"{place}: {cause}" for cause in signature_breaks(old, new)]
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{place} was {old!r}, and is {new!r}"]
    return [
        line
        for key, value in old.items()
        for line in (differences(value, new[key], f"{place}/{key}") if key in new else [f"{place}/{key} is gone"])
    ]


def _is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("smgp")


def _members(kind):
    members = {}
    for name in {name for base in kind.__mro__ if _is_ours(base) for name in vars(base)} - INTERNAL:
        if not name.startswith("_") or name in ("__enter__", "__exit__", "__len__", "__int__"):
            value = getattr(kind, name, None)
            is_method = inspect.isroutine(value) and _is_ours(value)
            members[name] = {"signature": signature_of(value)} if is_method else {}
    return members


def describe(value):
    if not inspect.isclass(value):
        return {"signature": signature_of(value)}
    bases = [base for base in value.__mro__[1:] if issubclass(base, BaseException) or base in (int, str)]
    facts = {"members": _members(value), "bases": {base.__name__: {} for base in bases}}
    if issubclass(value, enum.Enum):
        facts["values"] = {name: member.value for name, member in value.__members__.items()}
    elif inspect.isfunction(value.__init__):
        facts["signature"] = signature_of(value)
    return facts


def describe_module(name):
    module = importlib.import_module(name)
    return {public: describe(getattr(module, public)) for public in PUBLIC[name].split()}


def describe_instances():
    """The attributes and methods of objects that users are handed, whatever their classes are called."""

    def attributes(instance):
        names = [field.name for field in dataclasses.fields(instance)] if dataclasses.is_dataclass(instance) else []
        names += [*getattr(instance, "__dict__", ())]
        return {name: {} for name in names if not name.startswith("_")}

    def only(instance, names):
        return {
            name: {"signature": signature_of(value)} if inspect.ismethod(value := getattr(instance, name)) else {}
            for name in names.split()
            if hasattr(instance, name)
        }

    graph, steps = SpectralMemoryGraph(hd_dim=64), []
    decision = smgp.optimize("relu", prefer="model", policy="order_probe")(lambda x: np.maximum(x, 0)).explain(
        np.ones(4)
    )
    with SMGPU_HAL("model") as hal, HWExecutor("model") as executor:
        mapper = MemoryMapper(hal)
        address = mapper.allocate("spectral", size=3)
        mapper.to_device(address, np.float32([1, 2, 3]))
        pairs = executor.eigenpairs(np.eye(40, k=1), 2, progress=steps.append)
        return {
            "executor": only(executor, "device format accel_ops fallback hal stats"),
            "stats": only(executor.stats, "device host"),
            "eigenpairs": attributes(pairs),
            "progress": only(steps[0], "converged wanted steps residual"),
            "graph": only(graph, "executor hd"),
            "stored memory": only(graph.hd.store(), "append __len__"),
            "rewriter": only(GraphRewriter(graph), "graph proof_traces"),
            "hal": only(hal, "device version clock_freq_mhz hd_dim frac_bits engine_mask back_end"),
            "hal.back_end.info": only(hal.back_end.info, "supports"),
            "status": only(hal.poll_status(), "done completed fault clamped irqs spectral hd topo rewrite dense"),
            "counters": attributes(hal.read_perf_counters()),
            "view": only(mapper.view(address), "columns"),
            "decision": only(decision, "device reason candidates"),
            "candidate": only(decision.candidates[0], "name status note median_ms"),
        }


def describe_instructions():
    instructions = {
        op.name: {
            "word": isa.Instruction(op.opcode, op.sub_opcode, 0x05, 0x1234).encode(),
            "operands": [f"{operand.name}{'?' if operand.optional else ''}" for operand in signature.operands],
            "scalars": [f"{name}={default}" for name, default in signature.scalars.items()],
            "options": {name: position for position, name in enumerate(signature.options)},
        }
        for op, signature in isa.SIGNATURES.items()
    }
    return instructions | {"fields": {name: list(bits) for name, bits in isa.FIELDS.items()}}


def describe_commands(command=None):
    command = command or typer.main.get_command(app)
    facts, position = {}, 0
    for parameter in command.params:
        default = None if parameter.required or parameter.default is None else str(parameter.default)
        if parameter.param_type_name == "argument":
            facts[f"argument {position}"] = f"nargs={parameter.nargs} default={default}"
            position += 1
        else:
            traits = f"flag={parameter.is_flag} repeats={parameter.multiple} default={default}"
            facts |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], traits)
    facts["required"] = sum(parameter.required for parameter in command.params)
    return facts | {name: describe_commands(child) for name, child in getattr(command, "commands", {}).items()}


def run_command(line):
    """What `smgp LINE --json` prints."""
    with (
        mock.patch.object(sys, "argv", ["smgp", *line.split(), "--json"]),
        mock.patch.object(clocks, "_WARM_UP_SECONDS", 0),
        mock.patch.object(peaks, "_BUDGET_SECONDS", 0),
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.suppress(SystemExit),
    ):
        main()
    return json.loads(out.getvalue())


def keys_of(value):
    """The tree of keys in a JSON value. A list has the keys of all its items."""
    if isinstance(value, list):
        return {key: inner for item in value for key, inner in keys_of(item).items()}
    if not isinstance(value, dict):
        return {}
    return {key: {} if key in _KEYED_BY_DATA else keys_of(inner) for key, inner in value.items()}


def prepare_folder():
    """Writes the inputs of COMMAND_LINES into the current folder, and stores one decision."""
    Path("path.txt").write_text("1 2\n2 3\n3 4\n")
    np.save("a.npy", np.eye(2))
    run_command("init vector_add --out kernel")
    smgp.optimize("matmul", policy="order_probe", prefer="model")(lambda a, b: a @ b)(*np.ones((2, 8, 8), np.float32))


def _describe_everything(root):
    keys = {}
    for line in COMMAND_LINES:
        os.chdir(tempfile.mkdtemp(dir=root))
        os.environ["SMGP_DECISIONS"] = str(Path("decisions.json").absolute())
        prepare_folder()
        keys[line] = keys_of(run_command(line))
    return {
        "modules": {name: describe_module(name) for name in PUBLIC},
        "instances": describe_instances(),
        "instructions": describe_instructions(),
        "commands": describe_commands(),
        "json": keys,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        PINNED.write_text(json.dumps(_describe_everything(scratch), indent=1, sort_keys=True) + "\n")
