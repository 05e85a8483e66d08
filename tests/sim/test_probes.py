"""Each of the diff's probes passes on the sound card, and trips on one that seems to break its rule."""

from contextlib import closing
from dataclasses import replace

import pytest

from smgp.golden_models.comparison import judge
from smgp.golden_models.device import ModelDevice
from smgp.golden_models.queue_cases import control_chains
from smgp.sim.compiled import CompiledLink, SimDevice
from smgp.sim.settings import Settings


def with_a_spare_register(monkeypatch):
    read = CompiledLink.read_register
    monkeypatch.setattr(CompiledLink, "read_register", lambda link, offset: read(link, offset) or offset == 0x800)


def with_less_memory_than_it_says(monkeypatch):
    describe = Settings.describe

    def overstated(*arguments):
        info = describe(*arguments)
        return replace(info, memory_bytes=info.memory_bytes + 64)

    monkeypatch.setattr(Settings, "describe", overstated)


def with_no_fault_for_a_fetch(monkeypatch):
    monkeypatch.setattr(CompiledLink, "allow_dma", lambda *_: None)


@pytest.mark.parametrize(
    ("breaking", "problem"),
    [
        (lambda _: None, None),
        (with_a_spare_register, "offset 0x800 has no register, but reads 0x1"),
        (with_less_memory_than_it_says, "reads past an operand at the end of its memory"),
        (with_no_fault_for_a_fetch, "failed, but fence"),
    ],
)
def test_a_probe(monkeypatch, breaking, problem):
    (chain,) = (chain for chain in control_chains() if chain[0].queueing.probes)
    breaking(monkeypatch)
    with closing(SimDevice()) as card:
        found = judge(card, ModelDevice(), chain).problem
    assert problem in found if problem else found is None
