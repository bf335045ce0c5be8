"""Fewer searches for cyclic garbage while a graph is built. They would visit its nodes again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_RARELY = 200_003  # odd, so that it is no threshold of the user's


@contextmanager
def collected_rarely(generation: int) -> Iterator[None]:
    """Younger generations are searched as usual."""
    usual = gc.get_threshold()[generation]
    if not 0 < usual < _RARELY:
        yield
        return
    _set_threshold(generation, _RARELY)
    try:
        yield
    finally:
        if gc.get_threshold()[generation] == _RARELY:
            _set_threshold(generation, usual)


def _set_threshold(generation: int, value: int) -> None:
    gc.set_threshold(*[value if n == generation else old for n, old in enumerate(gc.get_threshold())])
