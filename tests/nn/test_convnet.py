"""examples/convnet.py, as a user runs it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(folder, *arguments):
    command = [sys.executable, ROOT / "examples" / "convnet.py", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True, check=False)


@pytest.mark.slow
def test_it_learns_and_plots(tmp_path):
    result = run(tmp_path, "--epochs", "6")
    assert (result.returncode, result.stderr) == (0, "")
    scores = re.findall(r"held-out accuracy ([\d.]+)%", result.stdout)
    assert len(scores) == 6
    assert float(scores[-1]) >= 96
    assert (tmp_path / "out" / "convnet_loss.png").read_bytes().startswith(b"\x89PNG")


def test_its_command_line(tmp_path):
    assert "--epochs" in run(tmp_path, "--help").stdout
    refused = run(tmp_path, "--epochs", "0")
    assert refused.returncode == 2
    assert "at least 1" in refused.stderr
