"""Choosing a back end."""

import subprocess
import sys

import pytest

import microgradopt as mg
from microgradopt.compiler import backends


def test_without_llvmlite():
    program = """
import sys; sys.modules["llvmlite"] = None
import microgradopt as mg
assert mg.fit(mg.nn.MLP([2, 16, 2], seed=0), *mg.datasets.moons()).score > 0.95
mg.jit(abs, backend="native")
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert errors.splitlines()[-1].startswith("ImportError: the native back end needs llvmlite")


def test_an_llvmlite_that_is_too_old(monkeypatch):
    monkeypatch.setattr("llvmlite.__version__", "0.44.0rc1")
    monkeypatch.setattr(backends, "why_not_native", backends.why_not_native.__wrapped__)
    assert mg.jit(abs).backend == "numpy"
    with pytest.raises(ImportError, match=r"0\.45 or later, and version 0\.44\.0rc1"):
        mg.jit(abs, backend="native")
