"""A build repeats what an edit has changed, and no more."""

import importlib
import sys
import types

import pytest

from tests.kernels import compiler

compiler.require()
fingerprint = importlib.import_module("toolchain.fingerprint")

SOURCE = """
from typing import NamedTuple

from toolchain.language import function, inline, shared

LIMIT = 3
SERIES = (1.0, 0.5)


class Pair(NamedTuple):
    low: int
    high: int


@inline
def step(x):
    return min(x, LIMIT)


@function
def larger_step(x):
    return step(x) * 2


@shared
def direct(x: int) -> int:
    return step(x) + 1


@shared
def indirect(x: int) -> float:
    return larger_step(x) * SERIES[1]


@shared
def callee(pair: Pair) -> int:
    return pair.high - 1


@shared
def caller(pair: Pair) -> int:
    return callee(pair)
"""
UNITS = "direct", "indirect", "callee", "caller"


def fingerprints(source, path, monkeypatch):
    path.write_text(source)
    module = types.ModuleType("edited_kernels")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(compile(source, str(path), "exec"), vars(module))
    return {name: fingerprint.survey(getattr(module, name))[0] for name in UNITS}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        pytest.param("LIMIT = 3", "# A remark.\nUNUSED = 1\nLIMIT = 3", set(), id="lines that move"),
        pytest.param("step(x) + 1", "step(x) + 2", {"direct"}, id="a kernel"),
        pytest.param("pair.high - 1", "pair.high - 2", {"callee"}, id="a kernel that another calls"),
        pytest.param("min(x,", "max(x,", {"direct", "indirect"}, id="an inline step"),
        pytest.param("step(x) * 2", "step(x) * 3", {"indirect"}, id="a larger step"),
        pytest.param("@function", "@inline", {"indirect"}, id="a decorator"),
        pytest.param("LIMIT = 3", "LIMIT = 4", {"direct", "indirect"}, id="a constant"),
        pytest.param("LIMIT = 3", "LIMIT = 3.0", {"direct", "indirect"}, id="a constant's type"),
        pytest.param("0.5)", "0.25)", {"indirect"}, id="a tuple"),
        pytest.param(
            "callee(pair: Pair) -> int", "callee(pair: Pair) -> float", {"callee", "caller"}, id="a signature"
        ),
        pytest.param("low: int\n    high", "high: int\n    low", {"callee", "caller"}, id="the order of fields"),
        pytest.param("low: int", "low: float", {"callee", "caller"}, id="a field's type"),
    ],
)
def test_an_edit_changes_just_the_fingerprints_that_depend_on_it(tmp_path, monkeypatch, old, new, changed):
    assert SOURCE.count(old) == 1
    before = fingerprints(SOURCE, tmp_path / "before.py", monkeypatch)
    after = fingerprints(SOURCE.replace(old, new), tmp_path / "after.py", monkeypatch)
    assert {name for name in UNITS if before[name] != after[name]} == changed
