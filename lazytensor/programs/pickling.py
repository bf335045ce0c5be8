"""Pickling a function's wrapper as the pickler would a function: by name, or with cloudpickle by value.

Only the pickler knows which. So it is handed a plain function that carries the wrapper's state, and that can
be found by a name below the wrapper's.
"""

import importlib
import sys
from typing import Any

from lazytensor.caching import cached_property
from lazytensor.statics import StaticFunction


class FunctionWrapper(StaticFunction):
    """Subclasses define `__getstate__` and `__setstate__`."""

    def __reduce__(self) -> tuple[Any, ...]:
        path = getattr(self, "__qualname__", "")
        if self.__module__ not in sys.modules or _named(self.__module__, path) is not self:
            return object.__new__, (type(self),), self.__getstate__()
        vars(self._carrier.function).update(wrapper=self, state=self.__getstate__())
        return _unpickled, (type(self), self._carrier.function)

    @cached_property
    def _carrier(self) -> "_Carrier":
        return _Carrier(self)


class _Carrier:
    """It stands between the two, because protocols before 4 pickle a nested function's parent too."""

    def __init__(self, wrapper: Any) -> None:
        self._name = module, path = wrapper.__module__, f"{wrapper.__qualname__}._carrier"
        self.function = lambda: None
        self.function.__module__, self.function.__qualname__ = module, f"{path}.function"
        vars(self.function)["wrapper"] = wrapper

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, self._name


def _named(module: str, path: str) -> Any:
    found: Any = importlib.import_module(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _unpickled(kind: type, function: Any) -> Any:
    if not vars(function):  # it is coming by value, and this is the wrapper among its attributes
        return object.__new__(kind)
    if not vars(function.wrapper):
        function.wrapper.__setstate__(function.state)
    return function.wrapper
