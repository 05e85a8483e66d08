"""`smgp tune`. Where a test needs one kernel to be faster, the other does a thousand times the work."""

import json
import math
import time
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from smgp import HWExecutor
from smgp.hal.formats import Format
from smgp.hal.gpu.launcher import Recording
from smgp.hal.tuning import winners
from smgp.workbench.built_in import BuiltIn
from smgp.workbench.clocks import EventClock
from smgp.workbench.errors import KernelError
from smgp.workbench.request import Request
from smgp.workbench.subjects import Contender
from smgp.workbench.tuning import search
from smgp.workbench.tuning.order import Order
from smgp.workbench.tuning.trials import Trials
from smgp.workbench.tuning.verdict import beats
from smgp.workbench.user_kernel import UserKernel

KEY = winners.Key("a GPU", "1.0", "matmul", "float32", "m 8")
# WAY 0 is right and slow, 1 does not compile, 2 is wrong, 3 is right and fast, and 4 is ruled out.
WAYS = (
    "kernel.cl",
    "#define BLOCK 256",
    "#define BLOCK 256\n#define WAY 0\n#if WAY == 1 || WAY == 4\n#error broken\n#endif",
    "c[i] = a[i] + b[i];",
    "for (volatile int turn = 0; turn < (WAY ? 1 : 1000); turn++) c[i] = a[i] + b[i] + (WAY == 2);",
)
LISTED = (
    "launch.toml",
    "BLOCK = [32, 64, 128, 256, 512, 1024]",
    "WAY = [1, 2, 3, 4]",
    "flops",
    'restrictions = ["WAY != 4"]\nflops',
)


def ignore(*_, **__):
    pass


def test_a_folder_is_tuned_and_bench_uses_the_winner(project, smgp, gpu):
    folder = project("vector_add", WAYS, LISTED)
    before = {path: path.read_text() for path in folder.iterdir()}
    options = f"d --device {gpu} --size 100000 --json"
    code, out, _ = smgp(f"tune {options} --seconds 300")
    result = json.loads(out)
    assert (code, result["configuration"], result["tried"], result["rejected"]) == (0, {"WAY": 3}, 3, 2)
    assert result["best_ms"] < result["default_ms"]
    errors = {each["configuration"]["WAY"]: each["error"] for each in result["rejections"]}
    assert ("does not compile" in errors[1], "Wrong elements" in errors[2]) == (True, True)
    assert {path: path.read_text() for path in folder.iterdir()} == before

    def benched(more=""):
        facts = json.loads(smgp(f"bench {options} --runs 1 {more}")[1])
        return facts["configuration"]["WAY"], facts["tuned"]

    assert (benched(), benched("--untuned")) == ((3, True), (0, False))
    (stored,) = json.loads(smgp("cache list --json")[1])["winners"]
    assert (stored["operation"], stored["configuration"]) == ("vector_add", {"WAY": 3})
    assert "WAY = 3" in smgp("cache list")[1]
    assert json.loads(smgp("cache clear --only decisions --json")[1])["removed_winners"] == 0
    assert json.loads(smgp("cache clear --json")[1])["removed_winners"] == 1
    assert smgp("cache clear --only kernels")[0] == 2


class ScriptedTrials:
    """Stands for the child process. Configuration N takes `times[N]` ms, or fails if that is None."""

    def __init__(self, times, race_fails=False):
        self.times, self.race_fails = times, race_fails

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def call(self, function, *arguments, seconds=None):
        if function is Trials.survey:
            timing = SimpleNamespace(times_ms=[self.times[0]], percentile=lambda _: self.times[0])
            return KEY, [{"N": number} for number in range(len(self.times))], timing
        if function is Trials.race and not self.race_fails:
            return [[self.times[contender.knobs["N"]]] * arguments[1] for contender in arguments[0]]
        if function is Trials.race or (function is Trials.time and self.times[arguments[0].knobs["N"]] is None):
            raise KernelError("wrong")
        return function is Trials.time and self.times[arguments[0].knobs["N"]]


@pytest.mark.parametrize(
    ("times", "stored", "expected"),
    [
        ([10, 9.9, 11], None, None),
        ([10, 8, 5, None, 7, 6], None, 2),
        ([10, 9.9, 11], 1, 1),
        ([10, 5.1, 5.0, 5.0, 5.0], 1, 1),
        ([10, 5, 4], 1, 2),
        ([10, 11, 12], 1, None),
        ([10, None, 12], 1, None),
    ],
)
def test_which_configuration_ends_up_stored(monkeypatch, times, stored, expected):
    monkeypatch.setattr(search, "Isolated", lambda *_: ScriptedTrials(times))
    winners.replace(KEY, stored and winners.Winner(KEY, {"N": stored}, 2.0, 1.0))
    outcome = search.search(Request("matmul"), 1000, ignore)
    assert winners.configurations().get(KEY) == (expected and {"N": expected})
    assert (outcome.best_ms, outcome.has_dropped) == (times[expected or 0], bool(stored and not expected))


def test_a_failure_in_the_last_race_leaves_the_store(monkeypatch):
    monkeypatch.setattr(search, "Isolated", lambda *_: ScriptedTrials([10, 5, 1], race_fails=True))
    winners.replace(KEY, winners.Winner(KEY, {"N": 1}, 2.0, 1.0))
    with pytest.warns(UserWarning, match="the store is unchanged"):
        assert not search.search(Request("matmul"), 1000, ignore).is_kept
    assert winners.configurations() == {KEY: {"N": 1}}


@pytest.mark.parametrize(
    ("size", "edit", "expected"),
    [
        ("1000", None, 64),
        ("900", None, 64),
        ("2000", None, 256),
        ("1000", ("kernel.cl", "a[i] + b[i]", "b[i] + a[i]"), 256),
        ("1000", ("launch.toml", "32, 64, ", ""), 256),
        ("1000", ("launch.toml", "flops", 'restrictions = ["n % BLOCK == 0"]\nflops'), 256),
    ],
)
def test_when_a_folders_winner_holds(project, run, gpu, size, edit, expected):
    folder = project()
    key, _ = UserKernel(Request(str(folder), gpu, sizes=("1000",)), ignore).space()
    winners.replace(key, winners.Winner(key, {"BLOCK": 64}, 2.0, 1.0))
    if edit:
        (folder / edit[0]).write_text((folder / edit[0]).read_text().replace(*edit[1:]))
    assert run(folder, size).shape.block == (expected,)


def test_a_built_in_is_tuned_and_never_slower(smgp, gpu):
    code, out, _ = smgp(f"tune matmul --device {gpu} --size 64 --format q8.24 --seconds 0 --json")
    result = json.loads(out)
    assert (code, result["tried"], result["rejected"], result["source"]) == (0, 1, 0, None)
    assert result["best_ms"] <= result["default_ms"]
    assert [winner.configuration for winner in winners.load()] == [result["configuration"]] * result["kept"]


def test_executors_use_a_built_ins_winner(gpu):
    key, (*_, last), _ = Trials(Request("matmul", gpu, sizes=("64",)), ignore).survey()
    winners.replace(key, winners.Winner(key, last, 2.0, 1.0))
    a, b = np.random.default_rng(0).random((2, 60, 60), np.float32)
    with HWExecutor(gpu) as executor:
        np.testing.assert_allclose(executor.matmul(a, b), a @ b, rtol=1e-5)
        assert executor.hal.back_end.latest_choice[1].knobs == last


def test_a_built_in_is_charged_for_the_hosts_time_to_launch_it(gpu, monkeypatch):
    replay = Recording.replay
    monkeypatch.setattr(Recording, "replay", lambda recording: time.sleep(0.01) or replay(recording))
    monkeypatch.setattr(EventClock, "time", lambda _, work, cold=False: (work(), 0.5)[1])  # the device's time alone
    trials = Trials(Request("relu", gpu, sizes=("64",)), ignore)
    assert min(*trials.race([Contender({})], 2)[0], trials.time(Contender({}), math.inf)) > 5


def test_in_fixed_point_one_wrong_bit_rejects_a_configuration(gpu):
    subject = BuiltIn(Request("matmul", gpu, Format.Q8_24, ("16",)), ignore)
    program = subject.program(Contender({}), subject.values)
    problem = subject.by_golden_model(subject.pose(program, subject.values, 0))
    subject.validated(program, problem)
    problem.expected["c"][3, 5] ^= 1
    with pytest.raises(KernelError, match=r"c\[3, 5\] is .* Wrong elements: 1 of"):
        subject.validated(subject.program(Contender({}), subject.values), problem)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("TILE = [1, 2]", "has TILE, which the kernel and its launch do not use"),
        ("BLOCK = [256]", "no other configuration to try"),
        pytest.param(f"BLOCK = {list(range(1, 200_002))}", "200,001 combinations", id="many"),
    ],
)
def test_what_cannot_be_tuned(project, smgp, gpu, edit, message):
    project("vector_add", ("launch.toml", LISTED[1], edit))
    code, _, err = smgp(f"tune d --device {gpu} --size 1000")
    assert (code, message in err) == (2, True), err


def test_a_device_without_kernels_and_a_kernel_that_fails(project, smgp, gpu):
    assert "model has no kernels" in smgp("tune relu --device model")[2]
    project("vector_add", ("kernel.cl", "a[i] + b[i]", "a[i]"))
    code, out, _ = smgp(f"tune d --device {gpu} --size 1000 --json")
    assert (code, json.loads(out)["valid"], winners.load()) == (1, False, [])


def test_noise_is_rarely_taken_for_a_gain_and_a_clear_gain_is_seen():
    noise = np.random.default_rng(0).lognormal(0, 0.1, (300, 2, 15))
    assert sum(beats(new, old) for new, old in noise) <= 1
    assert sum(beats(new, 1.5 * old) for new, old in noise) >= 297
    assert not beats([1.0] * 31, [1.02] * 31)
    assert not beats([1.0] * 6, [9.0] * 6)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_finds_a_valley_in_a_twentieth_of_the_trials(seed):
    configurations = [{"method": "a", "X": 2**x, "Y": y, "Z": z} for x, y, z in product(range(10), repeat=3)]
    configurations.append({"method": "b"})

    def time_of(knobs):
        if knobs["method"] == "b" or knobs["Y"] == 0:
            return math.inf
        return 10 + (math.log2(knobs["X"]) - 7) ** 2 + (knobs["Y"] - 2) ** 2 + abs(knobs["Z"] - 6)

    order = Order(configurations, seed)
    order.times[0] = time_of(configurations[0])
    for _ in range(50):
        place = order.next()
        assert place not in order.times
        order.times[place] = time_of(configurations[place])
    assert (min(order.times.values()) <= 11, 1000 in order.times) == (True, True)
