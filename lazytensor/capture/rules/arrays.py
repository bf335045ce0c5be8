"""The functions of NumPy's that need more than to be sent to their namesakes."""

from __future__ import annotations

import array
import functools
from typing import Any

import numpy as np

from lazytensor.capture import attributes, blocks, direct, host, lists, prelude
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import rule
from lazytensor.capture.plain import Plain, Walked
from lazytensor.capture.rules.iterables import walk
from lazytensor.capture.session import active
from lazytensor.capture.values import Restart
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import SUPPORTED
from lazytensor.tensor.aliasing import alias_of, may_overlap
from lazytensor.tensor.memory import LayoutError
from lazytensor.tensor.methods import registry
from lazytensor.tensor.tensor import Tensor, is_scalar, memory_of, node_of


@rule(np.empty)
def _empty(*args: Any, **kwargs: Any) -> Any:
    """Zeros are the same at every trace, and lift to a formula."""
    found = direct.call(np.zeros, args, kwargs)
    return NotImplemented if found.dtype == object else found


@rule(np.nditer)
def _nditer(op: Any, *args: Any, **kwargs: Any) -> Any:
    allocates = isinstance(op := definite(op), list | tuple) and any(x is None for x in op)
    if allocates or "write" in repr((args[1:2], kwargs.get("op_flags"))):
        raise LazyTensorError(f"{user_line()}: compiled code cannot write through np.nditer. Use np.ndindex")
    if not isinstance(op, Tensor):
        return NotImplemented
    is_dense = alias_of(op).root is op and (op.ndim <= 1 or memory_of(op).in_c_order)
    if args or kwargs not in ({"order": "C"}, *[{}] * is_dense):
        raise LayoutError(
            f"{user_line()}: np.nditer follows memory, which compiled code may lay out in another way. "
            'Give it order="C" and no other option, or use np.ndindex'
        )
    return walk(prelude.elements, op, walk(np.ndindex, attributes.get(op, "shape")))


rule(np.empty_like)(lambda prototype, *args, **kwargs: direct.call(np.zeros_like, (prototype, *args), kwargs))


@rule(np.ndarray)
def _ndarray(shape: Any, dtype: Any = float, buffer: Any = None, **options: Any) -> Any:
    return NotImplemented if buffer is not None else direct.call(np.zeros, (shape, dtype), options)


def _cast(kind: Any, *args: Any) -> Any:
    x = Plain(stacks=True).of(args[0]) if args else None
    if not isinstance(x, Tensor):
        return walk(np.array, x, kind) if isinstance(x, list | tuple) else NotImplemented
    if x.shape and x.dtype == kind and type(args[0]) not in (list, tuple):
        return x
    return Tensor(node_of(x.astype(kind)), scalar=not x.shape)


for _kind in {dtype.type for dtype in SUPPORTED}:
    rule(_kind)(functools.partial(_cast, _kind))


@rule(np.isscalar)
def _isscalar(element: Any) -> Any:
    return is_scalar(element) if isinstance(element := definite(element), Tensor) else np.isscalar(element)


@rule(np.iterable)
def _iterable(y: Any) -> Any:
    return (
        y.ndim > 0
        if isinstance(y := definite(y), Tensor)
        else hasattr(y, "__iter__") and np.ndim(y) > 0
        if isinstance(y, np.ndarray)
        else hasattr(y, "__iter__")
    )


def _measure(name: str, a: Any, *axis: Any) -> Any:
    a = Plain(stacks=True).of(a)
    return attributes.get(a, name) if isinstance(a, Tensor) and not axis else NotImplemented


rule(np.shape)(functools.partial(_measure, "shape"))
rule(np.size)(functools.partial(_measure, "size"))


def _joined(function: Any, arrays: Any, *args: Any, **kwargs: Any) -> Any:
    """The arrays of a list that a loop has built are joined already, along a first axis."""
    arrays = definite(arrays)
    found = lists.items(arrays) if type(arrays) is list else ()
    if (
        not blocks.has_blocks(found)
        or (rows := blocks.stacked(found)) is None
        or len(args) > 1
        or set(kwargs) - {"axis"}
    ):
        return direct.call(function, (Plain().of(arrays), *args), kwargs)
    axis = kwargs.get("axis", args[0] if args else 0)
    if function is np.stack:
        return registry["moveaxis"](rows, 0, axis).copy()
    if function in (np.vstack, np.column_stack) and rows.ndim <= 2:
        rows = rows if rows.ndim == 2 else rows[:, None]
        return rows if function is np.vstack else rows.T.copy()
    if function is np.hstack and rows.ndim == 1:
        return rows
    axis = (
        1
        if function is np.column_stack or (function is np.hstack and rows.ndim > 2)
        else axis % (rows.ndim - 1)
    )
    moved = node_of(registry["moveaxis"](rows, 0, axis))
    size = build.run_time_size(build.element_total(moved.shape[axis : axis + 2]))
    if all(type(x) is int for x in moved.shape[axis : axis + 2]):
        size = int(moved.shape[axis]) * int(moved.shape[axis + 1])
    return Tensor(build.reshape(moved, (*moved.shape[:axis], size, *moved.shape[axis + 2 :])))


for _function in (np.stack, np.concatenate, np.vstack, np.hstack, np.column_stack):
    rule(_function)(functools.partial(_joined, _function))


@rule(np.datetime64)
def _datetime(*args: Any) -> Any:
    is_clock = args and isinstance(args[0], str) and args[0].lower() in ("now", "today")
    return host.call(np.datetime64, args, {}) if is_clock else NotImplemented


@rule("numpy.random.bit_generator.SeedSequence.spawn", "numpy.random.bit_generator.BitGenerator.spawn")
def _spawn(parent: Any, *_: Any, **__: Any) -> Any:
    """The trial of a host call would use up children, and that cannot be undone."""
    raise LazyTensorError(
        f"{user_line()}: {type(parent).__name__}.spawn cannot be compiled. Call it outside the function"
    )


@rule(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: int = -1, *, like: Any = None) -> Any:
    return walk(np.array, walk(list, iter), dtype) if count == -1 else NotImplemented


@rule(np.vectorize)
def _vectorize(*args: Any, **kwargs: Any) -> Any:
    return active().made(np.vectorize(*args, **kwargs))


@rule(np.vectorize.__call__)
def _vectorized(function: Any, *args: Any, **kwargs: Any) -> Any:
    session = active()
    inner = attributes.get(function, "pyfunc")
    args, kwargs = (plain := Plain(stacks=True)).of(args), plain.of(kwargs)
    is_traced = plain.has_tensors or session.hints[session.site].traces_callback
    make = registry["vectorize"] if is_traced else np.vectorize
    options = {
        "otypes": function.otypes,
        "excluded": function.excluded or None,
        "signature": function.signature,
        "cache": function.cache,
    }
    vectorized, key = make(Walked(inner), **options), (session.site, "probes")
    if key in session.trials:
        firsts = {
            at: x if at in function.excluded else registry["asarray"](x).reshape(-1)[0]
            for at, x in (*enumerate(args), *kwargs.items())
        }
        session.call(inner, [firsts.pop(at) for at in range(len(args))], firsts)
    try:
        before, found = session.activity(), vectorized(*args, **kwargs)
    except LazyTensorError as error:
        if not is_traced:
            direct.trace_callback(session, error)
        raise
    # NumPy calls it once more, to learn the dtype, which only effects can show.
    is_probed = is_traced and function.otypes is None and not function.cache
    if is_probed and session.activity() != before and key not in session.trials:
        session.trials[key] = True
        raise Restart
    return session.made(found)


def _shares_memory(own: Any, a: Any, b: Any, *_: Any, **__: Any) -> Any:
    """The caller's arrays are asked at each call. Two views of one of them are judged by their bounds."""
    session, a, b = active(), definite(a), definite(b)
    if not all(isinstance(x, np.ndarray | Tensor) for x in (a, b)):
        return NotImplemented
    roots = [session.owner(x) for x in (a, b)]
    if roots[0] is roots[1]:
        return may_overlap(a, b) if isinstance(a, Tensor) and isinstance(b, Tensor) else own(a, b)
    first, second = map(session.original, roots)
    if not (first and second):
        return False
    found, guards = own(first[1], second[1]), session.outer.guards
    guards.require(f"{guards.constant(own)}({first[0].name}, {second[0].name}) == {found}")
    return found


for _test in (np.shares_memory, np.may_share_memory):
    rule(_test)(functools.partial(_shares_memory, _test))


@rule(np.from_dlpack)
def _from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    """The real view would hide its base behind a capsule."""
    is_view = type(x := definite(x)) in (np.ndarray, Tensor) and not copy
    return x[...] if is_view else NotImplemented


@rule(np.frombuffer)
def _frombuffer(buffer: Any, *args: Any, **kwargs: Any) -> Any:
    """An array on an outer buffer is outer too, so that writes reach it."""
    session, buffer = active(), definite(buffer)
    if not session.is_outer(buffer) or isinstance(buffer, bytearray | array.array):  # a view forbids resizing
        return NotImplemented
    session.outer.pin(buffer)
    return session.outer.rooted(session.run(np.frombuffer, buffer, *args, **kwargs), "a buffer")
