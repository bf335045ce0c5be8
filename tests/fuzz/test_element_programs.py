"""Random loops over elements against plain Python: a seeded few, and new ones for a part of FUZZ_MINUTES."""

import os
import random
import time

import pytest

from tests.fuzz import element_programs
from tests.fuzz.element_programs import SHARE_OF_TIME, check

MINUTES = float(os.environ.get("FUZZ_MINUTES") or 0)


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 7)) for n in range(42)])
def test_seeded(seed, tmp_path):
    if report := check(seed, tmp_path):
        pytest.fail(report, pytrace=False)


@pytest.mark.skipif(not MINUTES, reason="FUZZ_MINUTES is not set")
def test_new_ones(tmp_path):
    deadline = time.monotonic() + 60 * MINUTES * SHARE_OF_TIME
    while time.monotonic() < deadline:
        test_seeded(random.randrange(10**9), tmp_path)


@pytest.mark.parametrize("mode", ["jit", "grad"])
def test_a_difference_is_found(mode, tmp_path):
    source = "def f(L, a, p):\n    return [a * (2 if L.cond.__name__ == 'cond' else 1)]"
    with pytest.raises(AssertionError):
        element_programs.compare(source, 5, mode, 0, tmp_path)
