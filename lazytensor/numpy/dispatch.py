"""Where NumPy's functions and ufuncs go when they are called on a Tensor."""

import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from lazytensor import numpy as namespace
from lazytensor.errors import UnsupportedError, user_line
from lazytensor.numpy.assignment import assign, at
from lazytensor.numpy.indexing import index
from lazytensor.numpy.operators import augment, operate
from lazytensor.numpy.ufunc_methods import METHODS
from lazytensor.numpy.views import reinterpreted
from lazytensor.numpy.writing import Flat
from lazytensor.tensor.inputs import asarray
from lazytensor.tensor.methods import registry

_OURS: dict[Any, Callable[..., Any]] = {
    getattr(np, name): getattr(namespace, name)
    for name in namespace.__all__
    if callable(getattr(np, name, None))
} | {np.asarray: asarray}

# The default of many of NumPy's keywords, which a wrapper passes on to mean that it was not given.
_LEFT_OUT = inspect.signature(np.sum).parameters["keepdims"].default
_MIRRORS: dict[str, ModuleType] = {}


def mirror(theirs: str, ours: ModuleType) -> None:
    """Send the functions of the module named `theirs` to their namesakes in `ours`, without importing it."""
    _MIRRORS[theirs] = ours


def counterpart(function: Any) -> Callable[..., Any] | None:
    if type(function).__hash__ is None:  # a callable object that compares by value, as poly1d does
        return None
    if function not in _OURS:
        name = getattr(function, "__name__", "")
        for theirs, ours in _MIRRORS.items():
            if name in ours.__all__ and getattr(sys.modules.get(theirs), name, None) is function:
                _OURS[function] = getattr(ours, name)
    return _OURS.get(function)


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    ours = counterpart(function)
    if ours is None:
        raise _unsupported(f"{function.__module__}.{function.__name__}")
    try:
        return ours(*args, **{key: value for key, value in kwargs.items() if value is not _LEFT_OUT})
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
        # NumPy has accepted these arguments, and our signature does not.
        raise UnsupportedError(f"{user_line()}: lazytensor's {error}") from None


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    ours = counterpart(ufunc)
    if ours is None:
        raise _unsupported(f"the ufunc {ufunc.__name__}")
    return (
        ours(*inputs, **kwargs) if method == "__call__" else call_method(ours, ufunc, method, inputs, kwargs)
    )


def call_method(
    ours: Callable[..., Any],
    ufunc: np.ufunc | None,
    method: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """A method of `ufunc`, whose counterpart is `ours`."""
    if method == "at":
        at(ours, *args, **kwargs)
        return None
    if ufunc is None or method not in METHODS:
        raise _unsupported(f"the ufunc {ours.__name__}.{method}")
    return METHODS[method](ufunc, *args, **kwargs)


def _unsupported(name: str) -> TypeError:
    return UnsupportedError(
        f"{user_line()}: lazytensor does not support {name}. Write it with supported functions, "
        "or call it on NumPy arrays outside the traced code (x.numpy())"
    )


# What a Tensor's methods call: the namespace, and the functions that only they need.
_UNLISTED = (
    assign,
    augment,
    call_function,
    call_method,
    call_ufunc,
    Flat,
    index,
    operate,
    reinterpreted,
    counterpart,
    asarray,
)
registry.update({name: getattr(namespace, name) for name in namespace.__all__})
registry.update({function.__name__: function for function in _UNLISTED})
