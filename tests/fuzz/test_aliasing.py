"""Random shared arrays against plain Python: a seeded few, and new ones for a part of FUZZ_MINUTES."""

import os
import random
import time

import pytest

from tests.fuzz.aliasing import SHARE_OF_TIME, check

MINUTES = float(os.environ.get("FUZZ_MINUTES") or 0)


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 1)) for n in range(8)])
def test_seeded(seed, tmp_path):
    check(seed, tmp_path)


@pytest.mark.skipif(not MINUTES, reason="FUZZ_MINUTES is not set")
def test_new_ones(tmp_path):
    deadline = time.monotonic() + 60 * MINUTES * SHARE_OF_TIME
    while time.monotonic() < deadline:
        check(random.randrange(10**9), tmp_path)
