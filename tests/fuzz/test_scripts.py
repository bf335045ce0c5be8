"""Random recurrences, shared arrays and queues against Python: a seeded few, and more for FUZZ_MINUTES."""

import os
import random
import time

import pytest

from tests.fuzz import aliasing, queues, recurrences

MINUTES = float(os.environ.get("FUZZ_MINUTES") or 0)
FAMILIES = {"recurrences": recurrences, "aliasing": aliasing, "queues": queues}


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


def seeds(family, quick, count):
    return [pytest.param(family, n, marks=[pytest.mark.slow] * (n >= quick)) for n in range(count)]


@pytest.mark.parametrize(
    ("family", "seed"), seeds("recurrences", 3, 30) + seeds("aliasing", 1, 8) + seeds("queues", 1, 8)
)
def test_seeded(family, seed, tmp_path):
    FAMILIES[family].check(seed, tmp_path)


@pytest.mark.skipif(not MINUTES, reason="FUZZ_MINUTES is not set")
@pytest.mark.parametrize("family", FAMILIES)
def test_new_ones(family, tmp_path):
    deadline = time.monotonic() + 60 * MINUTES * FAMILIES[family].SHARE_OF_TIME
    while time.monotonic() < deadline:
        FAMILIES[family].check(random.randrange(10**9), tmp_path)
