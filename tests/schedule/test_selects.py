"""A choice between integers, which vector loops make on bits."""

import platform
import subprocess

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.runtime import compiler


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


def step(x, y, counts, count):
    inside = np.hypot(x, y) < 1
    return np.where(inside, count, counts), np.where(inside, x * x - y * y, x)


def arguments(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    return *rng.normal(size=(2, 1000)), rng.integers(limits.min, limits.max, 1000, dtype), dtype(limits.max)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_values(dtype):
    for found, expected in zip(lt.jit(step)(*arguments(dtype)), step(*arguments(dtype)), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_gcc_vectorises_it_beside_a_choice_between_floats():
    found = compiler.find()
    if platform.machine() != "x86_64" or "-fpeel-loops" not in found.flags:
        pytest.skip("it reads the report of gcc for x86-64")
    [kernel] = lt.jit(step).program(*arguments(np.int64)).kernels
    command = [*found.command, *found.flags, "-fopt-info-vec", "-S", "-o", "-", "-x", "c", "-"]
    assert (
        "loop vectorized"
        in subprocess.run(command, input=kernel.source, text=True, capture_output=True).stderr
    )
