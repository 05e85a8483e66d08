"""Stored winners: their file, their way to a launch, and that every candidate computes what the default does."""

import json
import os

import numpy as np
import pytest
import scipy.sparse as sp
from recording_runtime import RecordingGpu
from support import DEVICES

from smgp.golden_models.case import Case
from smgp.golden_models.device import ModelDevice
from smgp.golden_models.diff import compare
from smgp.golden_models.running import run_case, uploaded
from smgp.hal import Format, Op
from smgp.hal.tuning import store, winners
from smgp.hal.tuning.winners import Key, Winner
from smgp.hal.window import Window

F32, F64, Q = Format.FLOAT32, Format.FLOAT64, Format.Q8_24
# `make configurations` tries more.
FOR_EACH_METHOD = int(os.environ.get("SMGP_TEST_CONFIGURATIONS", 1))
KEY = Key("a GPU", "1.0", "matmul", "float32", "m 8")


def case_of(op, format, options=(), **shapes):
    rng = np.random.default_rng(0)

    def numbers(shape):
        if format.is_fixed:
            return rng.integers(-(2**24), 2**24, shape, np.int32)
        return rng.uniform(-1, 1, shape).astype(format.storage)

    arrays = {name: numbers(shape) for name, shape in shapes.items()}
    case = Case(op, format, arrays, options=frozenset(options))
    if op is Op.AXPBY:
        case.scalars, case.scalar_shift = (3, -2), format.frac_bits
    elif op is not Op.RELU:
        case.shift = format.frac_bits
    if op is Op.CONV2D:
        case.window = Window((16, 13, 18), (3, 3), (1, 2), (1, 0))
    if op is Op.SPARSE_STEP:
        pattern = rng.random((90, 90)) < 0.1
        pattern[3], pattern[5] = True, False
        matrix = sp.csr_array(pattern)
        case.arrays = {
            "indptr": matrix.indptr[None],
            "indices": matrix.indices[None],
            "values": numbers((1, matrix.nnz)),
        }
        case.arrays |= arrays
        case.formats = dict.fromkeys(("indptr", "indices"), Format.INDEX)
        case.scalars, case.scalar_shift = (2**format.frac_bits, 0, 0), format.frac_bits
    return case


CASES = {
    "matmul": lambda f: case_of(Op.MATMUL, f, a=(70, 52), b=(52, 136), z=(70, 136), out=(70, 136)),
    "split": lambda f: case_of(Op.MATMUL, f, ["transpose_a", "subtract"], a=(700, 37), b=(700, 19), out=(37, 19)),
    "matmul_relu": lambda f: case_of(Op.MATMUL_RELU, f, a=(70, 600), b=(600, 24), out=(70, 24)),
    "axpby": lambda f: case_of(Op.AXPBY, f, x=(67, 40), z=(67, 40), out=(67, 40)),
    "relu": lambda f: case_of(Op.RELU, f, x=(67, 41), out=(67, 41)),
    "spmm": lambda f: case_of(Op.SPARSE_STEP, f, x=(90, 40), out=(90, 40)),
    "conv2d": lambda f: case_of(Op.CONV2D, f, ["relu"], x=(3, 16 * 13 * 18), weights=(35, 144), out=(3, 35 * 13 * 8)),
}


def space_of(device, case):
    run_case(device, case)
    choice, _ = device.latest_choice
    return choice.key(device.info), choice.all_knobs(device.runtime)


@pytest.mark.parametrize("name", [name for name in DEVICES if name.startswith(("opencl", "cuda", "hip"))])
@pytest.mark.parametrize(
    ("kind", "format"),
    [
        (kind, format)
        for kind in CASES
        for format in ((F32, F64, Q) if FOR_EACH_METHOD > 1 else (F32, Q))
        if (kind, format) != ("matmul_relu", Q)
    ],
)
def test_a_stored_winner_is_launched_and_gives_the_golden_result(open_hal, name, kind, format):
    case, rng = CASES[kind](format), np.random.default_rng(0)
    key, (_, *others) = space_of(open_hal(name).back_end, case)
    assert others
    for method in dict.fromkeys(knobs.get("method") for knobs in others):
        alike = [knobs for knobs in others if knobs.get("method") == method]
        for place in rng.permutation(len(alike))[:FOR_EACH_METHOD]:
            winners.replace(key, Winner(key, alike[place], 2.0, 1.0))
            with open_hal(name) as hal:
                assert compare(hal.back_end, ModelDevice(), case)[1] is None, alike[place]
                assert hal.back_end.latest_choice[1].knobs == alike[place]


@pytest.mark.parametrize("kind", ["matmul", "split", "matmul_relu", "axpby", "relu", "conv2d"])
@pytest.mark.parametrize("format", [F32, Q])
def test_a_replay_repeats_all_that_a_configuration_launches(kind, format):
    """Replays are what is timed, and only the first run is validated."""
    gpu, case = RecordingGpu(), CASES[kind](F32 if kind == "matmul_relu" else format)
    launched = gpu.runtime.launched
    gpu.runtime.gemm, gpu.runtime.multiplies_bytes = lambda call: launched.append("gemm"), True
    with uploaded(gpu, (case,)) as ready:
        descriptor = ready.batch.descriptors[0]
        for knobs in space_of(gpu, case)[1]:
            launched.clear()
            recording = gpu.lower(case.op, descriptor, knobs)
            first = launched.copy()
            recording.replay()
            assert launched == 2 * first, knobs


def knobs_taken(case):
    gpu = RecordingGpu()
    run_case(gpu, case)
    return gpu.latest_choice[1].knobs


@pytest.mark.parametrize(
    ("change", "is_taken"),
    [
        ({}, True),
        ({"device": "another"}, False),
        ({"driver": "newer"}, False),
        ({"format": "float64"}, False),
        ({"operation": "matmul_relu"}, False),
        ({"kernel": "a user's"}, False),
    ],
)
def test_a_winner_holds_only_for_its_key(change, is_taken):
    case = CASES["matmul"](F32)
    key, (default, *_, last) = space_of(RecordingGpu(), case)
    winners.replace(key._replace(**change), Winner(key._replace(**change), last, 2.0, 1.0))
    assert knobs_taken(case) == (last if is_taken else default)


def test_a_winner_serves_its_shape_class():
    def product(rows):
        return case_of(Op.MATMUL, F32, a=(rows, 64), b=(64, 64), out=(rows, 64))

    key, (*_, last) = space_of(RecordingGpu(), product(512))
    winners.replace(key, Winner(key, last, 2.0, 1.0))
    assert [knobs_taken(product(rows)) == last for rows in (448, 449, 512, 513)] == [False, True, True, False]


@pytest.mark.parametrize("knobs", [{"PACK": 3, "BLOCK": 64}, {"PACK": "1\n#error", "BLOCK": 64}, {"TILE": 8}, {}])
def test_stored_knobs_that_are_no_candidate_never_reach_a_kernel(knobs):
    case = CASES["relu"](F32)
    key, (default, *_) = space_of(RecordingGpu(), case)
    winners.replace(key, Winner(key, knobs, 2.0, 1.0))
    assert knobs_taken(case) == default


def test_the_first_version_of_the_file():
    entry = KEY._asdict() | {"configuration": {"method": "blas"}, "default_ms": 2.0, "best_ms": 1.0}
    text = (
        '{"version": 1, "winners": [{"device": "a GPU", "driver": "1.0", "operation": "matmul", "format": "float32", '
        '"shape_class": "m 8", "kernel": "", "configuration": {"method": "blas"}, "default_ms": 2.0, "best_ms": 1.0}]}'
    )
    winners.replace(KEY, Winner(KEY, {"method": "blas"}, 2.0, 1.0))
    assert winners.store().path.read_text() == text
    damaged = [7, entry | {"configuration": [1]}, entry | {"best_ms": "1"}, entry | {"driver": None}]
    winners.store().path.write_text(json.dumps({"version": 1, "winners": [*damaged, entry]}))
    assert winners.load() == [Winner(KEY, {"method": "blas"}, 2.0, 1.0)]


def test_winners_are_replaced_and_the_oldest_go(monkeypatch):
    monkeypatch.setattr(winners, "MOST_WINNERS", 2)
    keys = [KEY._replace(shape_class=name) for name in "aabc"]
    for number, key in enumerate(keys):
        winners.replace(key, Winner(key, {"N": number}, 2.0, 1.0))
        assert winners.configurations()[key] == {"N": number}
    winners.replace(keys[3], None)
    assert list(winners.configurations()) == [keys[2]]
    assert (winners.clear(), winners.load()) == (1, [])


@pytest.mark.parametrize(("text", "message"), [("{", "is damaged"), ('{"version": 2}', "from a later release")])
def test_a_file_that_cannot_be_read_leaves_the_defaults(caplog, text, message):
    default = knobs_taken(CASES["relu"](F32))
    winners.store().path.write_text(text)
    store.warn_once.cache_clear()
    assert knobs_taken(CASES["relu"](F32)) == default
    assert message in caplog.text
    assert winners.store().path.read_text() == text


def test_a_later_releases_file_is_never_written():
    winners.store().path.write_text('{"version": 2}')
    for change in (winners.clear, winners.store().check_writable, lambda: winners.replace(KEY, None)):
        with pytest.raises(ValueError, match="has version 2"):
            change()
    assert winners.store().path.read_text() == '{"version": 2}'
