"""Tracing and planning leave Python's garbage collector as they found it."""

import functools
import gc
import weakref

import numpy as np

import lazytensor as lt


def test_young_garbage_is_collected_while_tracing_and_the_thresholds_come_back():
    class Cycle:
        def __init__(self):
            self.itself = self

    @functools.cache
    def survivors():
        return sum(each() is not None for each in [weakref.ref(Cycle()) for _ in range(20_000)])

    before = gc.get_threshold()
    assert lt.jit(lambda x: x * survivors())(np.ones(2))[0] < 10_000
    assert gc.get_threshold() == before
