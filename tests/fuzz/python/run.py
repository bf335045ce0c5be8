"""Random Python programs by seed: `python -m tests.fuzz.python.run FIRST_SEED MINUTES`, or one seed alone."""

import collections
import itertools
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from tests.fuzz.python.compare import MODES, compare
from tests.fuzz.python.shrink import shrink
from tests.fuzz.python.writer import write

FAILURES = ("wrong", "crashed")
SHARE_OF_TIME = 0.3  # of FUZZ_MINUTES


def backend_of(seed):
    return "c" if seed % 5 == 0 else "numpy"


def judge(source, folder, seed, mode):
    with mock.patch.dict(os.environ, LAZYTENSOR_BACKEND=backend_of(seed)):
        return compare(source, folder, mode)


def check(seed, folder):
    """The verdict on one program, under jit and then a derivative, and the mode that gave it."""
    source = write(seed)
    for mode in ("jit", MODES[1 + seed % 3]):
        if (verdict := judge(source, folder, seed, mode)).kind != "passed":
            break
    return verdict, mode


def report(seed, folder, verdict, mode, seconds=60):
    source = shrink(write(seed), lambda text: judge(text, folder, seed, mode)[:2] == verdict[:2], seconds)
    detail = judge(source, folder, seed, mode).detail
    return f"seed {seed}, {verdict.kind} under {mode} on {backend_of(seed)}:\n\n{source}\n{detail}"


def main(first, minutes=None):
    """Shrink one seed, or go on from it past every failure."""
    with tempfile.TemporaryDirectory() as name:
        folder, counts = Path(name), collections.Counter()
        if minutes is None:
            verdict, mode = check(int(first), folder)
            return print(report(int(first), folder, verdict, mode) if verdict.topic else verdict.kind)
        deadline = time.monotonic() + 60 * float(minutes)
        for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(int(first))):
            verdict, mode = check(seed, folder)
            counts[verdict.kind] += 1
            if verdict.topic:
                last = verdict.detail.strip().splitlines()[-1 if verdict.kind != "wrong" else 0]
                print(seed, verdict.kind, mode, backend_of(seed), verdict.topic, "|", last[:300], flush=True)
            if counts.total() % 50 == 0:
                print(dict(counts), flush=True)
        print("in all:", dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
