"""Fewer searches for cyclic garbage while a graph is built. They would visit its nodes again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE = 200_003  # new objects between two searches; odd, so that it is no threshold of the user's


@contextmanager
def collected_rarely() -> Iterator[None]:
    usual, *older = gc.get_threshold()
    if not 0 < usual < _PATIENCE:
        yield
        return
    gc.set_threshold(_PATIENCE, *older)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _PATIENCE:
            gc.set_threshold(usual)
