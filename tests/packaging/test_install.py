"""Installing into a new environment, and using the result from outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
MODEL = "import numpy as np\n\ndef wave(x):\n    return np.tanh(2 * x).sum(axis=1)\n"

LOOP = """
import numpy as np, lazytensor as lt

def grown(x):
    while x < 100:
        x = x * x
    return x

print(lt.jit(grown)(2.0), lt.grad(grown)(2.0))
"""


def run(*command, cwd):
    environment = os.environ | {"LAZYTENSOR_CACHE_DIR": str(cwd / "cache")}
    environment.pop("PYTHONPATH", None)
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


@pytest.fixture
def project(tmp_path):
    """A copy of the sources, so that building leaves nothing in the checkout and finds nothing stale."""
    copy = tmp_path / "project"
    for folder in ("lazytensor", "codegen", "examples", "benchmarks"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, copy)
    return copy


def files_under(folder, prefix):
    return {f"{prefix}/{path.relative_to(folder).as_posix()}" for path in folder.rglob("*") if path.is_file()}


def check_installation(requirement, project, folder):
    programs, elsewhere = folder / "environment" / "bin", folder / "elsewhere"
    elsewhere.mkdir()
    compiler = [] if any(map(shutil.which, ("cc", "gcc", "clang"))) else ["ziglang"]
    run(sys.executable, "-m", "venv", programs.parent, cwd=elsewhere)
    run(programs / "pip", "install", "--quiet", requirement, "scikit-learn", *compiler, cwd=elsewhere)
    shutil.copy(project / "examples" / "digits.py", elsewhere)
    shutil.rmtree(project)

    report = run(programs / "python", "digits.py", cwd=elsewhere)
    assert "compiled, 0 from the cache" in report
    assert "Kernels: 0 compiled" not in report
    (elsewhere / "loop.py").write_text(LOOP)
    assert run(programs / "python", "loop.py", cwd=elsewhere) == f"{2.0**8} {8 * 2.0**7}\n"
    (elsewhere / "model.py").write_text(MODEL)
    options = ["--input", "float32[8,64]", "--stage", "fused"]
    picture = run(programs / "lazytensor", "dot", "model.py:wave", *options, cwd=elsewhere)
    assert picture.startswith("digraph")
    assert "tanh" in picture


def test_wheel_holds_the_whole_package_and_works(project, tmp_path):
    (project / "lazytensor" / "added_later").mkdir()
    (project / "lazytensor" / "added_later" / "__init__.py").touch()
    expected = files_under(project / "lazytensor", "lazytensor")
    expected |= files_under(project / "codegen" / "templates", "lazytensor/templates")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", project, cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert "lazytensor/py.typed" in expected
    check_installation(wheel.as_uri(), project, tmp_path)


def test_install_from_a_git_url(project, tmp_path):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "--quiet"], ["add", "."], [*author, "commit", "--quiet", "-m", "Sources"]):
        run("git", *arguments, cwd=project)
    check_installation(f"git+{project.as_uri()}", project, tmp_path)
