"""Pickles without machine code, from which each process builds a Program only once.

A Program travels as a pickle within the pickle. It never changes, so a worker that gets equal bytes with
every task reuses the Program that it has, with its schedules. For functions, see `twins`.
"""

from __future__ import annotations

import hashlib
import io
import pickle
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from lazytensor.bounded_cache import BoundedCache
from lazytensor.tensor.streams import RandomSource, Stream

Recipe = tuple[Callable[..., Any], tuple[Any, ...]]

_REFUSALS = (pickle.PicklingError, AttributeError, TypeError)

_received: BoundedCache[Any] = BoundedCache(64, 256 << 20)


def pickler_in(caller: FrameType) -> ModuleType:
    """The copy of cloudpickle, such as joblib's own, that called `__reduce__` from this frame, or pickle."""
    name = caller.f_globals.get("__name__", "")
    return sys.modules[name] if name.rpartition(".")[2] == "cloudpickle" else pickle


def has_importable_name(function: Any, caller: FrameType) -> bool:
    """Whether a decorated function is pickled by name, by the rule that the pickler has for plain ones."""
    home: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        home = getattr(home, name, None)
    pickler = pickler_in(caller)
    by_value = [] if pickler is pickle else ["__main__", *pickler.list_registry_pickle_by_value()]
    return home is function and not any(f"{function.__module__}.".startswith(f"{m}.") for m in by_value)


def can_pickle(value: Any, caller: FrameType) -> bool:
    try:
        pickler_in(caller).dumps(value)
    except _REFUSALS:
        return False
    return True


def built_once(recipe: Recipe, caller: FrameType) -> Recipe:
    """What `__reduce__` returns in place of `recipe`, so that a process that meets it again reuses it."""
    draws = []

    def persistent_id(_: Any, value: Any) -> None:
        if isinstance(value, RandomSource | Stream):
            draws.append(value)

    base = pickler_in(caller).Pickler
    buffer = io.BytesIO()
    try:
        type("Watching", (base,), {"persistent_id": persistent_id})(buffer, protocol=5).dump(recipe)
    except _REFUSALS:
        return recipe  # the caller's own pickler may know better, or else says what is wrong
    # Each copy of a generator goes on from the same place, so copies cannot be one object.
    return recipe if draws else (_built, (buffer.getvalue(),))


def _built(payload: bytes) -> Any:
    key = hashlib.sha256(payload).digest()
    found = _received.get(key)
    if found is None:
        make, arguments = pickle.loads(payload)
        found = _received.put(key, make(*arguments), len(payload))
    return found
