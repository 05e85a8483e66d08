"""Tune built-in operations and the templates, and time each winner against its default again, in a new process.

The winners go to a store of their own. Every configuration is validated before it is timed.
"""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

from smgp.workbench.isolation import Isolated
from smgp.workbench.request import Request
from smgp.workbench.scaffold import template_files, triton_files, write_files
from smgp.workbench.subjects import Contender
from smgp.workbench.tuning.search import search
from smgp.workbench.tuning.trials import Trials

ROUNDS = 31
# A target, a format and sizes. A target with a language is that template's folder.
CASES = [
    "portable:matmul float32",
    "matmul float32",
    "matmul float32 m=1000000 n=16 k=16",
    "matmul float64",
    "matmul q8.24 512",
    "matmul_relu float32",
    "spmm float32",
    "spmm float32 width=16",
    "conv2d float32",
    "vector_add float32",
    "relu float32",
]


def quiet(*_: object, **__: object) -> None:
    pass


def run(case: str, folder: Path, device: str | None, seconds: float) -> dict[str, object]:
    target, format, *sizes = case.split()
    language, _, operator = target.rpartition(":")
    if language:
        write_files({"portable": template_files, "triton": triton_files}[language](operator), folder)
    request = Request(str(folder) if language else operator, device, format, tuple(sizes))
    outcome = search(request, seconds, quiet)
    facts = {"case": case, "device": outcome.timing.device.description, "tried": outcome.tried}
    facts |= {"of": outcome.candidates, "rejected": len(outcome.rejections), "kept": outcome.is_kept}
    if not outcome.is_kept:
        return facts | {"default_ms": outcome.default_ms}
    with Isolated(Trials, request._replace(seed=1), quiet) as trials:
        contenders = Contender({}), Contender(outcome.configuration)
        for contender in contenders:
            trials.call(Trials.timing, contender)
        default, best = map(statistics.median, trials.call(Trials.race, contenders, ROUNDS))
    return facts | {"default_ms": default, "best_ms": best, "gain": default / best, **outcome.configuration}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help='such as "triton:matmul float32 4096"')
    parser.add_argument("--device")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    for case in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["SMGP_WINNERS"] = str(Path(folder, "winners.json"))
            print(json.dumps(run(case, Path(folder), options.device, options.seconds)), flush=True)
