"""The cases follow from the device."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from smgp.golden_models.batch_cases import batch_to_damage
from smgp.golden_models.boundaries import boundaries_of
from smgp.golden_models.cases import CARD_COMPUTING_OPS, Drawer, formats_of
from smgp.golden_models.device import ModelDevice
from smgp.golden_models.driving import stalling
from smgp.golden_models.gpu_cases import gpu_cases
from smgp.golden_models.plan import Plan
from smgp.golden_models.queue_cases import faulting_chains
from smgp.golden_models.running import run_chain
from smgp.hal import Format, Op, errors
from smgp.hal.card.layout import RING_SLOTS
from smgp.hal.formats import words_for
from smgp.hal.gpu.ops.conv import config as conv
from smgp.hal.gpu.ops.sparse import config as sparse
from smgp.hal.gpu.ops.sparse.patterns import LONG_ROW


def like_a_card(lanes, is_slow=False):
    device = ModelDevice()
    device.info, device.is_slow = replace(device.info, lanes=lanes), is_slow
    return device


def planned(device, op):
    format = Format.Q8_24 if Format.Q8_24 in formats_of(op) else formats_of(op)[-1]
    return [case for chain in Plan(device, op, format).whole() for case in chain if case.op is op]


@pytest.mark.parametrize("lanes", [2, 16, 32])
def test_a_cards_boundaries_are_those_of_the_rtl(lanes):
    from smgp.rtl.config import Config
    from smgp.rtl.datapath.datapath import FEEDBACK_DEPTH
    from smgp.rtl.datapath.storer import STORE_DEPTH

    lines = {words for words in (2, 4, 8, 16, 32) if words >= lanes}
    depths = {FEEDBACK_DEPTH, Config().reads_in_flight, 2 * Config().reads_in_flight, STORE_DEPTH}
    assert lines | depths | {lanes, 2 * lanes} <= set(boundaries_of(like_a_card(lanes), Format.Q8_24).sizes)


@pytest.mark.system
def test_a_gpus_boundaries_are_those_of_its_kernels(open_hal):
    device = open_hal("opencl").back_end
    assert {LONG_ROW, 80, device.runtime.group_size} <= set(boundaries_of(device, Format.FLOAT32).sizes)


def test_both_sides_of_each_boundary_are_met_in_every_layout():
    device = like_a_card(4)
    cases = planned(device, Op.SPARSE_STEP)
    edges = {size + step for size in boundaries_of(device, Format.Q8_24).sizes for step in (-1, 0, 1)}
    assert edges <= {case.shape("x")[0] for case in cases}
    assert edges <= {case.shape("x")[1] for case in cases}
    assert edges <= {case.shape("values")[1] for case in cases}
    assert edges <= {length for case in cases for length in np.diff(case.arrays["indptr"][0])}
    assert {case.in_place for case in cases} == {None, "z"}
    assert {case.fed for case in cases} == {None, "indptr", "indices", "values", "diagonal", "x", "z"}
    assert {case.layout_of("x").offset % 4 for case in cases} == {0, 1, 2, 3}
    assert {(case.shape("x")[1] + case.layout_of("x").gap) % 4 for case in cases} == {0, 1, 2, 3}


@pytest.mark.parametrize("op", CARD_COMPUTING_OPS, ids=lambda op: op.label)
def test_a_slow_card_gets_few_cases_but_wide_ones(op):
    plan = Plan(like_a_card(16, is_slow=True), op, formats_of(op)[-1])
    for chains, most in ((list(plan.whole()), 12), (list(plan.brief()), 6)):
        assert len(chains) <= most
        cases = [case for chain in chains for case in chain]
        assert max(words_for(c.shape(name)[1], c.format_of(name)) for c in cases for name in c.arrays) > 32


@pytest.mark.parametrize("op", [Op.SPARSE_PRODUCT, Op.CONVERT, Op.EXTEND, Op.FILTER], ids=lambda op: op.label)
def test_the_model_faults_on_all_damaged_operands(op):
    chains = [chain for chain in Plan(ModelDevice(), op, formats_of(op)[-1])._for_the_queue() if len(chain) > 1]
    assert len(chains) >= 4
    assert all(op.label in run_chain(ModelDevice(), chain)[0].queue["the fault"] for chain in chains)


def test_a_batch_of_graphs_is_damaged_in_each_way_that_is_a_fault():
    chains = faulting_chains(batch_to_damage(Format.FLOAT32, np.random.default_rng(0)))
    faults = {run_chain(ModelDevice(), chain)[0].queue["the fault"].partition(": ")[2] for chain in chains}
    assert faults == {errors.BAD_GRAPH_STARTS, errors.BAD_COLUMN_INDEX, errors.BAD_WEIGHT, errors.BAD_ROW_POINTERS}


def test_each_dimension_is_empty_once_and_passes_16_bits_once():
    shapes = np.array([(*case.shape("out"), case.arrays["a"].size) for case in planned(ModelDevice(), Op.MATMUL)])
    assert not shapes.min(axis=0).any()
    assert (shapes.max(axis=0) > 2**16).all()


@pytest.mark.system
def test_a_simulator_gets_cases_with_stalls_and_runs_them_on_a_card_that_has_them(open_hal):
    card = open_hal("sim").back_end
    seeds = {case.queueing.stalls for case in planned(card, Op.BIND)} - {None}
    with stalling(card, seeds.pop()) as twin:
        assert (card.settings.stall_seed, twin.settings.stall_seed is not None) == (None, True)


@pytest.mark.parametrize("language", ["opencl", "cuda"])
def test_the_large_cases_take_the_kernels_that_gpus_keep_for_real_work(language):
    gpu = SimpleNamespace(language=language, on_cpu=False, group_size=256)

    def cases(op):
        return gpu_cases(Drawer(op, Format.FLOAT32, "ordinary", np.random.default_rng(0)), reorders_rows=True)

    shapes = [(len(case.arrays["x"]), len(case.arrays["weights"]), case.window) for case in cases(Op.CONV2D)]
    assert {type(conv.choose(Format.FLOAT32, *shape, gpu)) for shape in shapes} == {conv.Columns, conv.Tiles}
    (step,) = cases(Op.SPARSE_STEP)
    assert sparse.choose(Format.FLOAT32, sparse.Step(step.op, *step.shape("x"), 0, 4), gpu).reorders


def test_one_chain_is_longer_than_the_ring():
    assert max(map(len, Plan(like_a_card(16), Op.COPY, Format.Q8_24).whole())) > RING_SLOTS


def test_the_seed_decides_the_cases():
    def drawn(seed):
        return [chain[0].arrays["x"].tobytes() for chain in Plan(ModelDevice(), Op.BIND, Format.BITS, seed).whole()]

    assert drawn(1) == drawn(1) != drawn(2)
