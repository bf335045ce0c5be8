"""From SciPy's functions, classes and methods to ours. A row is filled once the user has imported it."""

from __future__ import annotations

import importlib
import inspect
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from lazytensor import tree
from lazytensor.errors import NoRuleError, refusals
from lazytensor.scipy.stand_ins import StandIn, adopted, is_scipys, originals, owner_of

# Each name in the `__all__` of one of our modules takes the place of its namesake in SciPy's.
MODULES: dict[str, str] = {
    "scipy.linalg": "lazytensor.scipy.linalg",
    "scipy.sparse": "lazytensor.scipy.sparse",
    "scipy.sparse.linalg": "lazytensor.scipy.sparse_solvers",
    "scipy.stats": "lazytensor.scipy.stats",
    "scipy.fft": "lazytensor.scipy.fft",
    "scipy.integrate": "lazytensor.scipy.integrate",
    "scipy.interpolate": "lazytensor.scipy.interpolate",
    "scipy.optimize": "lazytensor.scipy.optimize",
    "scipy.ndimage": "lazytensor.scipy.ndimage",
    "scipy.signal": "lazytensor.scipy.signal",
    "scipy.spatial.distance": "lazytensor.scipy.distance",
    "scipy.special": "lazytensor.special",
    "numpy": "lazytensor.scipy.poly1d",
    **{
        f"numpy.polynomial.{kind}": "lazytensor.scipy.polynomial"
        for kind in ("polynomial", "chebyshev", "legendre")
    },
}

Host: TypeAlias = Callable[[Callable[..., Any], Sequence[Any], Mapping[str, Any]], Any]

# A StandIn answers these by its special methods.
_OPERATORS = (*[getattr(operator, name) for name in operator.__all__], abs, len, np.ndim, np.shape)

_filled: set[str] = set()
_ours: dict[int, tuple[Any, Any]] = {}  # by id, since not every callable has a hash; each is kept alive


def _fill() -> None:
    for theirs, ours in MODULES.items():
        if theirs not in _filled and theirs in sys.modules:
            module = importlib.import_module(ours)
            for name in module.__all__:
                if (original := getattr(sys.modules[theirs], name, None)) is not None:
                    _ours[id(original)] = original, getattr(module, name)
            _filled.add(theirs)


def stand_in(value: Any) -> Any:
    """What takes the place of a function, class or object of SciPy's. Anything else stays as it is."""
    _fill()
    return _ours[id(value)][1] if id(value) in _ours else adopted(value)


def covers(function: Any) -> bool:
    """Whether `call` is the way to call this on traced values: it is SciPy's, or a StandIn's."""
    owner = owner_of(function)
    if isinstance(owner, StandIn) or is_scipys(owner if inspect.isroutine(owner) else type(owner)):
        return True
    return (isinstance(owner, type) and is_scipys(owner)) or stand_in(owner) is not owner


def is_operator(function: Any) -> bool:
    return any(function is x for x in _OPERATORS)


def call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], host: Host) -> Any:
    """Call our counterpart. If there is none, or it lacks a keyword or case, have `host` call SciPy's."""
    owner = owner_of(function)
    name = "__call__" if owner is function else function.__name__
    if isinstance(owner, np.ufunc) and owner is not function:
        return getattr(owner, name)(*args, **kwargs)  # NumPy sends a ufunc's methods to ours
    ours = stand_in(owner)
    if ours is not owner or isinstance(ours, StandIn) or is_operator(function):
        method = ours if name == "__call__" else getattr(ours, name, None)
        if is_operator(function) or _accepts(method, args, kwargs):
            try:
                return method(*map(adopted, args), **{key: adopted(x) for key, x in kwargs.items()})  # type: ignore[misc]
            except NoRuleError as error:
                if refusals.made and error in refusals.made:
                    refusals.made.remove(error)
    return host(_on_host(owner, name), (owner, *args), kwargs)


def _accepts(method: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        inspect.signature(method).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _is_seeded(value: Any) -> bool:
    """Whether it is a distribution with a generator of its own, which a StandIn would drop."""
    generator = getattr(value, "random_state", None) if is_scipys(type(value)) else None
    return generator is not None and generator is not np.random.mtrand._rand


def _on_host(owner: Any, name: str) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        (target, *args_now), kwargs = originals((args, kwargs))
        found = (target if name == "__call__" else getattr(target, name))(*args_now, **kwargs)
        leaves, structure = tree.flatten(found)
        return structure.unflatten([x if _is_seeded(x) else adopted(x) for x in leaves])

    title = getattr(owner, "__name__", type(owner).__name__)
    run.__name__ = run.__qualname__ = title if name == "__call__" else f"{title}.{name}"
    return run
