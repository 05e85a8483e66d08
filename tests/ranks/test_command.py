"""`smgp spectral --mpi` prints and writes what one process does."""

import gzip
import io
import json
import os
import re
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mpi_ranks import MPIEXEC, ONE_THREAD

RNG = np.random.default_rng(0)
GROUPS = np.repeat(np.arange(3), 400)
IDS = RNG.permutation(5000)[:150] * 10**9 - 7
ENDS = np.c_[GROUPS * 50 + RNG.integers(50, size=1200), (GROUPS * 50 + RNG.integers(53, size=1200)) % 150]
ENDS, WEIGHTS = RNG.permutation(ENDS), RNG.integers(9, size=1200) / 2


def lines(pattern, ends=IDS[ENDS], weights=WEIGHTS):
    return "".join(pattern.format(a, b, w) for (a, b), w in zip(ends.tolist(), weights.tolist(), strict=True))


def parquet(group_rows, **columns):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream, row_group_size=group_rows)
    return stream.getvalue()


PLAIN, BANNER = lines("{} {} {}\n"), "%%MatrixMarket matrix {}\n% a comment\n"
DENSE = np.abs(RNG.standard_normal((12, 12))).round(2)
FILES = {
    "plain": ("g.txt", PLAIN),
    "summed": ("g.txt", PLAIN, "--repeats", "sum", "--unnormalized"),
    "no weights or last line feed": ("g.txt", lines("{}\t{}\n").rstrip()),
    "title and header": ("g.csv", "\ufeffExport\r\n\r\nweight;from;to\r\n" + lines("{2};{0};{1}\r\n# note\r\n;;\r\n")),
    "header again": ("g.csv", ("\ufeffsource,target\n" + lines("{},{}\n")) * 2),
    "carriage returns": ("g.txt", lines("{} {}\r")),
    "whole floats": ("g.txt", lines("{:.18e} {:.18e}\n", ENDS)),
    "networkx": ("g.txt", lines("{} {} {{'weight': {}}}\n")),
    "gzip": ("g.txt.gz", gzip.compress(PLAIN.encode())),
    "utf-16": ("g.txt", PLAIN.encode("utf-16"), "--encoding", "utf-16"),
    "bipartite": ("g.txt", PLAIN, "--bipartite", "--largest-component"),
    "strays": ("g.txt", PLAIN + "1 2 1\n3 3 1\n4 5 0\n"),
    "largest component": ("g.txt", "1 2 1\n" + PLAIN, "--largest-component"),
    "counts": ("g.txt", "150 1200\n" + lines("{} {} {}\n", ENDS + 1)),
    "counts like an edge": ("g.txt", "150 1200\n" + lines("{} {}\n", ENDS + 1)),
    "times": ("g.txt", lines("{} {} {}\n", ENDS, np.arange(1200))),
    "times but for one seam": ("g.txt", lines("{} {} {}\n", ENDS, np.arange(1200) % 601)),
    "totals": ("g.txt", PLAIN + f"1 2 {WEIGHTS.sum()}\n"),
    "two kinds": ("g.txt", lines("{} {}\n", ENDS % [20, 150])),
    "a node list": ("g.txt", "".join(f"{node} {node}\n" for node in range(150)) + "#\n" + lines("{} {}\n", ENDS)),
    "spreadsheet error": ("g.txt", PLAIN + "#N/A 3 1\n"),
    "one edge": ("g.txt", "5 6\n"),
    "mtx": ("g.mtx", BANNER.format("coordinate real general") + "160 160 1200\n" + lines("{} {} {}\n", ENDS + 1)),
    "mtx pattern": (
        "g.mtx",
        BANNER.format("coordinate pattern symmetric") + "150 150 1200\n" + lines("{} {}\n", ENDS + 1),
    ),
    "mtx bipartite": ("g.mtx", "150 170 1200\n" + lines("{} {}\n", ENDS + 1), "--bipartite"),
    "mtx array": ("g.mtx", BANNER.format("array real general") + "12 12\n" + "\n".join(map(str, DENSE.flat))),
    "mtx triangle": ("g.mtx", BANNER.format("array real symmetric") + "12 12\n" + "\n".join(map(str, DENSE.flat[:78]))),
    "parquet": ("g.parquet", parquet(170, weight=WEIGHTS, dst=IDS[ENDS[:, 1]], src=IDS[ENDS[:, 0]])),
    "parquet in one group": ("g.parquet", parquet(None, a=ENDS[:, 0].astype("u2"), b=ENDS[:, 1].astype(float))),
    "parquet of two rows": ("g.parquet", parquet(None, a=[1, 2], b=[2, 3], weight=[1, 5])),
}
BAD_FILES = {
    "weights": ("g.txt", PLAIN + "1 2 -1\n" + PLAIN + "1 2 nan\n"),
    "cut line": ("g.txt", PLAIN + "# end\n\n7\n"),
    "word": ("g.txt", PLAIN + "1 x 1\n"),
    "encoding": ("g.txt", PLAIN.encode() + b"# \xe9\n"),
    "empty": ("g.txt", ""),
    "only a header": ("g.csv", "source,target\n"),
    "mtx cut off": ("g.mtx", "150 150 1300\n" + lines("{} {}\n", ENDS + 1)),
    "mtx range": ("g.mtx", "150 150 1201\n" + lines("{} {}\n", ENDS + 1) + "151 1\n"),
    "parquet null": ("g.parquet", parquet(2, a=[1, 2, 3, 4, 5, None], b=[2, 3, 4, 5, 6, 7])),
    "parquet weight": ("g.parquet", parquet(2, a=[1, 2, 3, 4], b=[2, 3, 4, 5], weight=[1, 1, 1, -1])),
    "clusters": ("g.txt", PLAIN, "--clusters", "151"),
}


def without_progress(errors):
    return re.sub(r".*\(\d+ s\)\n", "", errors)


def command(*arguments, block_characters=None):
    """The exit status, and what is printed, without the time taken."""
    from smgp.cli.app import main
    from smgp.files import lines as reading

    out, errors, given, block = io.StringIO(), io.StringIO(), sys.argv, reading._BLOCK_CHARACTERS
    sys.argv, reading._BLOCK_CHARACTERS = ["smgp", "spectral", *map(str, arguments)], block_characters or block
    try:
        with redirect_stdout(out), redirect_stderr(errors), pytest.raises(SystemExit) as exit_:
            main()
    finally:
        sys.argv, reading._BLOCK_CHARACTERS = given, block
    return exit_.value.code, out.getvalue(), without_progress(errors.getvalue())


def written(folder, name, content, *options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name, "--device", "software", *options


def on_ranks(ranks, *arguments, block_characters=None):
    first, *others = ranks.run(lambda _: command(*arguments, "--mpi", block_characters=block_characters))
    assert others == [(first[0], "", "")] * len(others)
    return first


@pytest.mark.parametrize(("count", "block_characters"), [(2, None), (3, 3000)])
@pytest.mark.parametrize("case", FILES)
def test_the_same_report_and_file(start_ranks, tmp_path, case, count, block_characters):
    arguments = *written(tmp_path, *FILES[case]), "-k", "3", "--clusters", "2", "--json", "--out"
    status, out, errors = command(*arguments, tmp_path / "alone.npz", block_characters=block_characters)
    found = on_ranks(start_ranks(count), *arguments, tmp_path / "ranks.npz", block_characters=block_characters)
    assert (status, found[0], found[2]) == (0, 0, errors), (errors, found)
    alone, report = json.loads(out), json.loads(found[1])
    assert report.pop("eigenvalues") == pytest.approx(alone.pop("eigenvalues"), abs=1e-7)
    varying = dict.fromkeys(["seconds", "max_residual", "method"])
    assert report | varying == alone | varying
    with np.load(tmp_path / "alone.npz") as expected, np.load(tmp_path / "ranks.npz") as result:
        assert [(name, each.dtype, each.shape) for name, each in result.items()] == [
            (name, each.dtype, each.shape) for name, each in expected.items()
        ]
        np.testing.assert_array_equal(result["nodes"], expected["nodes"])
        np.testing.assert_array_equal(result["clusters"], expected["clusters"])
        np.testing.assert_allclose(result["eigenvectors"], expected["eigenvectors"], atol=1e-5)


@pytest.mark.parametrize("case", BAD_FILES)
def test_the_same_error_and_the_earlier_output_stays(start_ranks, tmp_path, case):
    (tmp_path / "out.csv").write_text("earlier")
    arguments = *written(tmp_path, *BAD_FILES[case]), "--out", tmp_path / "out.csv"
    expected = command(*arguments)
    assert expected[0] == 2
    assert on_ranks(start_ranks(3), *arguments) == expected
    assert (tmp_path / "out.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (
            ("g.csv", "source,target\nann,bob\nbob,cy\n"),
            "line 2: --mpi needs nodes that are 64-bit integers, not 'ann'",
        ),
        (("g.txt", PLAIN + "1 x 1\n2 y 1\n" * 9), "line 1201: --mpi needs nodes that are 64-bit integers, not 'x'"),
        (("g.txt", PLAIN + f"1 {2**70} 1\n"), f"64-bit integers, not {2**70}"),
        (
            ("g.parquet", parquet(None, a=["1", "2"], b=["2", "3"])),
            "row 1: --mpi needs nodes that are 64-bit integers, not '1'",
        ),
        (("g.txt", PLAIN, "--text-ids"), "not --text-ids"),
        (("g.graph", "2 1\n2\n1\n"), "not METIS"),
        (("out.g", "% sym unweighted\n1 2\n"), "pass --input-format edgelist"),
        (("g.csv", "x,y\n0.5,1\n1.5,2\n", "--points"), "--points does not work with --mpi"),
        (("g.mtx", "150 150 1100\n" + lines("{} {}\n", ENDS + 1)), "more than the 1100 entries declared"),
    ],
)
def test_what_ranks_cannot_read(start_ranks, tmp_path, file, message):
    status, out, errors = on_ranks(start_ranks(3), *written(tmp_path, *file))
    assert (status, out, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_a_pipe_and_copies_that_differ(start_ranks, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "--mpi needs a plain file" in on_ranks(start_ranks(2), tmp_path / "pipe")[2]
    files = [written(tmp_path, f"{rank}.txt", PLAIN * (1 + rank)) for rank in range(2)]
    assert "the same size of that file" in start_ranks(2).run(lambda comm: command(*files[comm.rank], "--mpi"))[0][2]


def test_the_csv_and_the_plot(start_ranks, tmp_path):
    from matplotlib.image import imread

    arguments = *written(tmp_path, "g.txt", PLAIN + "1 2 1\n"), "-k", "3", "--clusters", "3"
    command(*arguments, "--out", tmp_path / "a.csv", "--plot", tmp_path / "a.png")
    assert on_ranks(start_ranks(3), *arguments, "--out", tmp_path / "b.csv", "--plot", tmp_path / "b.png")[0] == 0
    alone, shared = ((tmp_path / name).read_text().splitlines() for name in ("a.csv", "b.csv"))
    assert [line.split(",")[:2] for line in shared] == [line.split(",")[:2] for line in alone]
    np.testing.assert_allclose(*(np.loadtxt(rows[1:], delimiter=",") for rows in (shared, alone)), atol=1e-5)
    assert np.mean(imread(tmp_path / "a.png") != imread(tmp_path / "b.png")) < 1e-3


def test_a_rank_that_fails_while_the_file_is_written(start_ranks, tmp_path):
    arguments = *written(tmp_path, "g.txt", PLAIN, "--repeats", "max"), "--out", tmp_path / "out.npz", "--mpi"
    (tmp_path / "out.npz").write_text("earlier")

    def job(comm):
        from unittest import mock

        from smgp.executors.ranks.mpi import MpiTeam

        with mock.patch.object(
            MpiTeam, "in_turn", MpiTeam.in_turn if comm.rank < 2 else mock.Mock(side_effect=MemoryError)
        ):
            return command(*arguments)

    assert start_ranks(3).run(job)[0] == (2, "", "smgp: error: out of memory\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["g.txt", "out.npz"]
    assert (tmp_path / "out.npz").read_text() == "earlier"


def launched(*arguments, count=2, **environment):
    launcher = [MPIEXEC, "-n", str(count)] if count else []
    words = [*launcher, sys.executable, "-m", "smgp", "spectral", *map(str, arguments)]
    return subprocess.run(words, env=os.environ | ONE_THREAD | environment, capture_output=True, text=True, timeout=120)


def test_under_mpiexec(tmp_path):
    arguments = written(tmp_path, "g.txt", "1 2\n2 3\n")
    shared, copies = launched(*arguments, "--mpi", "--json"), launched(*arguments)
    assert (shared.returncode, without_progress(shared.stderr)) == (0, "")
    assert json.loads(shared.stdout)["eigenvalues"] == pytest.approx([0, 1, 2])
    assert copies.stderr.count("warning: 2 copies were started") == 1
    failed = launched(*written(tmp_path, "g.txt", PLAIN + "1 2 -1\n"), "--mpi", count=3)
    assert (failed.returncode, failed.stdout) == (2, "")
    assert re.fullmatch(r"smgp: error: .*line 1201: the weight -1 is negative.*\n", without_progress(failed.stderr))


def test_another_librarys_mpiexec_or_no_library(tmp_path):
    arguments = *written(tmp_path, "g.txt", "1 2\n"), "--mpi"
    mismatched = launched(*arguments, count=0, OMPI_COMM_WORLD_SIZE="4", OMPI_COMM_WORLD_RANK="1")
    assert "4 processes were started, but MPI joined only 1" in mismatched.stderr
    assert "install smgpu's mpi extra" in launched(*arguments, count=0, MPI4PY_LIBMPI="none").stderr
