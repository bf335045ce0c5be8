"""gcc leaves a loop scalar for the sake of one statement, and says nothing. These are loops where it did."""

import platform
import re
import shutil
import subprocess

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.runtime import compiler

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("gcc"), reason="needs gcc for x86"),
]

X = np.random.default_rng(0).standard_normal((603, 610))
PROGRAMS = {
    "one condition for a whole row": lambda x: np.where(x[:, :1] > 0, np.exp(x), x),
    "a choice between conditions": lambda x: np.where(x > 0, x * x > 1, x > 0),
    "rows of ten": lambda x: x.reshape(-1, 10).max(1),
    "to wide integers": lambda x: (x * 100).astype(np.int64),
    "from wide integers": lambda x: np.sqrt(abs(x * 100).astype(np.int64)),
    "literal powers": lambda x: x**-6 + abs(x) ** 1.5,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_loop_is_vectorised(name, dtype, tmp_path):
    fn, x = PROGRAMS[name], X.astype(dtype)
    np.testing.assert_allclose(lt.jit(fn)(x), fn(x), rtol=4 * np.finfo(dtype).eps)
    [kernel] = lt.jit(fn).program(x).kernels
    (tmp_path / "kernel.c").write_text(kernel.source)
    flags, _ = compiler.choose_flags(("gcc", "-march=haswell"), "gcc", "x86-64", "linux")
    command = ["gcc", "-march=haswell", *flags, "-S", "-fopt-info-vec", "kernel.c"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert (
        len(set(re.findall(r":(\d+):\d+: optimized: loop vec", report)))
        == kernel.source.count("omp simd")
        > 0
    )


@pytest.mark.parametrize("length", [50, 300, 3000, 70_001])
def test_a_sum_has_lanes_enough_for_a_vector_of_bytes(length):
    def f(x, mask):
        return np.exp(x)[mask].sum()

    x = X.ravel()[:length]
    np.testing.assert_allclose(lt.jit(f)(x, x > 0), f(x, x > 0), rtol=1e-13)
    source = "".join(kernel.source for kernel in lt.jit(f).program(x, x > 0).kernels)
    assert max(map(int, re.findall(r"_lanes\[(\d+)\];", source))) >= 16
