import sys

import pytest
from support import REAL_DEVICES

from smgp.cli.app import main
from smgp.workbench import bench, clocks, peaks
from smgp.workbench.request import Request
from smgp.workbench.scaffold import template_files, write_files
from smgp.workbench.user_kernel import UserKernel


@pytest.fixture(autouse=True)
def _in_an_empty_folder_and_in_a_hurry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(clocks, "_WARM_UP_SECONDS", 0)
    monkeypatch.setattr(peaks, "_BUDGET_SECONDS", 0)


@pytest.fixture(params=[name for name in REAL_DEVICES if name != "model"])
def gpu(request):
    """The name of a device that compiles kernels."""
    return request.param


@pytest.fixture
def project(tmp_path):
    """Makes the folder `d`, and applies edits: a file's name, then pairs of old and new text."""

    def make(operator="vector_add", *edits):
        write_files(template_files(operator), tmp_path / "d")
        for name, *pairs in edits:
            text = (tmp_path / "d" / name).read_text()
            for old, new in zip(pairs[::2], pairs[1::2], strict=True):
                assert old in text
                text = text.replace(old, new)
            (tmp_path / "d" / name).write_text(text)
        return tmp_path / "d"

    return make


@pytest.fixture
def run(gpu):
    """In this process, which is quicker than the command."""

    def run_(target, *sizes, **options):
        request = Request(str(target), **{"device": gpu, "sizes": sizes or ("1000",), "runs": 1} | options)
        return bench.measure(UserKernel(request, lambda *_, **__: None))

    return run_


@pytest.fixture
def smgp(monkeypatch, capfd):
    def command(line):
        monkeypatch.setattr(sys, "argv", ["smgp", *line.split()])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, *capfd.readouterr()

    return command
