"""The arguments that a jitted function writes to: whether they can take that, and how it reaches them."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Node
from lazytensor.tensor.aliasing import alias_of, may_overlap
from lazytensor.tensor.arrays import is_array_like, shares_memory, to_array
from lazytensor.tensor.escapes import note_escape
from lazytensor.tensor.evaluation import peek
from lazytensor.tensor.memory import ReadOnlyError
from lazytensor.tensor.scopes import current
from lazytensor.tensor.stores import check_writable, store
from lazytensor.tensor.tensor import Tensor, held_node, is_known

NOT_TRACED = (
    "it is a NumPy array, which cannot hold traced values. Make it with np.zeros(n, like=x) or "
    "np.zeros_like(x), or pass it through lt.asarray"
)


def _overlaps_itself(array: Array) -> bool:
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return array.size > 0
        span += stride * (size - 1)
    return False


def _memory_of(value: Any, name: str) -> Array:
    """An ndarray on the very memory of an argument that is written."""
    try:
        array = to_array(value, copy=False)
        is_own = isinstance(value, np.ndarray) or np.may_share_memory(array, to_array(value, copy=False))
    except (ValueError, TypeError, BufferError):
        is_own = False
    if not is_own:
        _refuse(name, f"a {type(value).__name__} does not lend its memory. Pass a NumPy array")
    if not array.flags.writeable:
        _refuse(name, "that is read-only. Pass a copy")
    if _overlaps_itself(array):
        _refuse(name, "its elements share memory with one another. Pass a copy")
    return array


def _refuse(name: str, why: str) -> NoReturn:
    raise ReadOnlyError(f"{user_line()}: the function writes to {name}, but {why}")


def targets(
    given: Sequence[Any],
    written: Iterable[int],
    captured: Sequence[Array | Tensor],
    describe: Callable[[int], str],
) -> dict[int, Array | Tensor]:
    """What is to be written for each position in `written`, of the arguments as the caller gave them."""
    found: dict[int, Array | Tensor] = {}
    for position in written:
        value, name = given[position], describe(position)
        if isinstance(value, Tensor):
            check_writable(value)
        elif current.scope.is_traced:
            _refuse(name, NOT_TRACED)
        found[position] = value if isinstance(value, Tensor) else _memory_of(value, name)
    everything = [
        x if isinstance(x, Tensor) or type(x) is np.ndarray else to_array(x) if is_array_like(x) else None
        for x in (*given, *captured)
    ]
    for position, target in found.items():
        for other, value in enumerate(everything):
            if other != position and _meet(target, value):
                what = describe(other) if other < len(given) else "an array that it captures"
                raise SharedMemoryError(
                    f"{user_line()}: the function writes to {describe(position)}, which shares "
                    f"memory with {what}. Pass a copy of one of them"
                )
    return found


class SharedMemoryError(LazyTensorError, ValueError):
    """A write whose effect would depend on two arrays sharing memory."""


def _meet(target: Array | Tensor, other: Array | Tensor | None) -> bool:
    if isinstance(target, Tensor):
        return isinstance(other, Tensor) and may_overlap(target, other)
    if isinstance(other, Tensor):  # it may be, or be a view of, lt.asarray(target, copy=False)
        other = getattr(held_node(alias_of(other).root), "value", None)
    return isinstance(other, np.ndarray) and shares_memory(target, other)


def may_meet(target: Any, other: Any) -> bool:
    """The warm path's test of a written array against one that the function captures."""
    if type(target) is type(other) is np.ndarray and target.base is None is other.base:
        return target is other
    return not isinstance(target, np.ndarray) or _meet(target, other)


def copy_back(targets: Mapping[int, Any], arrays: Sequence[Array]) -> None:
    """After a run on `arrays`, some of which are aligned or native copies of their targets."""
    for position, target in targets.items():
        if not np.may_share_memory(target, arrays[position]):
            target[...] = arrays[position]


def deliver(target: Array | Tensor, node: Node, name: str) -> None:
    """Give a written argument of a call on Tensors its last value."""
    if isinstance(target, Tensor):
        store(target, node)
    elif is_known(last := Tensor(node)):
        note_escape(node)
        target[...] = peek(last)
    else:
        _refuse(name, NOT_TRACED)


def safety_check(written: Sequence[int], count: int) -> Callable[..., bool]:
    """The warm path's test of `count` objects: those at `written` are writable, and overlap nothing."""
    ndarray = np.ndarray

    def is_safe(*arrays: Any) -> bool:
        if len(arrays) != count:
            return False
        owners = set()
        for array in arrays:
            if not isinstance(array, ndarray):
                return False
            owners.add(id(array) if array.base is None else None)
        for position in written:
            if not arrays[position].flags.writeable:
                return False
        if len(owners) == count and None not in owners:
            return True  # each has memory of its own
        pairs = itertools.product(written, range(count))
        return not any(a != b and shares_memory(arrays[a], arrays[b]) for a, b in pairs)

    return is_safe
