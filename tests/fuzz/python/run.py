"""Random Python programs by seed: `python -m tests.fuzz.python.run FIRST_SEED MINUTES`, or one seed alone."""

import collections
import contextlib
import itertools
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from tests.fuzz.python.compare import MODES, Verdict, compare
from tests.fuzz.python.shrink import shrink
from tests.fuzz.python.writer import write

FAILURES = ("wrong", "crashed")
MOST_SECONDS = 4
SHARE_OF_TIME = 0.3  # of FUZZ_MINUTES


class TooSlow(BaseException):
    pass


@contextlib.contextmanager
def patience():
    """Give up after MOST_SECONDS of processor time, where the platform can."""

    def give_up(*_):
        raise TooSlow

    if not hasattr(signal, "setitimer"):
        yield
        return
    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS, 0.5)  # again, if a finalizer swallows it
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def backend_of(seed):
    return "c" if seed % 5 == 0 else "numpy"


def judge(source, folder, seed, mode):
    try:
        with mock.patch.dict(os.environ, LAZYTENSOR_BACKEND=backend_of(seed)), patience():
            return compare(source, folder, mode)
    except TooSlow:
        return Verdict("slow")


def check(seed, folder):
    """The verdict on one program, under jit and then another transform, and the mode that gave it."""
    source = write(seed)
    has_effects = any(word in source for word in ("RATE =", "print(", "raise ", "assert "))
    for mode in ("jit", MODES[1 + seed % (3 if has_effects else 4)]):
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
            if verdict.kind not in ("passed", "invalid"):
                last = verdict.detail.strip().split("\n")[-1 if verdict.kind != "wrong" else 0]
                print(seed, verdict.kind, mode, backend_of(seed), verdict.topic, "|", last[:300], flush=True)
            if counts.total() % 50 == 0:
                print(dict(counts), flush=True)
        print("in all:", dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
