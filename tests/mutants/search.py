"""Finding the faults that the cases catch, by group testing.

Most of the cost of mutation testing is in the survivors, since each meets every case. Here they meet them together.
When a case fails, the group is halved until the faults that fail it alone are known. So a fault counts as caught only
on its own, and faults that hide each other can lower the score but not raise it.
"""


def search(faults, cases, run, reaches, site=id):
    """Yields each fault that is caught, with the case and the problem.

    `run(faults, cases)` starts a fresh device, and returns the number of cases that passed and the next one's problem.
    Before any fault is blamed it is called with none, and must raise if that fails too. Faults at the same `site`
    would replace each other, so they take turns.
    """
    while faults:
        group = list({site(fault): fault for fault in faults}.values())
        faults, left = [fault for fault in faults if fault not in group], cases
        while left := [case for case in left if any(reaches(fault, case) for fault in group)]:
            passed, problem = run(group, left)
            if not problem:
                break
            for history in _endings(left[: passed + 1]):
                run([], history)
                suspects = [fault for fault in group if any(reaches(fault, earlier) for earlier in history)]
                caught, postponed = _blame(suspects, history, run)
                if caught or postponed:
                    break
            yield from ((fault, *found) for fault, found in caught.items())
            group = [fault for fault in group if fault not in caught and fault not in postponed]
            faults += postponed
            left = left[passed if caught or postponed else passed + 1 :]


def _endings(cases):
    """The last case, then ever more before it: a failure may need what they left, such as a ring that has wrapped."""
    length = 1
    while length < len(cases):
        yield cases[-length:]
        length *= 8
    yield cases


def _blame(group, history, run):
    """The faults that fail alone, and some of those that only fail together, which must wait for another round."""
    passed, problem = run(group, history)
    if not problem:
        return {}, []
    if len(group) == 1:
        return {group[0]: (history[passed], problem)}, []
    first, second = group[: len(group) // 2], group[len(group) // 2 :]
    (caught, postponed), (more_caught, more_postponed) = (_blame(half, history, run) for half in (first, second))
    if caught or postponed or more_caught or more_postponed:
        return caught | more_caught, postponed + more_postponed
    return {}, second
