"""The diff must notice each way in which a device can be wrong."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from smgp.cli import devices
from smgp.cli.app import app
from smgp.golden_models.device import ModelDevice, elements
from smgp.golden_models.diff import diff
from smgp.hal import Format, Op


class Faulty(ModelDevice):
    def __init__(self, damage):
        super().__init__()
        self.damage = damage

    def _run(self, op, descriptor):
        super()._run(op, descriptor)
        out = descriptor.operands[-1]
        self.damage(self, elements(self._buffers[out.handle], out), self._buffers[out.handle])


def flip_a_bit(device, out, words):
    out[-1:, -1:] ^= 1


def lose_precision(device, out, words):
    out *= 1 + 1e-5


def write_nan(device, out, words):
    out[:1] = np.nan


def write_past_the_end(device, out, words):
    words[-1] = 0


def hide_clamping(device, out, words):
    device._clamped = False


@pytest.mark.parametrize(
    ("damage", "format", "finding"),
    [
        (flip_a_bit, Format.Q8_24, "out["),
        (lose_precision, Format.FLOAT32, "out["),
        (write_nan, Format.FLOAT64, "is nan"),
        (write_past_the_end, Format.Q16_16, "outside the outputs"),
        (hide_clamping, Format.Q8_24, "clamp flag"),
    ],
)
def test_planted_faults_are_found(damage, format, finding):
    result = diff(Faulty(damage), Op.MATMUL, format)
    assert not result.ok
    assert finding in result.first_difference


def test_the_command_exits_with_1_on_a_difference(monkeypatch):
    monkeypatch.setattr(devices, "open_device", lambda _: Faulty(write_past_the_end))
    result = CliRunner().invoke(app, ["diff", "--op", "fill", "--json"])
    assert (result.exit_code, json.loads(result.stdout)["ok"]) == (1, False)
