"""extend, filter and spanning_tree beyond the seeded cases: faults, continuing, hubs and large sizes."""

import numpy as np
import pytest

from smgp.golden_models.case import Case
from smgp.golden_models.device import ModelDevice
from smgp.golden_models.diff import compare, run_case
from smgp.hal import DeviceFaultError, Format, Op
from smgp.hal.formats import WORD_MAX, WORD_MIN

BOTH = pytest.mark.parametrize("op", [Op.EXTEND, Op.FILTER], ids=lambda op: op.label)
UNTOUCHED = -7


@pytest.fixture
def sized(device):
    """The full sizes are for the windows and scans of GPUs, and would teach nothing about the card."""
    return lambda full, small: small if device.info.lanes else full


def case_of(op, indptr, indices, x, capacity, start=0, **codes):
    """Anchored at column 0; a filter looks for the last column. Codes must be 1."""
    x = np.asarray(x)
    out = np.full((capacity, x.shape[1] + (op is Op.EXTEND)), UNTOUCHED)
    arrays = {"indptr": indptr, "indices": indices, **codes, "x": x, "progress": [UNTOUCHED] * 3, "out": out}
    scalars = (0, 1, 1, start) if op is Op.EXTEND else (0, 1, x.shape[1] - 1)
    return Case(op, Format.INDEX, {name: np.atleast_2d(a).astype(np.int32) for name, a in arrays.items()}, scalars)


def results(device, case):
    outputs = run_case(device, case).outputs
    return outputs["progress"][0].tolist(), outputs["out"].tolist()


@BOTH
@pytest.mark.parametrize("node", [2, -1, WORD_MAX, WORD_MIN])
def test_an_anchor_outside_the_graph_faults(device, op, node):
    with pytest.raises(DeviceFaultError, match=f"{op.label}.*column index"):
        run_case(device, case_of(op, [0, 1, 2], [1, 0], [[0, 1], [node, 1], [1, 0]], 9))


@BOTH
@pytest.mark.parametrize("pointers", [(1, 0), (-1, 1), (1, 3), (0, WORD_MAX), (WORD_MIN, 1), (3, 3)], ids=str)
def test_bad_row_pointers_fault(device, op, pointers):
    with pytest.raises(DeviceFaultError, match=f"{op.label}.*indptr must rise"):
        run_case(device, case_of(op, [0, *pointers], [1, 0], [[1, 0]], 9))


@BOTH
@pytest.mark.parametrize(("anchors", "cause"), [((1, 5), "indptr must rise"), ((5, 1), "column index")])
def test_the_first_bad_row_names_the_fault(device, op, anchors, cause):
    x = [[0, 1]] * 3 + [[anchors[0], 0]] + [[anchors[1], 0]] * 5
    with pytest.raises(DeviceFaultError, match=cause):
        run_case(device, case_of(op, [0, 1, 0], [1, 0], x, 20))


@BOTH
def test_work_goes_on_after_a_fault_and_a_reset(device, op):
    with pytest.raises(DeviceFaultError):
        run_case(device, case_of(op, [0, 2, 2], [1, 5], [[9, 1]], 1))
    device.reset()
    expected = [[0, 1, 5]] if op is Op.EXTEND else [[0, 1]]
    assert results(device, case_of(op, [0, 2, 2], [1, 5], [[0, 1]], 1)) == ([1, 1, 0], expected)


@BOTH
def test_only_anchors_and_their_row_pointers_are_checked(device, op):
    case = case_of(op, [WORD_MIN, 1, 3, -4], [0, -3, WORD_MAX], [[1, -3]], 1)
    assert results(device, case) == ([1, 1, 0], [[1, -3, WORD_MAX]] if op is Op.EXTEND else [[1, -3]])


@pytest.mark.parametrize(("capacity", "progress"), [(0, [0, 0, 1]), (2, [2, 2, 0]), (3, [3, 3, 0]), (4, [3, 3, 0])])
def test_progress_points_at_the_first_result_that_does_not_fit(device, capacity, progress):
    rows = [[0, 1], [0, 2], [2, 0], [UNTOUCHED] * 2]
    case = case_of(Op.EXTEND, [0, 3, 3, 5], [0, 1, 2, 0, 2], [[0], [1], [2]], capacity)
    assert results(device, case) == (progress, rows[:capacity])


@pytest.mark.parametrize("start", [3, 4, WORD_MAX])
def test_a_start_past_the_first_row_passes_over_that_row_alone(device, start):
    case = case_of(Op.EXTEND, [0, 3, 4], [7, 8, 9, 0], [[0], [1]], 1, start)
    assert results(device, case) == ([1, 2, 0], [[1, 0]])


@BOTH
@pytest.mark.parametrize("capacity", [1, 7])
def test_continuing_gives_every_result_once(device, op, capacity, sized):
    rng, lengths = np.random.default_rng(0), [sized(40, 9), 0, 3, 1, 0, 4]
    graph = np.cumsum([0, *lengths]), rng.integers(6, size=sum(lengths))
    x, relations = rng.integers(6, size=(sized(40, 8), 2)), rng.integers(4, size=sum(lengths)).clip(max=1)
    (count, _, _), expected = results(ModelDevice(), case_of(op, *graph, x, 2000, relations=relations))
    found, start = [], 0
    while len(x):
        (written, row, start), out = results(device, case_of(op, *graph, x, capacity, start, relations=relations))
        found, x = found + out[:written], x[row:]
    assert found == expected[:count] != []


@BOTH
@pytest.mark.parametrize("capacity", [5, 40, 400])
def test_hubs_among_empty_rows(device, op, capacity, sized):
    """Results are rare, so a full output lies many entries in."""
    rng, hub = np.random.default_rng(0), sized(30_000, 150)
    x = np.column_stack([rng.integers(1, 3, sized(9000, 30)), rng.integers(9, size=sized(9000, 30))])
    x[rng.choice(len(x), sized(14, 4), replace=False), 0] = 0
    relations = rng.permutation(hub) < 12
    case = case_of(op, [0, hub, hub, hub], rng.integers(9, size=hub), x, capacity, relations=relations)
    assert compare(device, ModelDevice(), case)[1] is None


def test_rows_that_share_a_hub_may_have_more_than_2_to_the_32_entries(device, sized):
    count = sized(70_000, 20)
    case = case_of(Op.EXTEND, [0, count], np.arange(count), np.zeros((count, 1)), 2)
    assert results(device, case) == ([2, 0, 3], [[0, 1], [0, 2]])


def test_a_tree_of_many_nodes(device, sized):
    n = sized(2100, 35)
    x = np.random.default_rng(0).integers(-5, n, (n, n), np.int32)
    case = Case(Op.SPANNING_TREE, Format.INDEX, {"x": x, "parents": x[:1], "out": x[:1]}, padded=True)
    assert compare(device, ModelDevice(), case)[1] is None
