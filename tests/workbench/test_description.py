import re
from dataclasses import replace

import pytest

from smgp.workbench import formulas
from smgp.workbench.description import load, template


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 2", "", "has no version"),
        ("version = 2", "version = 3", "is of version 3"),
        ("[tune]", "[tune]\nn = [1]", "n is both tuned and a size"),
        ("[tune]", "[tune]\nX = []", "tune must be a table of lists of integers"),
        ("[tune]", "[tune]\nX = [1.5]", "tune must be a table of lists of integers"),
        ('n = "size"', 'n = "size * BLOCK"', "BLOCK is tuned, so the sizes"),
        ("[tune]", "[types]\nn = 'int32'\n[tune]", "types is only for Triton"),
        ("[tune]", "[[before]]\nkernel = 'f'\n[tune]", "[[before]] lacks grid, block"),
        ("flops", "restrictions = 'BLOCK > 1'\nflops", "restrictions must be a list"),
        ("grid =", "gird =", "'gird' is no key"),
        ("grid =", "# grid =", "lacks grid"),
        ('["BLOCK"]', "[1, 1, 1, 1]", "block must be a list of 1 to 3 axes"),
        ('"kernel.cl"', "3", "source must be text"),
        ('flops = "n"', "flops = true", "flops must be a number"),
        ('a = ["n"]', 'a = "n"', "inputs must be a table of shapes"),
        ('c = ["n"]', "", "[outputs] is empty"),
        ('c = ["n"]', "a = [2]", "a has one shape as an input and another as an output"),
        ('flops = "n"', "flops = n", "not valid TOML: Invalid value (at line 9"),
    ],
)
def test_a_bad_description(project, old, new, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        load(project("vector_add", ("launch.toml", old, new)) / "launch.toml")


def test_as_windows_saves_it(project):
    path = project("spmm") / "launch.toml"
    text = path.read_text()
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert load(path) == replace(template("spmm"), path=path)
    path.write_text(text, "utf-16")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        load(path)


def test_a_size_follows_those_before_it():
    assert template("matmul").values({"size": "8", "k": "2 * n + T"}, {"T": 1}) == {
        "T": 1,
        "size": 8,
        "m": 8,
        "n": 8,
        "k": 17,
    }


def test_formulas():
    assert formulas.evaluate("max(ceil(n / 4), 1) * 2 - n // 3 + n % 4 + sqrt(9) + -1", {"n": 10}, "x") == 7
    assert repr(formulas.evaluate("2**10 + 1e3", {}, "x")) == "2024"
    assert formulas.split("min(n, 4), 2") == ("min(n, 4)", "2")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("m", "m is unknown; it can use n"),
        ("n +", "not a formula"),
        ("n // 0", "by zero"),
        ("1e999", "not finite"),
        ("9**9**9", "range"),
        ("ceil()", "argument"),
        ("open('f', 'w')", "a formula has numbers"),
        ("n.real", "a formula has numbers"),
    ],
)
def test_a_bad_formula(formula, message):
    with pytest.raises(ValueError, match=f"^grid is .*{message}"):
        formulas.evaluate(formula, {"n": 1}, "grid")
