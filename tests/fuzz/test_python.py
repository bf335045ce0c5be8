"""Random Python programs against CPython: a seeded few, or new ones for a share of FUZZ_MINUTES."""

import collections
import itertools
import os
import random
import time

import pytest

from tests.fuzz.python import compare, number_types, run

MINUTES = float(os.environ.get("FUZZ_MINUTES") or 0)


def test_random_python_programs(tmp_path, capsys):
    deadline, counts = time.monotonic() + 60 * MINUTES * run.SHARE_OF_TIME, collections.Counter()
    fresh = itertools.takewhile(
        lambda _: time.monotonic() < deadline, itertools.count(random.randrange(10**9))
    )
    for seed in itertools.chain(range(16), fresh):
        verdict, mode = run.check(seed, tmp_path)
        if verdict.kind in run.FAILURES:
            pytest.fail(run.report(seed, tmp_path, verdict, mode), pytrace=False)
        counts[verdict.kind] += 1
    if MINUTES:
        with capsys.disabled():
            print(f"\nPython programs: {dict(counts)}")
    assert counts["refused"] <= 2 + 0.02 * counts.total() and counts["passed"] > 0.7 * counts.total()


def test_random_types_of_numbers(tmp_path):
    for seed in range(50, 100):
        verdict = run.judge(source := number_types.write(seed), tmp_path, seed, "jit")
        assert verdict.kind not in (*run.FAILURES, "refused"), source + verdict.detail


@pytest.mark.parametrize("mode", compare.MODES)
def test_a_difference_is_found(mode, tmp_path, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    source = "def f(x, y, m, t, n):\n    return x[0] * t, n, y\ndef between(call):\n    pass\n"
    assert compare.compare(source, tmp_path, mode).kind == "passed"
    real = compare.transformed
    monkeypatch.setattr(
        compare, "transformed", lambda f, mode: real(lambda x, *rest: f(x * 1.01, *rest), mode)
    )
    assert compare.compare(source, tmp_path, mode).kind == "wrong"
