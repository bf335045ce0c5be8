"""A fixed sample of programs under the sanitizers, with other compilers, and for a narrower target."""

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SAMPLE = """
import pathlib, sys
from lazytensor.runtime import memory
from tests.fuzz.generator import sample

memory.POOLED_BYTES = memory.LARGEST_BYTES  # results then come from malloc, which AddressSanitizer watches
for family, count in {"small": 20, "large": 25, "gradient": 8, "writes": 12, "whole": 15}.items():
    for program in sample(family, count):
        pathlib.Path(sys.argv[1]).write_text(program.snippet)
        program.run()
"""


def require(is_present, tool):
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")


def run_sample(folder, **environment):
    latest = folder / "latest.py"
    latest.touch()
    environment = {**os.environ, "LAZYTENSOR_CACHE_DIR": str(folder / "cache"), **environment}
    done = subprocess.run(
        [sys.executable, "-c", SAMPLE, latest], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{done.stderr[:6000]}\nThe program was:\n\n{latest.read_text()}"


def test_address_and_undefined_behaviour_sanitizers(tmp_path):
    require(shutil.which("gcc"), "gcc")
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    require(os.path.isabs(runtime), "gcc's AddressSanitizer library")
    run_sample(
        tmp_path,
        CC="gcc -fsanitize=address,undefined -fno-sanitize-recover=all",
        LD_PRELOAD=runtime,
        ASAN_OPTIONS="detect_leaks=0",  # Python never frees everything
    )


def test_clang(tmp_path):
    require(shutil.which("clang"), "clang")
    run_sample(tmp_path, CC="clang")


def test_ziglang(tmp_path):
    package = importlib.util.find_spec("ziglang")
    require(package, "the ziglang package")
    run_sample(tmp_path, CC=shlex.join([str(Path(package.origin).with_name("zig")), "cc"]))


def test_narrower_target(tmp_path):
    require(shutil.which("gcc"), "gcc")
    baseline = {"x86_64": "x86-64-v2", "aarch64": "armv8-a"}.get(platform.machine())
    require(baseline, f"a narrower target for {platform.machine()}")
    run_sample(tmp_path, CC=f"gcc -march={baseline}")
