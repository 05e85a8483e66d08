import csv
import json
import sys
import time

import numpy as np
import pytest
from support import REAL_DEVICES, TOLERANCE

from smgp.cli import output
from smgp.cli.app import main
from smgp.cli.spectral import progress_line
from smgp.executors.solvers.results import Progress
from smgp.hal.atomic import replacing

# Two triangles joined by one edge, and a separate pair.
GRAPH = 'a,b\nb,=1+1\n=1+1,a\n=1+1,d\nd,e\ne,"f,g"\n"f,g",d\nx,y\n'


@pytest.fixture
def smgp(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    (tmp_path / "graph.csv").write_text(GRAPH)
    np.save("a.npy", np.arange(6.0).reshape(2, 3) * 1000)
    np.save("b.npy", np.arange(12).reshape(3, 4))

    def run(command):
        monkeypatch.setattr(sys, "argv", ["smgp", *command.split()])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, *capsys.readouterr()

    return run


def succeed(smgp, command):
    code, out, errors = smgp(command + " --json")
    assert code == 0, errors
    return json.loads(out)


@pytest.mark.parametrize("format", TOLERANCE)
@pytest.mark.parametrize("name", REAL_DEVICES)
def test_spectral_and_matmul_in_every_format(smgp, name, format):
    options = f"--device {name} --format {format}"
    result = succeed(smgp, f"spectral graph.csv -k 3 {options}")
    assert [result[key] for key in ("nodes", "edges", "components", "device", "format")] == [8, 8, 2, name, format]
    np.testing.assert_allclose(result["eigenvalues"], [0, 0, (11 - 73**0.5) / 12], atol=1e-5)
    assert result["max_residual"] < TOLERANCE[format]
    assert result["seconds"] > 0

    result = succeed(smgp, f"matmul a.npy b.npy --out c.npy {options}")
    assert (result.keys(), result["format"]) == ({"device", "format", "seconds"}, format)
    np.testing.assert_array_equal(np.load("c.npy"), np.load("a.npy") @ np.load("b.npy"))


def write_path(nodes):
    np.savetxt("path.txt", np.c_[np.arange(nodes - 1), np.arange(1, nodes)], fmt="%d")


def test_the_host_solves_either_laplacian(smgp):
    write_path(10_000)
    result = succeed(smgp, "spectral path.txt -k 2 --device software --unnormalized --clusters 4 --out r.npz")
    assert [result[key] for key in ("device", "format", "warnings")] == ["software", "float64", []]
    assert result["eigenvalues"][1] == pytest.approx(4 * np.sin(np.pi / 20_000) ** 2, rel=1e-4)
    assert np.count_nonzero(np.diff(np.load("r.npz")["clusters"])) == 3
    assert "4.9357" in smgp("spectral path.txt -k 2 --device software")[1]
    assert succeed(smgp, "matmul a.npy b.npy --out c.npy --device SOFTWARE")["device"] == "software"
    assert "use --device model" in smgp("spectral path.txt --device software --format float32")[2]


def test_without_a_device_the_host_comes_before_the_model(smgp, monkeypatch):
    monkeypatch.delenv("SMGP_DEVICE", raising=False)
    monkeypatch.setattr("smgp.hal.registry._best_device", lambda: "model")
    result = succeed(smgp, "spectral graph.csv")
    assert (result["device"], result["method"]) == ("software", "lapack")
    assert succeed(smgp, "spectral graph.csv --format q8.24")["device"] == "model"
    assert succeed(smgp, "spectral graph.csv --device model")["device"] == "model"


def test_missed_accuracy_is_a_warning(smgp):
    write_path(600)
    code, out, errors = smgp("spectral path.txt -k 2 --device model --json")
    (warning,) = json.loads(out)["warnings"]
    assert (code, "rtol=0.0001" in warning, f"warning: {warning}" in errors.splitlines()) == (0, True, True)
    assert succeed(smgp, "spectral path.txt -k 2 --device model --rtol 0.1")["warnings"] == []


def test_the_weights_of_dropped_components_do_not_count(smgp, tmp_path):
    (tmp_path / "wide.csv").write_text("1,2,1\n2,3,1\n4,5,1e-300\n6,7,1e300\n")
    assert succeed(smgp, "spectral wide.csv -k 3 --largest-component")["eigenvalues"] == pytest.approx([0, 1, 2])


def test_outputs(smgp, tmp_path):
    command = "spectral graph.csv --device model --largest-component -k 1 --clusters 2"
    assert succeed(smgp, f"{command} --out r.npz --plot r.png")["cluster_sizes"] == [3, 3]
    with np.load("r.npz") as stored:
        assert (stored["version"], stored["nodes"].tolist()) == (1, ["a", "b", "=1+1", "d", "e", "f,g"])
        assert stored["clusters"].tolist() == [0, 0, 0, 1, 1, 1]
        vector = stored["eigenvectors"][:, 0].tolist()
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")

    code, text, _ = smgp(f"{command} --out r.CSV")
    assert (code, "6 nodes, 7 edges, 1 component\n" in text) == (0, True)
    header, *rows = csv.reader((tmp_path / "r.CSV").read_text().splitlines())
    assert header == ["node", "cluster", "v0"]
    assert [row[0] for row in rows] == ["a", "b", "'=1+1", "d", "e", "f,g"]
    assert [float(row[2]) for row in rows] == vector


def test_huge_ids_are_stored_whole(smgp, tmp_path):
    (tmp_path / "huge.txt").write_text(f"-1 {2**63 + 1}\n")
    succeed(smgp, "spectral huge.txt --device model --out r.npz")
    with np.load("r.npz") as stored:
        assert stored["nodes"].tolist() == ["-1", str(2**63 + 1)]


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def fail_halfway(path):
        with replacing(path) as stream:
            stream.write(b"half")
            raise OSError("disk full")

    (tmp_path / "result").write_text("earlier")
    with pytest.raises(OSError, match="disk full"):
        fail_halfway(tmp_path / "result")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("result", "earlier")]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("spectral absent.txt", "absent.txt: No such file"),
        ("spectral graph.csv --device tpu", "Available: "),
        ("spectral graph.csv --format q4.4", "unknown format"),
        ("spectral graph.csv -k 0", "-k must be"),
        ("spectral graph.csv --tol 1e-17", "the limit of q8.24"),
        ("spectral graph.csv --clusters 9", "from 1 to the graph's 8 nodes"),
        ("spectral graph.csv --out r.xlsx", ".npz or .csv"),
        ("spectral graph.csv --out graph.csv", "overwrite the input"),
        ("spectral graph.csv --plot nowhere/r.png", "folder that exists"),
        ("matmul a.npy a.npy --out c.npy", "mismatched shapes"),
        ("matmul a.npy graph.csv --out c.npy", "graph.csv: it is cut off, or is not a .npy"),
        ("matmul cut.npy b.npy --out c.npy", "cut.npy: it is cut off"),
        ("matmul nan.npy b.npy --out c.npy", "nan.npy[0, 2] is NaN"),
        ("diff --op fft", "unknown instruction 'fft'"),
        ("diff --op nop", "nothing to compare"),
    ],
)
def test_bad_input_gets_one_plain_line(smgp, tmp_path, monkeypatch, command, message):
    monkeypatch.setenv("SMGP_DEVICE", "model")
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-8])
    np.save("nan.npy", [[1, 2, np.nan]])
    code, out, errors = smgp(command + " --json")
    assert (code, out, errors.count("\n")) == (2, "", 1)
    assert message in errors


@pytest.mark.parametrize("name", REAL_DEVICES)
def test_diff(smgp, name):
    result = succeed(smgp, f"diff --device {name} --op sparse_step --seed 5")
    assert result["ok"]
    assert [(row["op"], row["format"], row["ok"]) for row in result["results"]] == [
        ("sparse_step", format, True) for format in ("float32", "float64", "q8.24", "q16.16")
    ]
    assert result["results"][-1]["max_abs_error"] == 0 < result["results"][-1]["cases"]


def test_info(smgp):
    assert {device["name"] for device in succeed(smgp, "info")["devices"]} >= {"model", *REAL_DEVICES}


def test_progress_gives_a_residual_once_there_is_one():
    assert progress_line(Progress(1, 8, np.inf, 5)) == "1 of 8 eigenpairs after 5 steps"
    assert progress_line(Progress(2, 8, 5e-4, 90)) == "2 of 8 eigenpairs after 90 steps, residual 5.0e-04"


def test_long_runs_show_progress_on_stderr(monkeypatch, capfd):
    monkeypatch.setattr(output, "_QUIET_SECONDS", 0)
    out = errors = ""
    with output.Activity("Solving"):
        while not errors:
            time.sleep(0.01)
            out, errors = capfd.readouterr()
    assert (out, errors.startswith("Solving")) == ("", True)


@pytest.mark.slow
def test_points_become_clusters(smgp, tmp_path):
    angles = np.arange(30) * np.pi / 15
    rings = [f"p{r}-{j};{r * np.cos(a):.4f};{r * np.sin(a):.4f};{r}" for r in (1, 3) for j, a in enumerate(angles)]
    (tmp_path / "rings.csv").write_text("\n".join(["Two rings", "name;x;y;label", *rings]).replace(".", ","))
    command = "spectral rings.csv --points --neighbors 2 --device software -k 3"
    result = succeed(smgp, f"{command} --clusters 2 --out r.npz")
    assert [result[key] for key in ("nodes", "edges", "components", "warnings")] == [60, 60, 2, []]
    np.testing.assert_allclose(result["eigenvalues"], [0, 0, 1 - np.cos(np.pi / 15)], atol=1e-9)
    assert result["input"] == {
        "format": "text",
        "compression": None,
        "rows": 60,
        "skipped": {"title": 1, "header": 1},
        "coordinates": ["x", "y"],
        "id_column": "name",
        "ignored_columns": ["label"],
        "neighbors": 2,
    }
    with np.load("r.npz") as stored:
        assert (stored["nodes"][30], stored["clusters"].tolist()) == ("p3-0", [0] * 30 + [1] * 30)
    assert "2 coordinates from columns 'x', 'y'; nodes named by 'name'; ignored 'label'" in smgp(command)[1]
    assert succeed(smgp, f"{command} --largest-component")["nodes"] == 30
    assert succeed(smgp, "spectral b.npy --points --device model --format q8.24")["input"]["neighbors"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("graph.csv --neighbors 3", "only with --points"),
        ("b.npy --points --neighbors 0", "at least 1"),
        ("b.npy --points --neighbors 3", "below the number of points, 3"),
        ("b.npy", "--points"),
    ],
)
def test_bad_requests_for_points(smgp, arguments, message):
    code, _, errors = smgp(f"spectral {arguments} --device software")
    assert (code, message in errors) == (2, True)
