import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "examples"))  # they import their shared module as a neighbour

LAUNCH = """
import runpy, sys
_, missing, *sys.argv = sys.argv
sys.modules.update(dict.fromkeys(missing.split()))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def example(tmp_path):
    """Runs an example in a process of its own, where neither PyTorch nor `missing` can be imported."""

    def run(name, *arguments, missing="", typed="", **variables):
        script, path = ROOT / "examples" / f"{name}.py", os.pathsep.join([str(ROOT), str(ROOT / "examples")])
        return subprocess.run(
            [sys.executable, "-c", LAUNCH, f"torch transformers {missing}", script, *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": path, "PYTHONIOENCODING": "utf-8", **variables},
            input=typed,
            capture_output=True,
            encoding="utf-8",
        )

    return run
