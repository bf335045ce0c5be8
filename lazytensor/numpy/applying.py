"""Applying the user's own functions to elements, pieces or lines of an array."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from lazytensor.capture import entry
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.functional.vmap import vmap
from lazytensor.graph import nodes
from lazytensor.graph.dtypes import BOOL
from lazytensor.graph.graph import topological_order
from lazytensor.numpy import creation
from lazytensor.numpy.elementwise import astype, where
from lazytensor.numpy.views import broadcast_arrays, broadcast_to, expand_dims, moveaxis
from lazytensor.tensor.arguments import as_tuple, one_axis, require, tensor
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["apply_along_axis", "apply_over_axes", "piecewise", "vectorize"]


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Tensor:
    """Each elementwise function or constant where its condition holds last, and one more elsewhere."""
    points = tensor(x)
    is_one = not isinstance(condlist, list | tuple) and tensor(condlist).ndim <= points.ndim
    if is_one or (points.ndim and isinstance(condlist[0], bool | np.bool)):
        condlist = [condlist]
    conditions = [broadcast_to(astype(condition, BOOL), points.shape) for condition in condlist]
    if len(funclist) - len(conditions) not in (0, 1):
        raise ValueError(
            f"{user_line()}: with {len(conditions)} conditions, piecewise needs as many functions or one "
            f"more, not {len(funclist)}"
        )

    def piece(function: Any) -> Tensor:
        value = _elementwise(function, points, args, kw) if callable(function) else function
        if not callable(function) and tensor(value).size != 1:
            raise ValueError(f"{user_line()}: each piece must be a function or a scalar")
        return astype(value, points.dtype)

    found = piece(funclist[-1]) if len(funclist) > len(conditions) else creation.zeros_like(points)
    for condition, function in zip(conditions, funclist, strict=False):
        found = where(condition, piece(function), found)
    return found


def _elementwise(function: Callable[..., Any], points: Tensor, args: Any, kw: Any) -> Tensor:
    """`function` of all the points. NumPy shows it only some, so it must not mix or count them."""
    argument = points.copy()
    varying = {node_of(argument)}
    activity: Callable[[], object] = getattr(current.scope.session, "activity", tuple)
    before, value = activity(), tensor(function(argument, *args, **kw))
    if activity() != before:
        raise LazyTensorError(
            f"{user_line()}: a function of piecewise draws or has effects, but here it gets all the points. "
            "Select its points with a mask, as in y[mask] = f(x[mask])"
        )
    for node in topological_order([node_of(value)], varying)[1:]:
        if not varying.isdisjoint(node.operands):
            varying.add(node)
            if not isinstance(node, nodes.Map | nodes.Require):
                raise LazyTensorError(
                    f"{user_line()}: piecewise needs elementwise functions, but one uses {node.op}. Apply "
                    "it to the whole array with where=, and choose with np.where or np.select"
                )
    return value


def _mapped(function: Callable[..., Any], axes: int) -> Callable[..., Any]:
    for _ in range(axes):
        function = vmap(function)
    return function


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Tensor:
    """`func1d` of each line along `axis`, whose result's axes take that one's place. It is a `vmap`."""
    x = tensor(arr)
    axis = one_axis(axis, x.ndim)
    lines = moveaxis(x, axis, -1)
    if 0 in lines.shape[:-1]:
        raise ValueError(f"{user_line()}: apply_along_axis has no line to apply to in shape {x.shape}")

    def on_line(line: Tensor) -> Tensor:
        return tensor(entry.call_plainly(func1d, line, *args, **kwargs))

    found = _mapped(on_line, x.ndim - 1)(lines)
    own = range(x.ndim - 1, found.ndim)
    return moveaxis(found, own, range(axis, axis + len(own))).copy()


def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Tensor:
    """`func(x, axis)` for each of `axes` in turn. An axis that it drops is put back, with size 1."""
    x = tensor(a)
    for axis in [one_axis(each, x.ndim) for each in as_tuple(axes)]:
        found = tensor(func(x, axis))
        if x.ndim - found.ndim not in (0, 1):
            raise ValueError(
                f"{user_line()}: the function may drop one axis, but made {found.shape} of {x.shape}"
            )
        x = found if found.ndim == x.ndim else expand_dims(found, axis)
    return x


def vectorize(
    pyfunc: Callable[..., Any] | None = None,
    otypes: Any = None,
    doc: str | None = None,
    excluded: Collection[int | str] | None = None,
    cache: bool = False,
    signature: str | None = None,
) -> Callable[..., Any]:
    """A function of numbers as one of arrays, which broadcast. It is a `vmap`.

    The arguments `excluded`, by position or name, are passed whole. `otypes` has the results' dtypes.
    """
    require("vectorize", "signature", signature, None)
    require("vectorize", "cache", cache, False, True)  # NumPy's trial call is never made here
    if pyfunc is None:
        return functools.partial(vectorize, otypes=otypes, doc=doc, excluded=excluded)

    @functools.wraps(pyfunc)
    def on_arrays(*args: Any, **kwargs: Any) -> Any:
        given = dict(enumerate(args)) | kwargs
        keys = [key for key in given if key not in (excluded or ())]
        arrays = broadcast_arrays(*[given[key] for key in keys])

        def on_numbers(*numbers: Tensor) -> list[Tensor]:
            named = given | {key: x[()] for key, x in zip(keys, numbers, strict=True)}
            found = entry.call_plainly(
                pyfunc, *[named[i] for i in range(len(args))], **{key: named[key] for key in kwargs}
            )
            return [tensor(x) for x in (found if isinstance(found, tuple) else [found])]

        results = _mapped(on_numbers, arrays[0].ndim if arrays else 0)(*arrays)
        if otypes is not None:
            results = [x.astype(dtype) for x, dtype in zip(results, otypes, strict=True)]
        return results[0] if len(results) == 1 else tuple(results)

    on_arrays.__doc__ = doc or pyfunc.__doc__
    return on_arrays
