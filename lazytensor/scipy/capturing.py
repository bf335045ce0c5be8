"""How the Python front end reaches the table: for calls, methods and operators that meet traced values."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from types import MethodType
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import callables, host, native, sharing
from lazytensor.capture.callables import package_of
from lazytensor.capture.catching import attempt
from lazytensor.capture.plain import Walked
from lazytensor.capture.session import active
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.functional.variables import is_differentiating
from lazytensor.scipy import table
from lazytensor.scipy.stand_ins import StandIn, adopted, is_scipys, owner_of
from lazytensor.tensor.tensor import Tensor

_CONVERSIONS = (np.asarray, np.array, np.ravel)  # which give a plain array for an np.matrix
# SciPy's object shows its first argument, where ours has computed from it.
_KEEPING = ("spdiags", "dia_array", "dia_matrix", "multivariate_normal_gen")
_AS_METHODS = (np.sum, np.mean, np.transpose)  # which call the object's own


def _is_stand_in(value: Any) -> bool:
    return isinstance(value, StandIn)


def _parts(value: Any) -> tuple[tuple[Any, ...], tree.Structure]:
    leaves, structure = tree.flatten(adopted(value))
    return tuple(leaves), structure


def _seen(value: Any) -> Any:
    """The StandIn for an outer object, whose arrays each call reads afresh. Anything else stays."""
    session = active()
    if not (is_scipys(type(value)) and session.is_outer(value)):
        return value
    if _is_stand_in(found := table.stand_in(value)) and found is not table.stand_in(value):
        guards, source = session.outer.guards, session.outer.sources[id(value)]
        leaves, structure = _parts(value)
        parts = guards.read(source, f"{guards.constant(_parts)}({{}})", _parts, source.label)
        guards.require(f"{parts.name}[1] == {guards.constant(structure)}")
        arrays = guards.read(parts, "{}[0]", 0, source.label)
        return structure.unflatten(session.outer.adopt(leaves, arrays))
    session.outer.pin(value)
    return value


def _call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    session = active()
    owner = owner_of(function)
    is_method = owner is not function
    if not (table.covers(function) or table.is_operator(function) or package_of(function) == "numpy"):
        return NotImplemented
    leaves, structure = tree.flatten((owner, args, kwargs), _is_stand_in)
    if not (table.covers(function) or any(_is_stand_in(x) or is_scipys(type(x)) for x in leaves)):
        return NotImplemented
    table.stand_in(owner)  # which fills the table
    is_traced, leaves = any(map(_is_stand_in, leaves)), [_seen(leaf) for leaf in leaves]
    walked = [x.__wrapped__ for x in leaves if isinstance(x, Walked)]
    is_traced |= any(isinstance(x, Tensor) for x in tree.leaves(leaves))
    is_outer, (owner, args, kwargs) = session.is_outer(owner), structure.unflatten(leaves)
    has_rule = _is_stand_in(owner) or table.stand_in(owner) is not owner
    if not is_traced and not (walked and native.concrete_reach(*walked) is None):
        return NotImplemented
    if is_method:
        function = MethodType(getattr(function, "__func__", function), owner)  # the table goes by its name
    elif _is_stand_in(owner):
        function = owner
    elif function in _CONVERSIONS and args and hasattr(args[0], "as_array"):
        return session.call(function, (args[0].as_array(), *args[1:]), kwargs)
    elif function in _AS_METHODS and args and _is_stand_in(args[0]):
        return session.call(getattr(args[0], function.__name__), args[1:], kwargs)
    elif not has_rule and not walked and not any(_is_stand_in(adopted(x)) for x in leaves):
        # Python would hand the Tensor to the object's own method, as in a LinearOperator's `@`.
        return host.call(function, args, kwargs) if table.is_operator(function) else NotImplemented
    found = attempt(lambda: session.run(table.call, function, args, kwargs, _Deferred))
    if not isinstance(found, _Deferred):
        if (name := getattr(function, "__name__", type(function).__name__)) in _KEEPING and args:
            for array in [x for x in tree.leaves(args[0])[:1] if isinstance(x, Tensor | np.ndarray)]:
                sharing.link_view(session, found, array, name)
        return found
    if is_method and is_outer and _is_stand_in(owner) and session.is_discarded:
        raise LazyTensorError(
            f"{user_line()}: {function.__name__} would change only a copy of this "
            f"{owner.original_class().__name__}. Call it outside the compiled function"
        )
    found = host.call(*found.args)
    if walked and is_differentiating.get():
        slopes = importlib.import_module("lazytensor.scipy.host_slopes")  # which most programs never need
        return session.run(slopes.with_slopes, function, args, kwargs, found)
    return found


class _Deferred:
    """A host call that is yet to be recorded, once: an attempt may be made twice."""

    def __init__(self, *args: Any) -> None:
        self.args = args


callables.libraries.append(_call)
