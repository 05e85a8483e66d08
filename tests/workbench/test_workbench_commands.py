import json
from pathlib import Path

import pytest
from support import CARDS, REAL_DEVICES

from smgp.cli import doctor
from smgp.hal.errors import DeviceError
from smgp.hal.formats import Format
from smgp.workbench import instructions, tools
from smgp.workbench.description import OPERATORS

SMALL = {
    "matmul_relu": 19,
    "matmul": "40 --size k=23",
    "vector_add": "1001",
    "spmm": "50",
    "relu": "1001",
    "conv2d": "6 --size stride=2",
}
on_sim = pytest.mark.skipif("sim" not in CARDS, reason="SMGP_TEST_DEVICES leaves out sim")


def succeed(smgp, line):
    code, out, errors = smgp(line + " --json")
    assert code == 0, errors
    return json.loads(out)


def test_init_bench_and_profile_in_that_order(smgp, gpu):
    assert succeed(smgp, "init matmul --out a/d")["files"] == ["a/d/kernel.cl", "a/d/reference.py", "a/d/launch.toml"]
    code, out, _ = smgp(f"bench a/d/kernel.cl --size 100 --runs 2 --device {gpu}")
    assert (code, out.splitlines()[0]) == (0, f"matmul (a/d/kernel.cl) on {gpu} in float32: valid")
    result = succeed(smgp, f"profile a/d --size 300 --runs 3 --device {gpu} --plot r.png")
    assert [result[key] for key in ("device", "operator", "valid", "runs")] == [gpu, "matmul", True, 3]
    assert 0 < result["p50_ms"] <= result["p90_ms"] <= result["p99_ms"]
    roofline = result["roofline"]
    assert roofline["arithmetic_intensity"] == pytest.approx(300 / 6)
    # A busy machine moves the knee.
    assert roofline["regime"] == ("compute_bound" if roofline["knee"] <= 300 / 6 else "memory_bound")
    assert roofline["efficiency_percent"] == pytest.approx(100 * result["gflops"] / roofline["ceiling_gflops"])
    assert roofline["recommendations"]
    assert Path("r.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(Path("a/d").iterdir())) == 3


def test_init_overwrites_nothing(smgp):
    Path("d").mkdir()
    Path("d/launch.toml").write_text("mine")
    code, _, errors = smgp("init spmm --out d")
    assert (code, "has launch.toml already" in errors) == (2, True)
    assert {path.name: path.read_text() for path in Path("d").iterdir()} == {"launch.toml": "mine"}
    assert "is a file" in smgp("init spmm --out d/launch.toml")[2]


@pytest.mark.parametrize(
    ("statement", "options", "finding"),
    [
        ("c[i] = a[i] + oops;", "", "oops"),
        ("c[i * 1000000000] = 1;", "", "outside its arrays"),
        ("while (((volatile GLOBAL number *)a)[0] < 5) {}", "--timeout 1", "did not finish in 1 s"),
    ],
    ids=["syntax", "crash", "hang"],
)
def test_a_failing_kernel_gives_one_object_and_no_timing(smgp, project, gpu, statement, options, finding):
    project("vector_add", ("kernel.cl", "c[i] = a[i] + b[i];", statement), ("reference.py", "\n\ndef", "print(1)\ndef"))
    code, out, errors = smgp(f"profile d --size 100 --device {gpu} --plot r.png --json {options}")
    result = json.loads(out)
    assert result == {"device": gpu, "operator": "vector_add", "source": "d", "valid": False, "error": result["error"]}
    assert finding in result["error"]
    assert (code, result["error"] in errors, Path("r.png").exists()) == (1, True, False)


def test_bad_input_in_the_kernels_process_is_a_plain_error(smgp, project):
    project("relu", ("launch.toml", "version = 2", "version = 3"))
    assert smgp("bench d --json") == (
        2,
        "",
        "smgp: error: d/launch.toml is of version 3; this release reads `version = 1` and `version = 2`\n",
    )


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("format", ["float32", "q8.24"])
@pytest.mark.parametrize("name", REAL_DEVICES)
def test_built_in_operations(smgp, name, format, operator):
    if (operator, format) == ("matmul_relu", "q8.24"):
        assert f"cannot run matmul_relu in {format}" in smgp(f"bench {operator} --device {name} --format {format}")[2]
        return
    result = succeed(smgp, f"bench {operator} --size {SMALL[operator]} --device {name} --format {format} --runs 2")
    assert [result[key] for key in ("operator", "valid", "format", "projected")] == [operator, True, format, False]
    assert result["p50_ms"] > 0


def test_a_built_in_operation_is_validated_too(smgp, monkeypatch):
    right = instructions.describe
    monkeypatch.setattr(instructions, "describe", lambda op, **views: right(op, beta=1 + 2**-20, **views))
    code, out, _ = smgp("bench vector_add --device model --size 100 --json")
    assert (code, json.loads(out)["valid"]) == (1, False)


def test_a_vector_add_beyond_the_cache_is_memory_bound(smgp, gpu, open_hal):
    size = max(open_hal(gpu).back_end.runtime.cache_bytes // 11, 1 << 20)
    result = succeed(smgp, f"profile vector_add --size {size} --device {gpu} --runs 3")
    assert (result["fits_in_cache"], result["roofline"]["regime"]) == (False, "memory_bound")
    assert result["roofline"]["arithmetic_intensity"] == pytest.approx(1 / 12)
    assert 0 < result["roofline"]["efficiency_percent"] <= 100


def test_the_model_is_placed_under_the_hosts_ceilings(smgp):
    code, out, _ = smgp("profile relu --device model --size 1000 --runs 1 --plot r.svg")
    assert (code, "memory-bound" in out, "host's ceiling" in out, Path("r.svg").exists()) == (0, True, True, True)


@on_sim
@pytest.mark.parametrize(
    ("problem", "regime", "advice"),
    [
        ("matmul --size 96", "compute_bound", "more lanes"),
        ("vector_add --size 32768", "memory_bound", "The port reads"),
        ("spmm --size 32 --size width=3", "compute_bound", "multiple of 16"),
    ],
)
def test_the_card_is_projected_from_its_counters(smgp, problem, regime, advice):
    result = succeed(smgp, f"profile {problem} --device sim")
    roofline = result["roofline"]
    assert (result["projected"], result["p50_ms"]) == (True, pytest.approx(result["cycles"] / 100e3))
    assert (roofline["peak_gflops"], roofline["peak_gbps"]) == pytest.approx((2 * 16 * 0.1, 2 * 64 * 0.1))
    assert roofline["regime"] == regime
    assert 0 < roofline["efficiency_percent"] < 100
    assert advice in roofline["recommendations"][0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("init softmax", "there are matmul, matmul_relu, vector_add"),
        ("bench softmax", "no file, folder or built-in operation"),
        ("bench matmul --device model --grid 4", "--grid is for kernel files"),
        ("bench matmul --device model --format bits", "not one of float32"),
        ("bench matmul --device model --size 0", "not a whole number from 1 up"),
        ("bench matmul --device model --size 64x64", "not a formula"),
        ("bench matmul --device model --size q=3", "has no size 'q'"),
        ("bench matmul --device model --size 10000000", "GB on model"),
        ("profile matmul --plot r.txt", "--plot must name"),
        ("doctor --device nothing", "not available"),
        pytest.param("bench conv2d --device sim", "sim cannot run conv2d in q8.24; these can: ", marks=on_sim),
        pytest.param("bench matmul --device sim --size 4096", "the limit is 600,000,000", marks=on_sim),
    ],
)
def test_bad_input(smgp, line, message):
    code, out, errors = smgp(line)
    assert (code, out) == (2, "")
    assert message in errors


def test_doctor(smgp, monkeypatch):
    monkeypatch.setenv("SMGP_SIM_LANES", "4")
    monkeypatch.setenv("SMGP_SIM_MEMORY_BITS", "256")
    result = succeed(smgp, "doctor")
    devices = {device["name"]: device for device in result["devices"]}
    for name in REAL_DEVICES:
        device = devices[name]
        assert 0 < device["peak_gflops"] <= device["arithmetic_gflops"]
        assert 0 < device["peak_gbps"] <= device["streaming_gbps"]
        assert device["knee"] == pytest.approx(device["peak_gflops"] / device["peak_gbps"])
        assert not device["projected"]
    if "sim" in CARDS:
        assert [devices["sim"][key] for key in ("peak_gflops", "peak_gbps", "projected")] == [0.8, 6.4, True]
    assert all(bool(tool["version"]) != bool(tool["how_to_get"]) for tool in result["tools"])


def test_doctor_goes_on_past_a_broken_device_and_says_how_to_get_tools(smgp, monkeypatch):
    def fail(clock, format):
        raise DeviceError(f"no {format} today")

    monkeypatch.setattr(doctor.peaks, "measure", fail)
    monkeypatch.setattr(tools.guest, "_SEARCH_PATH", "")
    monkeypatch.setenv("CXX", "no-such-compiler")
    code, out, _ = smgp("doctor --device model --format float64")
    assert code == 0
    assert f"Could not measure model: no {Format.FLOAT64} today" in out
    assert "apt install g++" in out
    assert "apt install qemu-system-x86" in out
