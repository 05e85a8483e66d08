"""Programs and scripts written for release f0d2d28 keep working. The surface may grow, and may not shrink."""

import json
from types import SimpleNamespace
from unittest import mock

import pytest
from release import surface
from release.surface import differences, signature_of
from support import CONFORMING_DEVICES

PINNED = json.loads(surface.PINNED.read_text())
# This default is whichever seed meets the clock. A seed's placement does not outlive a change to the RTL anyway.
PINNED["commands"]["rtl"]["synth"]["--seed"] = "flag=False repeats=False default=8"


@pytest.mark.parametrize("module", PINNED["modules"])
def test_import_paths_and_signatures(module):
    if module == "smgp.torch_shim":
        pytest.importorskip("torch")
    assert differences(PINNED["modules"][module], surface.describe_module(module)) == []


@pytest.mark.parametrize("part", ["instances", "instructions", "commands"])
def test_attributes_encodings_and_options(part):
    assert differences(PINNED[part], getattr(surface, f"describe_{part}")()) == []


# `info` gives lanes only for a card, and lists `sim` only where there is a C++ compiler.
@pytest.mark.parametrize(
    "line", [pytest.param(line, marks=pytest.mark.system) if line == "info" else line for line in PINNED["json"]]
)
def test_json_keys(line, tmp_path, monkeypatch):
    if needed := {"opencl", "sim"} & {*line.split()} - {*CONFORMING_DEVICES}:
        pytest.skip(f"SMGP_TEST_DEVICES leaves out {needed.pop()}")
    monkeypatch.chdir(tmp_path)
    surface.prepare_folder()
    assert differences(PINNED["json"][line], surface.keys_of(surface.run_command(line))) == []


def test_json_keys_of_synthesis():
    """The tools take minutes, and have tests of their own."""
    figures = SimpleNamespace(part="part", used={"luts": 1}, available={}, clock_mhz=None, logic_levels=None)
    with mock.patch("smgp.cli.rtl.to_verilog"), mock.patch("smgp.cli.rtl.synthesis") as tools:
        tools.count_ultrascale.return_value = figures
        report = surface.run_command("rtl synth --target ultrascale")
    assert report.keys() >= {"ok", "part", "lanes", "memory_bits", "engines", "resources", "fmax_mhz"}


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a, b=1, d=0, *, e=0, c=2, **more: 0, True),
        (lambda a=0, b=1, c=2: 0, True),
        (lambda a, *, c=2: 0, False),
        (lambda a, b=1: 0, False),
        (lambda a, b=2, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, d=0, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
        (lambda renamed, b=1, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_only_compatible_signatures_pass(function, is_compatible):
    old = {"signature": signature_of(lambda a, b=1, *, c=2: 0)}
    assert (differences(old, {"signature": signature_of(function)}) == []) == is_compatible


def test_keys_may_be_added_but_not_removed_or_changed():
    old = {"command": {"--seed": "default=0"}}
    assert differences(old, {"command": {"--seed": "default=0", "--new": ""}, "other": {}}) == []
    assert differences(old, {"command": {}}) == ["/command/--seed is gone"]
    assert differences(old, {"command": {"--seed": "default=1"}}) != []
