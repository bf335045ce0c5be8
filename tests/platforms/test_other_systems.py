"""The sample on Arm under qemu and on Windows under Wine, and its C built for macOS.

`.ci/other-python` installs the Pythons.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lazytensor.runtime import compiler

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SAMPLE = ["-m", "tests.platforms.sample"]
RECORD_FOR_NEON = """
import pathlib, sys
from lazytensor.runtime import compiler, target
from tests.platforms import sample

class Recorded(compiler.Build):
    def __init__(self, cc, text, *others):
        pathlib.Path(sys.argv[1], f"{abs(hash(text))}.c").write_text(text)
        super().__init__(cc, text, *others)

compiler.Build, target.host = Recorded, lambda: target.narrowed(target.Processor("arm64", (), ()), ())
sample.run()
"""


def output_of(command, folder, **variables):
    cache = {"LAZYTENSOR_CACHE_DIR": folder / "cache", "PYTHONPATH": ROOT, "OPENBLAS_NUM_THREADS": 1}
    environment = {name: str(value) for name, value in {**os.environ, **cache, **variables}.items()}
    done = subprocess.run(command, cwd=ROOT, env=environment, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def python_for(name, *tools):
    folder = ROOT / ".venv" / name
    if not ((folder / "ready").exists() and all(map(shutil.which, tools))):
        pytest.skip(f"this needs {' and '.join(tools)}, and `.ci/other-python {name}`")
    return folder


def test_neon_under_qemu(tmp_path):
    arm = python_for("arm", "qemu-aarch64", "aarch64-linux-gnu-gcc")
    # The CPU has no SVE. The tuning is Graviton 3's, as a cross compiler has no `native`.
    command = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", arm, arm / "usr/bin/python3", *SAMPLE]
    cc = "aarch64-linux-gnu-gcc -mtune=neoverse-v1"
    assert "compiled 0" not in output_of(command, tmp_path, CC=cc, PYTHONPATH=arm / "packages")


def test_windows_under_wine(tmp_path):
    windows = python_for("windows", "wine")

    def run(*arguments, **variables):
        wine = {
            "WINEPREFIX": windows / "wine",
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d;ucrtbase=n,b",
            "PYTHONPATH": f"Z:{windows}/packages",
            "LAZYTENSOR_CACHE_DIR": f"Z:{tmp_path}/a cache",
            "CC": "",
        }
        return output_of(["wine", windows / "python.exe", *arguments], tmp_path, **wine, **variables)

    first = run(*SAMPLE)
    assert "compiled 0" not in first and "Warning" not in first
    again = "from tests.platforms.sample import *; run(); lt.cache.clear(); special(); print(lt.cache.info())"
    printed = run("-c", again)
    assert "compiled 0" in printed and "Warning" not in printed
    without_zig = "import sys; sys.modules['ziglang'] = None; from tests.platforms.sample import *; run()"
    printed = run("-c", without_zig, LAZYTENSOR_BACKEND="auto")
    assert printed.count("RuntimeWarning") == printed.count("WSL") == 1


def test_the_c_builds_for_apple_silicon(tmp_path):
    package = importlib.util.find_spec("ziglang") or pytest.skip("this needs the ziglang package")
    output_of([sys.executable, "-c", RECORD_FOR_NEON, tmp_path], tmp_path)
    command = (str(Path(package.origin).with_name("zig")), "cc", "--target=aarch64-macos")
    flags, libraries = compiler.choose_flags(command, "zig", "arm64", "darwin")
    sources = list(tmp_path.glob("*.c"))
    assert len(sources) > 10
    for source in sources:
        build = compiler.Build(
            compiler.Compiler(command, flags, libraries, ""), source.read_text(), f"{source}.so"
        )
        assert build.result().startswith(b"\xcf\xfa\xed\xfe\x0c\x00\x00\x01")  # Mach-O, for arm64
