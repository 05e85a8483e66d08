"""One seed's faults in one target, against the default diff. What is measured is kept for the next run."""

import itertools
import json
import sys
from functools import partial
from operator import attrgetter

from mutants.faults import TOO_SLOW
from mutants.search import search
from mutants.trials import default_cases, trial

from smgp.hal.atomic import replacing

_VERSION = 1
# A group that is slow is only split. A fault alone gets this many times as long before it counts as a hang.
_PATIENCE_ALONE = 10


def run_campaign(target, faults, path, only_survivors, pattern, rounds):
    """By the key of each fault that is caught, the case and its problem. The results are kept at `path`.

    With `only_survivors`, faults that were caught are left out, and so are cases that all survivors have passed.
    """
    target.plant(faults)
    results = {"caught": {}, "survivors": [], "passed": {}} | (_load(path) if only_survivors else {})
    caught, passed = results["caught"], results["passed"]
    if {fault.key for fault in faults} - caught.keys() - set(results["survivors"]):
        passed.clear()  # an edit has changed the draw
    results["survivors"] = [fault.key for fault in faults if fault.key not in caught]

    for name in target.devices:
        known = set(passed.get(name, ()))
        entries = [entry for entry in default_cases(target, name, pattern, rounds) if entry.fingerprint not in known]
        for _, (*cases,) in itertools.groupby(entries, attrgetter("round")):
            # Faults in one file tend to fail the same cases, so they stay together when a group is halved.
            survivors = sorted((fault for fault in faults if fault.key not in caught), key=attrgetter("file", "line"))
            _say(f"{len(survivors)} faults meet {len(cases):,} cases on {name}")
            run, reaches = partial(_run, target, name), partial(_reaches, target)
            for fault, entry, problem in search(survivors, cases, run, reaches, _site):
                caught[fault.key] = {"case": f"{name}: {entry.label}", "problem": problem}
                _store(path, results)
                _say(f"{len(caught)} caught: {fault.key}\n  by {name}: {entry.label}: {problem[:100]}")
            passed[name] = sorted({*passed.get(name, ()), *(entry.fingerprint for entry in cases)})
            _store(path, results)
    return caught


def _run(target, name, faults, entries):
    """A run without faults must pass. It notes the time and the kernels of each case, for the runs that follow it."""
    passed, problem = trial(target, name, faults, entries, 1 if len(faults) > 1 else _PATIENCE_ALONE)
    count = min(len(passed), len(entries) - bool(problem))
    if not faults:
        if problem:
            raise SystemExit(f"{name} fails {entries[count].label} with no fault planted: {problem}")
        for entry, measured in zip(entries, passed, strict=True):
            entry.seconds, entry.kernels = measured
    elif problem == TOO_SLOW and entries[count].seconds is None:
        # The limit was only a guess.
        _run(target, name, (), [entries[count]])
        more, problem = _run(target, name, faults, entries[count:])
        count += more
    return count, problem


def _site(fault):
    return fault.line, fault.key.partition(" => ")[0]


def _reaches(target, fault, entry):
    return entry.kernels is None or target.reaches(fault, entry.kernels)


def _load(path):
    stored = json.loads(path.read_bytes()) if path.exists() else {}
    return stored["items"] if stored.get("version") == _VERSION else {}


def _store(path, items):
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as stream:
        stream.write(json.dumps({"version": _VERSION, "items": items}, indent=1).encode())


def _say(text):
    print(text, file=sys.stderr, flush=True)
