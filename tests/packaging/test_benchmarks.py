"""The benchmarks' programs get right answers, and their harness runs. Nothing here judges a time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import compare


@pytest.mark.slow
@pytest.mark.parametrize("name", compare.PROGRAMS)
def test_program_gets_the_right_answer(name):
    compare.verify(compare.PROGRAMS[name])


def test_check_rejects_a_wrong_value_or_gradient():
    workload, x = compare.PROGRAMS["rosenbrock_grad"], np.linspace(-1, 1, 100)
    gap, slope = x[1:] - x[:-1] ** 2, np.zeros(100)
    slope[1:] += 200 * gap
    slope[:-1] -= 400 * x[:-1] * gap + 2 * (1 - x[:-1])
    value = workload.fn(np, x)
    workload.check([x], (value, slope))
    with pytest.raises(AssertionError, match="wrong values"):
        workload.check([x], (value * 1.000001, slope))
    with pytest.raises(AssertionError, match="wrong gradient"):
        workload.check([x], (value, slope * 1.01))


@pytest.mark.slow
def test_harness_writes_its_tables(tmp_path):
    options = (
        "compare further limits lazy graphs --only softmax,kron --engines lazytensor --rounds 1 --budget 0.01"
    )
    command = [sys.executable, "-m", "benchmarks", *options.split(), "--operations", "400", "--depth", "4"]
    subprocess.run([*command, "--out", tmp_path], cwd=Path(__file__).parents[2], check=True)
    tables = (tmp_path / "performance.md").read_text()
    for expected in ("| `softmax` |", "| `kron` |", "GB/s", "lazy / jit", "400 chained operations"):
        assert expected in tables
