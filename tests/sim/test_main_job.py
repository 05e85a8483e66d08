"""The simulated card from above: executors, commands and the demo."""

import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from support import CARDS, ROOT, adjacency_of, assert_eigenpairs

from smgp.executors import HWExecutor
from smgp.hal import SMGPU_HAL, DeviceError
from smgp.hal.registry import open_device
from smgp.sim.pcie import simulators
from smgp.sim.pcie.device import CocotbDevice

needs_cocotb = pytest.mark.skipif("cocotb" not in CARDS, reason="SMGP_TEST_DEVICES leaves cocotb out")


def smgp(*arguments):
    command = [sys.executable, "-c", "from smgp.cli.app import main; main()", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def assert_same_as_model(executor, graph, k, **options):
    pairs = assert_eigenpairs(executor, graph, k, **options)
    with HWExecutor("model", format=executor.format) as model:
        golden = model.eigenpairs(adjacency_of(graph), k, **options)
    np.testing.assert_array_equal(pairs.values, golden.values)
    np.testing.assert_array_equal(pairs.vectors, golden.vectors)


@pytest.mark.parametrize("format", ["q8.24", "q16.16"])
@pytest.mark.parametrize(
    ("graph", "k", "normalized"),
    [
        (nx.hypercube_graph(10), 11, True),
        (nx.disjoint_union_all([nx.path_graph(20)] * 10), 12, True),
        (nx.complete_graph(12), 4, True),
        (nx.cycle_graph(16), 16, True),
        (nx.Graph({0: [1], 1: [1], 2: []}), 3, True),
        (nx.karate_club_graph(), 8, False),
    ],
    ids=["hypercube", "paths", "complete", "cycle", "loop", "weighted"],
)
def test_eigenpairs_are_the_models(graph, k, normalized, format, open_executor):
    assert_same_as_model(open_executor("sim", format), graph, k, normalized=normalized)


def test_a_card_path_can_be_emulated(monkeypatch):
    monkeypatch.setenv("SMGP_EMULATE", "sim")
    with SMGPU_HAL("/dev/smgpu0") as hal:
        assert (hal.device, hal.clock_freq_mhz, hal.engine_mask) == ("sim", 100, 0x1F)


def test_commands_report_cycles_and_lanes(tmp_path):
    (tmp_path / "path.txt").write_text("1 2\n2 3\n")
    report = smgp("spectral", tmp_path / "path.txt", "--device", "sim")
    assert report["eigenvalues"] == pytest.approx([0, 1, 2], abs=1e-5)
    assert report["cycles"] > 1000
    assert "cycles" not in smgp("spectral", tmp_path / "path.txt", "--device", "model")

    a = np.random.default_rng(0).standard_normal((40, 40))
    np.save(tmp_path / "a.npy", a)
    report = smgp("matmul", tmp_path / "a.npy", tmp_path / "a.npy", "--out", tmp_path / "c.npy", "--device", "sim")
    assert report["cycles"] > 40**3 / 16
    np.testing.assert_allclose(np.load(tmp_path / "c.npy"), a @ a, atol=1e-5)
    assert {device["name"]: device.get("lanes") for device in smgp("info")["devices"]}["sim"] == 16


def test_the_demo_runs_on_the_rtl():
    output = subprocess.run([sys.executable, ROOT / "examples/demo.py"], stdout=subprocess.PIPE, text=True, check=True)
    for expected in ("Solved on sim", " cycles", "bit for bit", "100.0% of the nodes"):
        assert expected in output.stdout


@needs_cocotb
def test_the_karate_club_over_pcie(open_executor):
    assert_same_as_model(open_executor("cocotb"), nx.karate_club_graph(), 8)


@needs_cocotb
@pytest.mark.parametrize("stalls", ["", "1"])
def test_transfers_are_tlps_with_split_completions(stalls, monkeypatch):
    monkeypatch.setenv("SMGP_SIM_STALLS", stalls)
    device, words = open_device("cocotb"), np.arange(3000, dtype=np.uint32)
    handle = device.alloc(3001)
    device.write(handle, 1, words)
    np.testing.assert_array_equal(device.read(handle, 1, 3000), words)
    packets = device._link.packets()
    device.close()
    assert packets["CFG_WRITE_0 to card"] > 0
    assert packets["MSI"] >= 2
    assert packets["MEM_WRITE_64 from card"] >= words.nbytes / 128
    assert packets["CPL_DATA to card"] >= max(words.nbytes / 64, 4 * packets["MEM_READ_64 from card"])


@needs_cocotb
def test_the_verilog_also_runs_in_icarus(monkeypatch):
    monkeypatch.setattr(simulators, "_OLDEST_VERILATOR", (99,))
    monkeypatch.setattr(simulators, "_first_on", simulators._first_on.__wrapped__)
    monkeypatch.setenv("SMGP_SIM_LANES", "2")
    with HWExecutor("cocotb") as executor:
        assert "Icarus" in executor.hal.back_end.info.description
        assert executor.matmul(np.array([[1.0, 2.0]]), np.array([[3.0], [-4.0]])).item() == -5


@needs_cocotb
def test_a_simulator_that_dies_is_an_error_with_its_log():
    device = CocotbDevice()
    with pytest.raises(DeviceError, match=r"(?s)simulator has stopped.*no_such_request"):
        device._link._call("no_such_request")
    device.close()
