"""examples/digits.py, as `make demo` runs it."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "examples" / "digits.py"


def test_demo_learns_and_a_second_run_compiles_nothing(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "LAZYTENSOR_CACHE_DIR": str(tmp_path / "cache")}
    environment["OPENBLAS_NUM_THREADS"] = "1"  # its threads crawl when other tests hold the cores
    del environment["LAZYTENSOR_BACKEND"]

    def run(*arguments):
        command = [sys.executable, DEMO, *arguments]
        text = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        return text, [int(n) for n in re.search(r"(\d+) compiled, (\d+) from the cache", text).groups()]

    text, (compiled, loaded) = run()
    assert float(re.search(r"held-out images: ([\d.]+)%", text)[1]) >= 95
    assert re.search(r"Time per step: lazytensor \d+ us, NumPy \d+ us", text)
    assert compiled > 0
    assert loaded == 0
    assert "subgraph cluster" in (tmp_path / "out" / "digits.dot").read_text(encoding="utf-8")
    assert (tmp_path / "out" / "digits.svg").exists() == bool(shutil.which("dot"))
    assert run("--epochs", "1")[1] == [0, compiled]


def test_the_numpy_step_is_the_same_step():
    demo, rng = runpy.run_path(str(DEMO)), np.random.default_rng(0)
    weights = [0.1 * rng.standard_normal(shape, np.float32) for shape in demo["SHAPES"].values()]
    arguments = (
        rng.random((64, 64), np.float32),
        np.eye(10, dtype=np.float32)[rng.integers(0, 10, 64)],
        *weights,
    )
    for got, want in zip(demo["step"](*arguments), demo["numpy_step"](*arguments), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, strict=True)
