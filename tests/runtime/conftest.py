import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from lazytensor import settings
from lazytensor.runtime import compiler

ROOT = Path(__file__).parents[2]
PRELUDE = """
import os, sys
import numpy as np
from lazytensor.runtime import cache, executor
from tests.runtime.plans import *
"""


class Sandbox:
    """Starts processes that have a cache of their own, and a compiler that counts its runs."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache"
        self.kernels = self.cache / "kernels"
        self.temporary = folder / "temporary"
        self.temporary.mkdir()
        self.cc = folder / "counting-cc"
        self.write_compiler()

    def write_compiler(self, first=""):
        real = shlex.join(compiler.find().command)
        self.cc.write_text(f'#!/bin/sh\necho >> "$0.runs"\n{first}\nexec {real} "$@"\n')
        self.cc.chmod(0o755)

    def compiler_runs(self):
        """How many times the compiler has run since this was last asked."""
        runs = Path(f"{self.cc}.runs")
        count = len(runs.read_text()) if runs.exists() else 0
        runs.unlink(missing_ok=True)
        return count

    def start(self, code, **variables):
        script = self.folder / f"script_{os.urandom(4).hex()}.py"
        script.write_text(PRELUDE + textwrap.dedent(code))
        environment = {
            **os.environ,
            "PYTHONPATH": str(ROOT),
            "CC": self.cc,
            "TMPDIR": self.temporary,
            "LAZYTENSOR_CACHE_DIR": self.cache,
            "LAZYTENSOR_CACHE_BYTES": "",
            "LAZYTENSOR_NUM_THREADS": "4",
            "OPENBLAS_NUM_THREADS": "1",
            **variables,
        }
        return subprocess.Popen(
            [sys.executable, script],
            env={name: str(value) for name, value in environment.items()},
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process, warnings=0):
        try:
            output, errors = process.communicate(timeout=240)
        finally:
            process.kill()
        assert process.returncode == 0, errors
        assert "Exception ignored" not in errors, errors
        assert errors.count("RuntimeWarning") == warnings, errors
        return output.strip()

    def run(self, code, warnings=0, **variables):
        return self.finish(self.start(code, **variables), warnings)

    def run_on_shared_cache(self, code, **variables):
        """For a test that is not about the cache, and so need not compile everything again."""
        shared = {"CC": os.environ.get("CC", ""), "LAZYTENSOR_CACHE_DIR": settings.cache_dir()}
        return self.run(code, **shared | variables)


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture
def four_threads():
    before = settings.chosen_threads()
    settings.set_num_threads(4)
    yield
    settings.set_num_threads(before)
