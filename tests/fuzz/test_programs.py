"""Random programs against NumPy: a seeded few, or new ones for FUZZ_MINUTES in all."""

import os
import time

import hypothesis
import pytest

from tests.fuzz import aliasing, element_programs, queues, recurrences, shrink
from tests.fuzz.generator import EVERY_FAMILY, programs
from tests.fuzz.python import run as python

MINUTES = float(os.environ.get("FUZZ_MINUTES") or 0)
SHARE_OF_TIME = 1 - sum(
    other.SHARE_OF_TIME for other in (python, aliasing, element_programs, queues, recurrences)
)
# How many the seeded run takes.
COUNTS = {"small": 18, "large": 30, "named": 6, "gradient": 10, "nested": 8, "writes": 16, "nested_writes": 8}
COUNTS |= {"whole": 6, "whole_gradient": 3, "exported": 3}
WEIGHTS = COUNTS | {"whole": 50, "whole_gradient": 25, "exported": 20}  # how a long run divides its time
ON_EVALUATOR = 7  # nested programs for each one that is compiled: they test the transforms cheaply
RUNS = [("nested", "numpy"), ("nested_writes", "numpy"), *[(family, "c") for family in EVERY_FAMILY]]
LONG_RUNS = [("nested", "numpy"), ("nested_writes", "numpy"), ("large", "c"), ("nested_writes", "c")]


class Failed(BaseException):
    """Passes straight through Hypothesis, which would run the program again."""


@pytest.mark.parametrize(
    ("family", "backend"), [pytest.param(*run, marks=[pytest.mark.slow] * (run in LONG_RUNS)) for run in RUNS]
)
def test_random_programs(family, backend, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    share = WEIGHTS[family] / sum(WEIGHTS[name] for name, _ in RUNS)
    deadline = time.monotonic() + 60 * MINUTES * share * SHARE_OF_TIME
    latest, ran = tmp_path / "latest.py", 0

    @hypothesis.settings(
        max_examples=(WEIGHTS if MINUTES else COUNTS)[family] * (ON_EVALUATOR if backend == "numpy" else 1),
        derandomize=not MINUTES,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(programs(family))
    def run(program):
        nonlocal ran
        if MINUTES and ran and time.monotonic() > deadline:
            return
        if backend == "numpy":
            program.options["unoptimized"] = backend
        latest.write_text(program.snippet)  # still there after a crash
        if error := shrink.failure(program):
            raise Failed(shrink.report(program, error))
        ran += 1

    if MINUTES:
        with capsys.disabled():
            print(f"\n{family} on {backend}: the program being run is in {latest}")
    try:
        run()
        while time.monotonic() < deadline:
            run()
    except Failed as failed:
        raise pytest.fail.Exception(
            f"this program fails with LAZYTENSOR_BACKEND={backend}:\n\n{failed}", pytrace=False
        ) from None
    finally:
        if MINUTES:
            with capsys.disabled():
                print(f"{family} on {backend}: {ran} programs passed")
