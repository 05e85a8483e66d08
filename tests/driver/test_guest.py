"""The real module in a real kernel, against the RTL. A boot is slow, so each serves many tests."""

import json
import os
import re
import subprocess
import sys

import pytest
from support import ROOT

from smgp.hal import DeviceNotFoundError
from smgp.sim.vm import guest, machine


def smgp_vm(*arguments, cwd=ROOT, **environment):
    command = [sys.executable, "-c", "from smgp.cli.app import main; main()", "vm", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.timeout(2400)
def test_the_guest_tests_and_the_conformance_suite(tmp_path):
    pytest_ = (
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "tests/driver/in_guest",
        "tests/conformance",
    )
    settings = {"SMGP_TEST_DEVICES": "/dev/smgpu0", "PYTEST_ADDOPTS": ""}
    done = smgp_vm("--debug", "--log", tmp_path / "console.log", "--", *pytest_, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 150
    console = (tmp_path / "console.log").read_text()
    assert "slub_debug=FZPU" in console
    assert not re.findall(r"BUG|WARNING|Call Trace|Blocked re-entrant IO", console)


def test_a_command_gets_its_folder_and_words_and_returns_its_output_and_status(tmp_path):
    folder = tmp_path / "a folder, with 'signs'"
    folder.mkdir()
    script = (
        'ls /dev/smgpu0; printf "%s|" "$1" "$GREETING" "$SMGP_EMULATE"; uname -r >made; echo oops >&2; touch /x; exit 7'
    )
    options = "--json", "--kernel", guest.installed_kernels()[-1], "--memory-mib", 256
    done = smgp_vm(
        *options, "--", "sh", "-c", script, "sh", "$(a b);", cwd=folder, GREETING="é\n", SMGP_EMULATE="model"
    )
    assert json.loads(done.stdout) == {"status": 7, "stdout": "/dev/smgpu0\n$(a b);|é\n||"}, done.stderr
    assert done.returncode == 7
    assert re.search("oops\n.*Read-only file system", done.stderr)
    assert (folder / "made").read_text().strip() == guest.installed_kernels()[-1]


def test_what_is_missing_is_named(monkeypatch, tmp_path):
    with pytest.raises(ValueError, match=r"no headers for kernel 2\.6"):
        guest.boot_files("2.6")
    with pytest.raises(ValueError, match="from 256 to 2560 MiB"):
        machine.run(["true"], machine.Options(memory_mib=4096), None, None)
    monkeypatch.setattr(guest, "_FIRST_BROKEN_QEMU", 1)
    with pytest.raises(DeviceNotFoundError, match="crashes"):
        guest.check_host()
    monkeypatch.setattr(guest, "_SEARCH_PATH", str(tmp_path))
    monkeypatch.setattr(guest, "_HEADERS", tmp_path)
    with pytest.raises(DeviceNotFoundError, match=r"apt install qemu-system-x86 busybox-static .* linux-headers-amd64"):
        guest.check_host()
    monkeypatch.chdir("/")
    with pytest.raises(ValueError, match="does not start in /"):
        machine.run(["true"], machine.Options(), None, None)
